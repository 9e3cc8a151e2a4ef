"""Routes for chats: the page and its embed, the visitor's conversations, and the staff's inbox."""

from asyncio import to_thread
from collections.abc import AsyncIterable, AsyncIterator
from typing import Annotated, get_args

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.sse import EventSourceResponse
from pydantic import Field, StringConstraints

from agent_nodes.chat import ChatConfig
from agent_nodes.fields import Strict
from agent_runtime.services import chats, hand_overs
from agent_runtime.services.documents import Page
from agent_runtime.services.hand_overs import ConversationSummary, InboxConversation
from agent_runtime.services.markdown import render_markdown
from agent_runtime.services.transcripts import ConversationDocument
from agent_runtime.services.visits import find_page, max_upload_bytes, missing_page, own_uploads
from resources.store.visitors import ConversationState
from ui_extensions.access.rules import allow
from ui_extensions.inputs import App, Caller, JsonRoute, Limit
from ui_extensions.pages.rendering import TEMPLATES
from ui_extensions.pages.visitors import CurrentVisit, download, visitor_page

page_router = APIRouter(prefix="/chat/{token}", include_in_schema=False)
visitor_router = APIRouter(
    prefix="/pages/{token}/conversations", tags=["Visitors' pages"], route_class=JsonRoute
)
inbox_router = APIRouter(prefix="/conversations", tags=["Conversations"], route_class=JsonRoute)

ID_PATTERN = r"^[A-Za-z0-9_-]{1,100}$"
ConversationId = Annotated[str, Path(pattern=ID_PATTERN)]
MessageId = Annotated[str, StringConstraints(pattern=ID_PATTERN)]


class NewMessage(Strict):
    id: MessageId = Field(description="Chosen by the sender. Sending the same id again adds nothing.")
    text: str = ""


class VisitorMessage(NewMessage):
    attachments: list[str] = Field([], description="The `file` of each of this visitor's uploads to attach.")


class TakeRequest(Strict):
    from_other: bool = Field(False, description="Take it although another person has.")


@page_router.get("")
@allow("visitor")
def show_chat(app: App, visit: CurrentVisit) -> Response:
    if not isinstance(config := visit.config, ChatConfig):
        raise missing_page()
    return visitor_page(
        visit,
        "chat",
        "chat.js",
        title=config.title or app.version(visit.trigger.version_id).workflow.name,
        owner=visit.visitor.id if config.access == "members" else "",
        greeting=render_markdown(config.greeting or ""),
        max_characters=config.max_characters,
        max_file_bytes=max_upload_bytes(app, config) if config.takes_uploads else 0,
    )


@page_router.get("/embed.js")
@allow("anyone")
def send_embed(app: App, token: str) -> Response:
    """The script that puts a chat button on another site. A chat that is switched off has no button."""
    if not isinstance(find_page(app, token).config, ChatConfig):
        raise missing_page()
    script = TEMPLATES.get_template("embed.js").render()
    return Response(script, media_type="text/javascript", headers={"Cache-Control": "no-cache"})


async def _chat(app: App, visit: CurrentVisit) -> chats.Chat:
    return chats.chat_of_visit(app, visit)


CurrentChat = Annotated[chats.Chat, Depends(_chat)]


def _updates(app: App, chat: CurrentChat, id: ConversationId) -> AsyncIterator[ConversationDocument]:
    """As a dependency this runs before the stream starts, while a refusal can still have its status."""
    return chats.follow_conversation(app, chat, id)


@visitor_router.get("")
@allow("visitor")
def read_latest_conversation(app: App, visit: CurrentVisit) -> Page[ConversationDocument]:
    """The visitor's latest conversation on this page, if there is one."""
    latest = chats.latest_conversation(app, visit)
    return Page(items=[latest] if latest else [])


@visitor_router.get("/{id}")
@allow("visitor")
def read_own_conversation(app: App, chat: CurrentChat, id: ConversationId) -> ConversationDocument:
    return chats.read_conversation(app, chat, id)


@visitor_router.post("/{id}/messages")
@allow("visitor")
def post_visitor_message(
    app: App, visit: CurrentVisit, chat: CurrentChat, id: ConversationId, message: VisitorMessage
) -> ConversationDocument:
    """Send a message. The first one begins the conversation, whose `id` should be a new UUID."""
    files = own_uploads(app, visit, message.attachments)
    return chats.post_message(app, chat, id, message.id, message.text, files)


@visitor_router.get("/{id}/events", response_class=EventSourceResponse)
@allow("visitor")
async def stream_conversation(
    updates: Annotated[AsyncIterator[ConversationDocument], Depends(_updates)],
) -> AsyncIterable[ConversationDocument]:
    """Server-sent events. The first has every message, and each later one those that are new or changed."""
    async for update in updates:
        yield update


@visitor_router.get("/{id}/files/{file}", response_class=Response)
@allow("visitor")
def download_attachment(app: App, chat: CurrentChat, id: ConversationId, file: str) -> Response:
    return download(*chats.read_attachment(app, chat, id, file))


@inbox_router.get("")
@allow("read", "decisions")
async def read_conversations(
    app: App,
    key: Caller,
    state: Annotated[list[ConversationState] | None, Query(description="By default, all.")] = None,
    cursor: str | None = None,
    limit: Limit = 100,
) -> Page[ConversationSummary]:
    """List the conversations of the organisation's chats, newest first."""
    states = state or get_args(ConversationState)
    return await to_thread(hand_overs.list_conversations, app, key, states, cursor, limit)


@inbox_router.get("/{id}")
@allow("read", "decisions")
def read_conversation(app: App, key: Caller, id: ConversationId) -> InboxConversation:
    return hand_overs.open_conversation(app, key, id)


@inbox_router.post("/{id}/take")
@allow("decisions")
def take_conversation(app: App, key: Caller, id: ConversationId, request: TakeRequest) -> InboxConversation:
    """Answer in the workflow's place. 409 if another person has taken the conversation."""
    return hand_overs.take_conversation(app, key, id, from_other=request.from_other)


@inbox_router.post("/{id}/messages")
@allow("decisions")
def write_to_visitor(app: App, key: Caller, id: ConversationId, message: NewMessage) -> InboxConversation:
    """Write to the visitor, in Markdown. 409 unless you have taken the conversation."""
    return hand_overs.write_to_visitor(app, key, id, message.id, message.text)


@inbox_router.post("/{id}/give-back")
@allow("decisions")
def give_conversation_back(app: App, key: Caller, id: ConversationId) -> InboxConversation:
    """Let the workflow answer again. Its agents are told what was said meanwhile."""
    return hand_overs.give_back(app, key, id)
