"""The calls that search a knowledge base and index its documents.

Indexing keeps its progress in the store and not in the journal, so any run can finish what another began. A
batch of vectors commits together with its call and its usage, so a crash can repeat only the request that
was under way.
"""

import asyncio
from base64 import b64decode, b64encode
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TypeVar

from agent_nodes.errors import NotFoundError, StepError
from agent_nodes.files import File, Page, scanned_pages
from agent_nodes.knowledge import DEFAULT_RESULTS, Passage
from agent_nodes.values import Json, digest
from agent_runtime.engine.calls.rate_limits import Admission, model_limits
from agent_runtime.engine.citations import number_passages
from agent_runtime.engine.knowledge import embed, embedding_model_of, search, store_text, trim_query
from agent_runtime.engine.policy import TURN, Needs
from agent_runtime.engine.replay import Replay
from resources.store import knowledge, locks
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.knowledge import BaseRecord, DocumentRecord, NewPassage
from resources.store.records import OPEN_CALL
from resources.store.usage import Amounts

T = TypeVar("T")

PASSAGES_PER_REQUEST = 32
"""The most that Hugging Face's embedding server accepts by default."""


class JournaledKnowledge:
    """A step's access to one knowledge base of its organisation."""

    def __init__(self, replay: Replay, name: str) -> None:
        self._replay = replay
        self._name = name
        self._execution = replay.execution
        self._app = replay.execution.app
        self._run = replay.execution.run
        self._lock = locks.knowledge(self._run.organisation_id, name)

    async def search(self, query: str, limit: int = DEFAULT_RESULTS) -> list[Passage]:
        query = trim_query(query)

        async def work(inner: Replay, base: BaseRecord) -> Json:
            vector = None
            if base.embedding_model and query:
                vector = b64decode(
                    await self._embed(inner, base, [query], lambda v: b64encode(v[0]).decode())
                )
            found = await asyncio.to_thread(search, self._app, base, query, vector, limit)
            passages = await self._execution.journal.transact(
                lambda db: number_passages(db, self._run.id, found)
            )
            return [passage.model_dump() for passage in passages]

        return [Passage(**each) for each in await self._call({"search": query, "limit": limit}, work)]

    async def put(self, name: str, content: File | str) -> None:
        async def work(_: Replay, base: BaseRecord) -> None:
            owner = self._run.organisation_id
            file = content if isinstance(content, File) else await store_text(self._app, owner, name, content)
            model, now = embedding_model_of(self._app, base), self._app.clock()
            await self._write(
                lambda db, base: knowledge.want_document(db, base, name, file, model, self._run.id, now)
            )

        shown = content.model_dump() if isinstance(content, File) else digest(content)
        await self._call({"put": name, "content": shown}, work)

    async def remove(self, name: str) -> bool:
        async def work(*_: object) -> Json:
            return await self._write(
                lambda db, base: knowledge.delete_document(db, base, name, self._app.clock())
            )

        return bool(await self._call({"remove": name}, work))

    async def names(self) -> list[str]:
        async def work(_: Replay, base: BaseRecord) -> Json:
            return [each.name for each in await self._read(lambda db: knowledge.read_documents(db, base))]

        return list(await self._call({"list": True}, work))

    async def index(self, name: str) -> dict[str, Json]:
        return dict(await self._call({"index": name}, partial(self._index, name)))

    async def _index(self, name: str, inner: Replay, base: BaseRecord) -> Json:
        status = "unchanged"
        # The document or the base's settings may change meanwhile, and it is then indexed again.
        while document := await self._read(partial(knowledge.find_document, base=base, name=name)):
            if document.is_ready:
                return {"name": name, "status": status, "passages": document.passages}
            base = await self._read_base()
            await self._note(document, indexed_by=self._run.id, error=None)
            try:
                await self._split(document)
            except StepError as error:
                await self._note(document, error=error.to_json())
                self._replay.log(error.message)
                return {"name": name, "status": "failed", "passages": 0, "error": error.to_json()}
            try:
                await self._embed_passages(inner, base, document)
            except StepError as error:
                if not (error.retryable and inner.step.attempts < inner.config.max_attempts):
                    await self._note(document, error=error.to_json())
                raise
            await self._write(partial(knowledge.make_live, document=document, now=self._app.clock()))
            status = "indexed"
        return {"name": name, "status": "removed", "passages": 0}

    async def _split(self, document: DocumentRecord) -> None:
        if await self._read(lambda db: knowledge.has_passages(db, document.wanted)):
            return
        execution, file = self._execution, File.model_validate(document.file)
        async with execution.shared.conversions.take(
            self._run.workflow_id, self._run.parent_id or self._run.id
        ):
            data = await self._app.files(self._run.organisation_id).read(file)
            pages = await execution.shared.converter.read_pages(file, data, execution.limits)
            passages = await asyncio.to_thread(_split, document, pages)
        if not passages:
            raise StepError("unreadable_file", f'"{document.name}" has no text.')
        scans = scanned_pages(pages)
        warning = f"There is little or no text on page {scans}, which may be a scan." if scans else None
        await self._write(lambda db, _: knowledge.add_passages(db, document, passages, warning))

    async def _embed_passages(self, inner: Replay, base: BaseRecord, document: DocumentRecord) -> None:
        if document.wanted_model is None:
            return
        if document.wanted_model != embedding_model_of(self._app, base):
            message = f'The embedding model changed while "{document.name}" was waiting. Add it again.'
            raise StepError("model_not_configured", message)
        read = partial(knowledge.read_unembedded, edition=document.wanted, limit=PASSAGES_PER_REQUEST)
        after = -1
        while texts := await self._read(partial(read, after=after)):

            def keep(vectors: list[bytes], positions: Sequence[int] = tuple(texts)) -> None:
                placed = dict(zip(positions, vectors, strict=True))
                self._execution.journal.defer(
                    lambda db: knowledge.set_vectors(db, document.wanted, placed), self._lock
                )

            # A replay skips the batches that are done, so each is keyed by its passages and not its order.
            batch = inner.branch(
                f"{inner.prefix}{digest([document.wanted, document.updated_at, *texts])[:12]}."
            )
            await self._embed(batch, base, list(texts.values()), keep)
            after = max(texts)
        while await self._write(partial(knowledge.index_vectors, document=document)):
            pass

    async def _embed(
        self, replay: Replay, base: BaseRecord, texts: list[str], keep: Callable[[list[bytes]], Json]
    ) -> Json:
        """Make one request to the embedding model. `keep` turns its vectors into the call's result."""
        execution, name = self._execution, base.embedding_model or ""
        call, is_new = replay.next_call(CallKind.EMBEDDING, texts, name=name)
        call.request = {"texts": len(texts)}

        async def request() -> Json:
            made = await embed(
                self._app, self._run.organisation_id, name, texts, replay.clearance, execution.policy
            )
            call.input_tokens, call.cost = made.usage.input_tokens, made.usage.cost
            execution.journal.count(Amounts.of_turn(made.usage), name)
            return keep(made.vectors)

        return await replay.perform(
            call,
            is_new,
            request,
            idempotent=True,
            needs=Needs((("model", name),), TURN),
            has_own_timeout=True,
            admission=Admission(replay, call.key, partial(model_limits, execution, name)),
        )

    async def _call(
        self, request: dict[str, Json], work: Callable[[Replay, BaseRecord], Awaitable[Json]]
    ) -> Json:
        """Journal work that is safe to begin again, and that may make calls of its own and wait for them."""
        replay = self._replay
        call, _ = replay.next_call(CallKind.KNOWLEDGE, request, name=self._name)
        if call.status not in OPEN_CALL:
            return replay.recorded_result(call)
        call.request = request
        self._execution.journal.save_call(call)
        try:
            self._execution.permit.check_use("knowledge", self._name)
            return replay.succeed(call, await work(replay.branch(f"{call.key}."), await self._read_base()))
        except NotFoundError as error:
            replay.fail(call, StepError("missing_knowledge", error.message))
        except StepError as error:
            replay.fail(call, error)

    async def _read_base(self) -> BaseRecord:
        return await self._read(lambda db: knowledge.read_base(db, self._run.organisation_id, self._name))

    async def _read(self, read: Callable[[Connection], T]) -> T:
        def in_a_snapshot() -> T:
            with self._app.store.read() as db:
                return read(db)

        return await asyncio.to_thread(in_a_snapshot)

    async def _write(self, write: Callable[[Connection, BaseRecord], T]) -> T | None:
        """Commit with the journal. If the base has been deleted meanwhile, write nothing."""

        def if_it_exists(db: Connection) -> T | None:
            base = knowledge.find_base(db, self._run.organisation_id, self._name)
            return write(db, base) if base else None

        return await self._execution.journal.transact(if_it_exists, self._lock)

    async def _note(self, document: DocumentRecord, **fields: Json) -> None:
        await self._write(lambda db, _: knowledge.note_progress(db, document, **fields))


def _split(document: DocumentRecord, pages: Sequence[Page]) -> list[NewPassage]:
    from resources.knowledge.text import split

    return split(document.name, pages, document.wanted_language)
