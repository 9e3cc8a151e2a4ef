"""Knowledge bases, their documents and passages, and the passages that runs may cite.

An *edition* is one content of a document, split in one language and embedded by one model. Its id is a hash
of those, so the same id always means the same passages. A document has a `wanted` edition, which is being
indexed, and a `live` one, which searches see. Indexing stores the wanted edition's passages, fills in their
vectors, and then makes it live in one transaction. So a search never sees half a document, and the store
alone says what is left to do after a crash.
"""

import uuid
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, bindparam, case, delete, exists, func, or_, select, update

from agent_nodes.api_types import OPEN_RUN
from agent_nodes.errors import NotFoundError
from agent_nodes.files import File
from agent_nodes.knowledge import Found, Passage
from agent_nodes.values import Json, digest
from resources.store import pgvector
from resources.store.database import upsert
from resources.store.records import RunRecord
from resources.store.tables.journal import runs
from resources.store.tables.knowledge import citations
from resources.store.tables.knowledge import knowledge_bases as bases
from resources.store.tables.knowledge import knowledge_documents as documents
from resources.store.tables.knowledge import knowledge_passages as passages

EDITIONS_PER_QUERY = 500
ROWS_PER_FETCH = 2_000


@dataclass(frozen=True)
class BaseRecord:
    organisation_id: int
    name: str
    description: str | None
    language: str
    embedding_model: str | None
    """The name of a model in the library."""
    revision: str
    updated_at: float


@dataclass(frozen=True)
class DocumentRecord:
    organisation_id: int
    base: str
    name: str
    file: dict[str, Json]
    wanted: str
    wanted_language: str
    wanted_model: str | None
    """The `model` of the embedding model's entry. Its vectors cannot be compared with another model's."""
    live: str | None
    live_language: str | None
    live_model: str | None
    passages: int
    indexed_by: str
    error: dict[str, Json] | None
    warning: str | None
    updated_at: float
    is_run_open: bool
    run_error: dict[str, Json] | None

    @property
    def is_ready(self) -> bool:
        return self.live == self.wanted

    @property
    def is_indexing(self) -> bool:
        return not self.is_ready and self.is_run_open and self.error is None


class NewPassage(NamedTuple):
    page: int | None
    text: str
    terms: bytes


class Edition(NamedTuple):
    id: str
    document: str
    language: str
    model: str | None
    passages: int


class PassageId(NamedTuple):
    edition: str
    position: int


def find_base(db: Connection, organisation_id: int, name: str) -> BaseRecord | None:
    row = db.execute(select(bases).filter_by(organisation_id=organisation_id, name=name)).mappings().first()
    return BaseRecord(**row) if row else None


def read_base(db: Connection, organisation_id: int, name: str) -> BaseRecord:
    if base := find_base(db, organisation_id, name):
        return base
    raise NotFoundError("knowledge base", name, (each.name for each in read_bases(db, organisation_id)))


def read_bases(db: Connection, organisation_id: int) -> list[BaseRecord]:
    query = select(bases).filter_by(organisation_id=organisation_id).order_by(bases.c.name)
    return [BaseRecord(**row) for row in db.execute(query).mappings()]


def put_base(
    db: Connection, organisation_id: int, name: str, settings: Mapping[str, Json], now: float
) -> None:
    row = {"organisation_id": organisation_id, "name": name, "revision": uuid.uuid4().hex, "updated_at": now}
    upsert(db, bases, [row | dict(settings)])


def delete_base(db: Connection, base: BaseRecord) -> None:
    for column in (documents.c.live, documents.c.wanted):
        db.execute(delete(passages).where(passages.c.edition.in_(select(column).where(_in(base)))))
    db.execute(delete(documents).where(_in(base)))
    db.execute(delete(bases).filter_by(organisation_id=base.organisation_id, name=base.name))


def _in(base: BaseRecord) -> ColumnElement[bool]:
    return (documents.c.organisation_id == base.organisation_id) & (documents.c.base == base.name)


def _is(document: DocumentRecord) -> ColumnElement[bool]:
    own = (documents.c.organisation_id == document.organisation_id) & (documents.c.base == document.base)
    return own & (documents.c.name == document.name)


_IS_RUN_OPEN = func.coalesce(runs.c.status, "").in_(OPEN_RUN)
_WITH_RUNS = documents.outerjoin(runs, runs.c.id == documents.c.indexed_by)
_DOCUMENTS = select(
    documents, _IS_RUN_OPEN.label("is_run_open"), runs.c.error.label("run_error")
).select_from(_WITH_RUNS)


class Totals(NamedTuple):
    documents: int
    passages: int
    indexing: int
    failed: int


def read_totals(db: Connection, base: BaseRecord) -> Totals:
    is_unfinished = documents.c.live.is_distinct_from(documents.c.wanted)
    is_indexing = _IS_RUN_OPEN & documents.c.error.is_(None)
    query = select(
        func.count(),
        func.coalesce(func.sum(documents.c.passages), 0),
        func.count().filter(is_unfinished & is_indexing),
        func.count().filter(is_unfinished & ~is_indexing),
    )
    return Totals(*db.execute(query.select_from(_WITH_RUNS).where(_in(base))).one())


def find_document(db: Connection, base: BaseRecord, name: str) -> DocumentRecord | None:
    row = db.execute(_DOCUMENTS.where(_in(base), documents.c.name == name)).mappings().first()
    return DocumentRecord(**row) if row else None


def read_documents(
    db: Connection, base: BaseRecord, after: str | None = None, limit: int | None = None
) -> list[DocumentRecord]:
    query = _DOCUMENTS.where(_in(base), documents.c.name > (after or "")).order_by(documents.c.name)
    return [DocumentRecord(**row) for row in db.execute(query.limit(limit)).mappings()]


def edition_of(base: BaseRecord, name: str, file: File, model: str | None) -> str:
    return digest([base.organisation_id, base.name, name, file.file, file.charset, base.language, model])[:32]


def want_document(
    db: Connection, base: BaseRecord, name: str, file: File, model: str | None, run_id: str, now: float
) -> None:
    """Record the content that the document is to have. Whatever is live stays so until that is indexed."""
    wanted, old = edition_of(base, name, file, model), find_document(db, base, name)
    if old and old.is_ready and old.live == wanted:
        return
    if old and old.wanted not in (wanted, old.live):
        _delete_edition(db, old.wanted)
    row = {
        "organisation_id": base.organisation_id,
        "base": base.name,
        "name": name,
        "file": file.model_dump(),
    }
    row |= {"wanted": wanted, "wanted_language": base.language, "wanted_model": model, "error": None}
    row |= {"indexed_by": run_id, "updated_at": now, "passages": old.passages if old else 0}
    upsert(db, documents, [row])


def note_progress(db: Connection, document: DocumentRecord, **fields: Json) -> bool:
    """Set the document's fields. Return False instead if it has since been finished, replaced or removed."""
    unfinished = (documents.c.wanted == document.wanted) & documents.c.live.is_distinct_from(document.wanted)
    return db.execute(update(documents).where(_is(document), unfinished).values(fields)).rowcount == 1


def has_passages(db: Connection, edition: str) -> bool:
    return bool(db.scalar(select(exists().where(passages.c.edition == edition))))


def add_passages(
    db: Connection, document: DocumentRecord, new: Sequence[NewPassage], warning: str | None
) -> None:
    """Store the wanted edition's passages. One that the live edition also has keeps its vector."""
    if not note_progress(db, document, warning=warning) or has_passages(db, document.wanted):
        return
    vectors: dict[str, bytes] = {}
    if document.wanted_model and document.wanted_model == document.live_model:
        known = select(passages.c.text, passages.c.vector).filter_by(edition=document.live)
        vectors = {row.text: row.vector for row in db.execute(known)}
    own = {"edition": document.wanted, "organisation_id": document.organisation_id}
    rows = [
        own | each._asdict() | {"position": position, "vector": vectors.get(each.text)}
        for position, each in enumerate(new)
    ]
    db.execute(passages.insert(), rows)


def read_unembedded(db: Connection, edition: str, after: int, limit: int) -> dict[int, str]:
    """Return the texts of the next passages that have no vector, by position."""
    query = select(passages.c.position, passages.c.text).filter_by(edition=edition, vector=None)
    rows = db.execute(query.where(passages.c.position > after).order_by(passages.c.position).limit(limit))
    return {row.position: row.text for row in rows}


def set_vectors(db: Connection, edition: str, vectors: Mapping[int, bytes]) -> None:
    change = update(passages).where(passages.c.edition == edition, passages.c.position == bindparam("at"))
    db.execute(change, [{"at": position, "vector": vector} for position, vector in vectors.items()])


def index_vectors(db: Connection, base: BaseRecord, document: DocumentRecord) -> bool:
    """Give pgvector some of the wanted edition's vectors, if it is there. Return whether to call again."""
    return pgvector.add_vectors(db, [base.organisation_id, base.name, document.wanted_model], document.wanted)


def find_nearest(db: Connection, base: BaseRecord, model: str, vector: bytes) -> dict[PassageId, float]:
    """Return the cosines of the nearest passages among those that pgvector has indexed."""
    found = pgvector.find_nearest(db, [base.organisation_id, base.name, model], vector)
    return {PassageId(edition, position): cosine for edition, position, cosine in found}


def count_embedded(db: Connection, edition: str) -> tuple[int, int]:
    """Return how many of the edition's passages have a vector, and how many there are."""
    done, total = db.execute(
        select(func.count(passages.c.vector), func.count()).filter_by(edition=edition)
    ).one()
    return done, total


def make_live(db: Connection, base: BaseRecord, document: DocumentRecord, now: float) -> None:
    """Replace the live edition with the wanted one, if that is still wanted and is complete."""
    current = find_document(db, base, document.name)
    embedded, total = count_embedded(db, document.wanted)
    if current is None or not total or (document.wanted_model and embedded < total):
        return
    live = {
        "live": document.wanted,
        "live_language": document.wanted_language,
        "live_model": document.wanted_model,
    }
    if note_progress(db, document, **live, passages=total, error=None):
        _delete_edition(db, current.live)
        _touch(db, base, now)


def delete_document(db: Connection, base: BaseRecord, name: str, now: float) -> bool:
    if document := find_document(db, base, name):
        for edition in {document.live, document.wanted}:
            _delete_edition(db, edition)
        db.execute(delete(documents).where(_is(document)))
        _touch(db, base, now)
    return document is not None


def _delete_edition(db: Connection, edition: str | None) -> None:
    if edition:
        db.execute(delete(passages).filter_by(edition=edition))


def _touch(db: Connection, base: BaseRecord, now: float) -> None:
    own = update(bases).filter_by(organisation_id=base.organisation_id, name=base.name)
    db.execute(own.values(revision=uuid.uuid4().hex, updated_at=now))


def read_live_editions(db: Connection, base: BaseRecord) -> list[Edition]:
    columns = documents.c["live", "name", "live_language", "live_model", "passages"]
    return [
        Edition(*row) for row in db.execute(select(*columns).where(_in(base), documents.c.live.is_not(None)))
    ]


def read_terms_and_vectors(db: Connection, editions: Sequence[str]) -> Iterator[Sequence[Any]]:
    """Yield rows of `edition`, `position`, `terms` and `vector`, in batches so as to need little memory.

    A vector that pgvector has indexed is left out.
    """
    vector = case((~pgvector.IS_INDEXED, passages.c.vector)) if pgvector.is_in_use(db) else passages.c.vector
    for start in range(0, len(editions), EDITIONS_PER_QUERY):
        query = select(*passages.c["edition", "position", "terms"], vector.label("vector"))
        query = query.where(passages.c.edition.in_(editions[start : start + EDITIONS_PER_QUERY]))
        yield from db.execute(query.execution_options(yield_per=ROWS_PER_FETCH)).partitions()


def read_texts(db: Connection, ids: Collection[PassageId]) -> dict[PassageId, Any]:
    """Return rows with each passage's `text` and `page`."""
    if not ids:
        return {}
    wanted = ((passages.c.edition == id.edition) & (passages.c.position == id.position) for id in ids)
    rows = db.execute(select(*passages.c["edition", "position", "page", "text"]).where(or_(*wanted)))
    return {PassageId(row.edition, row.position): row for row in rows}


def read_citations(db: Connection, run_ids: Collection[str]) -> list[Passage]:
    query = select(citations).where(citations.c.run_id.in_(run_ids)).order_by(citations.c.number)
    return [Passage.model_validate(dict(row)) for row in db.execute(query).mappings()]


def add_citation(db: Connection, run: RunRecord, number: int, found: Found) -> Passage:
    passage = Passage(number=number, **found.model_dump())
    db.execute(
        citations.insert(), passage.model_dump() | {"run_id": run.id, "organisation_id": run.organisation_id}
    )
    return passage


def last_number_in_queue(db: Connection, run: RunRecord) -> int:
    """Return the highest number that any run of this workflow with the same concurrency key has given out."""
    same = select(runs.c.id).filter_by(workflow_id=run.workflow_id, concurrency_key=run.concurrency_key)
    return db.scalar(select(func.max(citations.c.number)).where(citations.c.run_id.in_(same))) or 0
