"""The staff's side of a chat: the conversations in the inbox, which a person takes, answers and gives back.

While a conversation waits for a person or has one, the visitor's messages start no run. No run waits either:
who answers is a state of the conversation, so a hand-over lasts as long as it needs to.
"""

from collections.abc import Callable, Collection
from datetime import datetime

from pydantic import BaseModel, Field

from agent_nodes.errors import ConflictError, DagwrightError, NotFoundError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.conversations import move_conversation
from agent_runtime.services.documents import Page
from agent_runtime.services.transcripts import ConversationDocument, Transcript
from resources.access import Key
from resources.store import locks
from resources.store.database import Connection
from resources.store.keys import read_key
from resources.store.organisations import audit, read_rights
from resources.store.visitors import (
    ConversationRecord,
    ConversationState,
    MessageRecord,
    add_message,
    find_conversation,
    find_message,
    page_of_conversations,
    read_messages,
)
from resources.store.workflows import workflow_name

PREVIEW_CHARACTERS = 200
PREVIEW_MESSAGES = 5


class ConversationSummary(BaseModel):
    id: str
    workflow: str
    state: ConversationState
    visitor_name: str | None = Field(description="A member's name. A stranger has none.")
    reason: str | None = Field(description="Why the workflow asked for a person.")
    taken_by: str | None
    preview: str = Field(description="The beginning of the latest message that a person wrote.")
    needs_person: bool = Field(description="Nobody has taken it yet, or the visitor wrote last.")
    created_at: datetime
    updated_at: datetime


class InboxConversation(ConversationSummary, ConversationDocument):
    pass


def list_conversations(
    app: AppContext, key: Key, states: Collection[ConversationState], cursor: str | None, limit: int
) -> Page[ConversationSummary]:
    with app.store.read() as db:
        page = page_of_conversations(db, key.organisation_id, states, cursor, limit)
        return Page(items=[_summarise(db, each) for each in page.items], next=page.next_cursor)


def open_conversation(app: AppContext, key: Key, id: str) -> InboxConversation:
    with app.store.read() as db:
        summary = _summarise(db, _find(db, key, id))
    return InboxConversation(**dict(summary), messages=Transcript(app, id, for_staff=True).read().messages)


def take_conversation(app: AppContext, key: Key, id: str, *, from_other: bool = False) -> InboxConversation:
    """Make the key's holder the one who answers. The workflow need not have asked for that."""

    def take(db: Connection, conversation: ConversationRecord) -> None:
        if conversation.taken_by == key.id:
            return
        if conversation.taken_by and not from_other:
            name = read_key(db, conversation.taken_by).name
            raise ConflictError("already_taken", f'"{name}" has already taken this conversation.')
        move_conversation(db, conversation, "person", app.clock(), key_id=key.id)
        audit(db, key, "conversation.take", id, app.clock())

    return _change(app, key, id, take)


def write_to_visitor(app: AppContext, key: Key, id: str, message_id: str, text: str) -> InboxConversation:
    if not text.strip():
        raise DagwrightError("empty_message", "The message is empty.")

    def write(db: Connection, conversation: ConversationRecord) -> None:
        if stored := find_message(db, id, message_id):
            if (stored.key_id, stored.text) != (key.id, text):
                raise ConflictError("id_reused", "Another message of this conversation has this id.")
            return
        if conversation.taken_by != key.id:
            raise ConflictError("not_taken", "Take the conversation before you write in it.")
        message = MessageRecord(
            id=message_id, role="person", text=text, key_id=key.id, created_at=app.clock()
        )
        add_message(db, conversation, message)

    return _change(app, key, id, write)


def give_back(app: AppContext, key: Key, id: str) -> InboxConversation:
    """Let the workflow answer the visitor's next message. Anyone may, since the taker may have gone home."""

    def release(db: Connection, conversation: ConversationRecord) -> None:
        if conversation.state != "agent":
            move_conversation(db, conversation, "agent", app.clock(), key_id=key.id)
            audit(db, key, "conversation.give_back", id, app.clock())

    return _change(app, key, id, release)


def _change(
    app: AppContext, key: Key, id: str, change: Callable[[Connection, ConversationRecord], None]
) -> InboxConversation:
    def check_and_change(db: Connection) -> None:
        conversation = _find(db, key, id)
        rights = read_rights(db, key.id, app.clock())
        rights.require_use("workflow", workflow_name(db, conversation.workflow_id))
        change(db, conversation)

    app.store.write(check_and_change, locks.conversation(id) | locks.catalog(key.organisation_id))
    return open_conversation(app, key, id)


def _find(db: Connection, key: Key, id: str) -> ConversationRecord:
    found = find_conversation(db, id)
    if found is None or found.organisation_id != key.organisation_id:
        raise NotFoundError("conversation", id)
    return found


def _summarise(db: Connection, conversation: ConversationRecord) -> ConversationSummary:
    written = [each for each in read_messages(db, conversation.id, PREVIEW_MESSAGES) if each.role != "notice"]
    visitor_wrote_last = bool(written) and written[-1].role == "user"
    shown = {
        "workflow": workflow_name(db, conversation.workflow_id),
        "taken_by": read_key(db, conversation.taken_by).name if conversation.taken_by else None,
        "preview": written[-1].text[:PREVIEW_CHARACTERS] if written else "",
        "needs_person": conversation.state == "waiting"
        or (conversation.state == "person" and visitor_wrote_last),
    }
    return ConversationSummary.model_validate(vars(conversation) | shown)
