"""A chat workflow as a model: one stateless request with all its messages, and one reply.

Each request is a conversation of its own, which begins with the request's earlier messages. Its message's id
is a digest of the request, and that is how a client's retry finds the run that it has already paid for.
"""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlencode

from agent_nodes.errors import ConflictError, DagwrightError
from agent_nodes.files import File
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.conversations import answering_run, chat_config
from agent_runtime.engine.intake import choose_version
from agent_runtime.services.chats import Chat, chat_of_key, follow_conversation, post_message
from agent_runtime.services.transcripts import MessageDocument
from agent_runtime.services.workflows.catalog import find_workflows
from definitions.workflow import Version
from resources.access import Key
from resources.store.organisations import read_rights
from resources.store.records import RunRecord
from resources.store.visitors import find_conversation, find_message, latest_conversation_with

RETRY_SECONDS = 660
"""How long after a run's end a retry can come. OpenAI's clients wait ten minutes for a lost reply."""
TICK_SECONDS = 2


class RunFailedError(DagwrightError):
    """The request was sound, but its run gave no reply."""


class StoppingError(DagwrightError):
    """The server is closing while a request waits for its run."""


@dataclass(frozen=True)
class Prompt:
    digest: str
    text: str
    attachments: Sequence[File]
    earlier: Sequence[tuple[Literal["user", "assistant"], str]]


@dataclass(frozen=True)
class Completion:
    """A request whose run has been started."""

    key: Key
    chat: Chat
    conversation_id: str
    reply_id: str
    run_id: str


def list_chat_workflows(app: AppContext, key: Key) -> list[Version]:
    """Return the current version of each published chat that the key's policy allows."""
    names = [each.name for each in find_workflows(app, key).items if each.published]
    allowed = (choose_version(app, key.organisation_id, n) for n in names if key.policy.allows("workflow", n))
    return [version for version in allowed if chat_config(version.workflow)]


def open_model(app: AppContext, key: Key, name: str) -> Chat:
    with app.store.read() as db:
        read_rights(db, key.id, app.clock()).require_use("workflow", name)
    # Nobody would see what a person wrote, since the next request is another conversation.
    return chat_of_key(app, key, choose_version(app, key.organisation_id, name), can_hand_over=False)


def start_completion(
    app: AppContext, key: Key, chat: Chat, prompt: Prompt, *, idempotency_key: str | None, is_retry: bool
) -> Completion:
    if idempotency_key:
        id = _conversation_of_key(app, chat, prompt, idempotency_key)
    else:
        id = (is_retry and _conversation_to_resume(app, chat, prompt)) or str(uuid.uuid4())
    said = post_message(app, chat, id, prompt.digest, prompt.text, prompt.attachments, prompt.earlier)
    reply_id = f"{prompt.digest}.reply"
    run_id = next((each.run_id for each in said.messages if each.id == reply_id), None)
    if run_id is None:
        raise ConflictError("run_deleted", "This Idempotency-Key already started a run, which is deleted.")
    return Completion(key, chat, id, reply_id, run_id)


def _conversation_of_key(app: AppContext, chat: Chat, prompt: Prompt, idempotency_key: str) -> str:
    name = f"{chat.visitor.id}/{chat.version.workflow_id}/{idempotency_key}"
    id = str(uuid.uuid5(uuid.NAMESPACE_OID, name))
    with app.store.read() as db:
        if find_conversation(db, id) and not find_message(db, id, prompt.digest):
            message = "This Idempotency-Key already started a run, with other messages."
            raise ConflictError("idempotency_key_reused", message)
    return id


def _conversation_to_resume(app: AppContext, chat: Chat, prompt: Prompt) -> str | None:
    with app.store.read() as db:
        id = latest_conversation_with(db, chat.visitor.id, prompt.digest)
        message = find_message(db, id, prompt.digest) if id else None
        if message is None or message.run_id is None:
            return None
        ended_at = answering_run(db, message.run_id).ended_at
    return id if ended_at is None or app.clock() - ended_at < RETRY_SECONDS else None


async def follow_reply(app: AppContext, completion: Completion, *, early: bool) -> AsyncIterator[str]:
    """Yield the reply in pieces. While there is none, yield "" every few seconds.

    With `early`, text is passed on as it is written, unless a tool call could still take its place: the
    protocol has no way to take text back.
    """
    sent = ""
    async for reply in _replies(app, completion):
        if reply and reply.status == "failed":
            raise RunFailedError("run_failed", f"{reply.text} (Run {reply.run_id})")
        is_done = reply is not None and reply.status == "done"
        text = _content(app, reply) if reply and (is_done or (early and reply.is_final_text)) else sent
        if text.startswith(sent):
            yield text[len(sent) :]
            sent = text
        elif is_done:
            message = "The model had to begin again, and wrote another reply. Discard the text so far."
            raise RunFailedError("reply_changed", f"{message} (Run {completion.run_id})")
        if is_done:
            return
    raise StoppingError("stopping", f"The server is stopping. Run {completion.run_id} goes on later.")


async def _replies(app: AppContext, completion: Completion) -> AsyncIterator[MessageDocument | None]:
    """Yield each state of the reply, and None for each tick without one, for as long as the key is valid."""
    updates = follow_conversation(app, completion.chat, completion.conversation_id)
    coming = asyncio.ensure_future(anext(updates, None))
    try:
        while True:
            await asyncio.wait([coming], timeout=TICK_SECONDS)
            if not coming.done():
                # A run can wait for days, and the gate checks again only during a GET.
                with app.store.read() as db:
                    read_rights(db, completion.key.id, app.clock()).require_active()
                yield None
            elif (update := coming.result()) is None:
                return
            else:
                coming = asyncio.ensure_future(anext(updates, None))
                yield next((each for each in update.messages if each.id == completion.reply_id), None)
    finally:
        coming.cancel()


def _content(app: AppContext, reply: MessageDocument) -> str:
    """The protocol has only text, so sources and files follow it as Markdown."""
    sources = [
        f"[{each.number}] {each.document}{f', page {each.page}' if each.page else ''}"
        for each in (reply.citations if reply.status == "done" else ())
    ]
    files = [
        app.link(f"/api/files/{file.file}?{urlencode({'name': file.name})}") for file in reply.attachments
    ]
    return "\n\n".join(filter(None, [reply.text.strip(), *sources, *files]))


def read_completion_run(app: AppContext, completion: Completion) -> RunRecord:
    with app.store.read() as db:
        return answering_run(db, completion.run_id)
