"""Sends one outgoing message as the Telegram messages that it takes."""

import asyncio
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from agent_nodes.connection_contract import Outgoing
from agent_nodes.errors import StepError
from agent_nodes.files import File, Files
from agent_nodes.values import Json
from resources.channels.bot.markup import Styled, parts, read_markup

if TYPE_CHECKING:
    from resources.channels.bot.api import Bot, Upload

PATIENCE_SECONDS = 600
SEND_SECONDS = 1_800
"""For all the parts to all the chats, with the waits between them."""
PAUSES_BETWEEN_TRIES_SECONDS = (1, 2, 4, 8, 16, 32)
BUTTONS_IN_A_ROW = 3
MOVED_TO = "migrate_to_chat_id"
"""In an error's details: the id that a group has had since it became a supergroup."""
CONTENT_TYPE = re.compile(r"[\w.+-]+/[\w.+-]+", re.ASCII)


@dataclass(frozen=True)
class _Request:
    method: str
    fields: dict[str, Json]
    uploads: dict[str, "Upload"] = field(default_factory=dict)


def telegram_names(names: Iterable[str]) -> set[str]:
    """Return those that are a user's id or an @username, the latter in lower case."""
    return {name.lower() for name in names if name.isdecimal() or name.startswith("@")}


async def send_message(
    bot: "Bot", files: Files, message: Outgoing, turn_in: Callable[[str], asyncio.Lock]
) -> Json:
    """Holding a chat's turn keeps another run's message from coming between the parts."""
    styled = await asyncio.to_thread(read_markup, message.text, message.format)
    uploads = [await _upload(files, file) for file in message.attachments]
    chats = message.to or ([str(message.reply["chat_id"])] if message.reply else [])
    planned = {
        chat: await asyncio.to_thread(_plan, chat, message, styled, uploads) for chat in (*chats, *message.cc)
    }
    if not (total := sum(map(len, planned.values()))):
        raise StepError("empty_message", "Telegram takes no empty message. Give a text or an attachment.")

    sent: list[Json] = []
    has_begun = False
    try:
        async with asyncio.timeout(SEND_SECONDS):
            for chat, requests in planned.items():
                async with turn_in(chat):
                    has_begun = True
                    for request in requests:
                        result = await (_send_later_part if sent else _send_wherever_it_is)(bot, request)
                        sent.append({"chat_id": result["chat"]["id"], "message_id": result["message_id"]})
        return {"messages": sent}
    except TimeoutError:
        said = f"The message was not sent to Telegram within {SEND_SECONDS:,g} s."
        failure = StepError("timeout", said, retryable=True, busy=not has_begun, outcome_unknown=has_begun)
    except StepError as error:
        failure = error
    if not sent:
        raise failure
    # Not retryable, even for an idempotent node: another attempt would begin with the first part.
    said = f"{failure.message} {len(sent)} of {total} messages had been delivered, so none is sent again."
    raise StepError(failure.code, said, details=failure.details | {"messages": sent}, outcome_unknown=True)


async def _upload(files: Files, file: File) -> "Upload":
    content_type = CONTENT_TYPE.match(file.content_type)
    name = " ".join(file.name.split()) or "file"
    return name, await files.read(file), content_type[0] if content_type else "application/octet-stream"


def _plan(chat: str, message: Outgoing, styled: Styled, uploads: list["Upload"]) -> list[_Request]:
    where: dict[str, Json] = {"chat_id": int(chat) if re.fullmatch(r"-?[0-9]{1,18}", chat) else chat}
    reply = message.reply if message.reply and str(message.reply["chat_id"]) == chat else None
    if reply and reply.get("topic_id"):
        where["message_thread_id"] = reply["topic_id"]
    if reply and reply.get("direct_topic_id"):
        where["direct_messages_topic_id"] = reply["direct_topic_id"]
    if message.link and message.has_form:
        # Whoever has the link can answer, as the chat. In a group that would let in those who are not
        # asked, and give a member who also presses a button two votes.
        is_for_all = chat.isdecimal() or (message.quorum == 1 and not telegram_names(message.deciders))
        form = f"Fill in the form: {message.link}" if is_for_all else "To fill in the form, open Dagwright."
        styled = Styled(f"{styled.text}\n\n{form}", styled.entities)
        # To draw a preview, Telegram would fetch the form.
        where["link_preview_options"] = {"is_disabled": True}
    elif message.choices and not styled.text.strip():
        styled = Styled("Choose:", [])

    requests = [_Request("sendMessage", where | part) for part in parts(styled)]
    if message.choices:
        buttons = [{"text": choice.label, "callback_data": choice.token} for choice in message.choices]
        rows = [buttons] if len(buttons) <= BUTTONS_IN_A_ROW else [[button] for button in buttons]
        requests[-1].fields["reply_markup"] = {"inline_keyboard": rows}
    requests += [_Request("sendDocument", dict(where), {"document": upload}) for upload in uploads]
    if reply and requests:
        # Its sender may have deleted the message by now.
        requests[0].fields["reply_parameters"] = {
            "message_id": reply["message_id"],
            "allow_sending_without_reply": True,
        }
    return requests


async def _send_later_part(bot: "Bot", request: _Request) -> Json:
    """The engine can only repeat a whole send, so a later part that Telegram turns away is retried here."""
    for seconds in PAUSES_BETWEEN_TRIES_SECONDS:
        try:
            return await _send_wherever_it_is(bot, request)
        except StepError as error:
            # A 429 that gets here asks for more patience than is left.
            if not error.busy or error.retry_after_seconds:
                raise
        await asyncio.sleep(seconds)
    return await _send_wherever_it_is(bot, request)


async def _send_wherever_it_is(bot: "Bot", request: _Request) -> Json:
    try:
        return await _send(bot, request)
    except StepError as error:
        if not (moved_to := error.details.get(MOVED_TO)):
            raise
    # A supergroup numbers its messages anew, so the old number would name another.
    fields = {name: value for name, value in request.fields.items() if name != "reply_parameters"}
    return await _send(bot, replace(request, fields=fields | {"chat_id": moved_to}))


async def _send(bot: "Bot", request: _Request) -> Json:
    fields = request.fields
    try:
        return await bot.call(
            request.method, fields, uploads=request.uploads, patience_seconds=PATIENCE_SECONDS
        )
    except StepError as error:
        if "entities" not in fields or error.details.get("status") != 400 or MOVED_TO in error.details:
            raise
    # Which links Telegram refuses is not documented, and the words matter more than their styles.
    plain = {name: value for name, value in fields.items() if name != "entities"}
    return await bot.call(request.method, plain, patience_seconds=PATIENCE_SECONDS)
