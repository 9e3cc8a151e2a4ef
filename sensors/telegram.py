"""The trigger kind `telegram`, which reads a bot by long polling.

A press on a button of a decision's notice: who may answer, and what they are told.
"""

import logging
from typing import TYPE_CHECKING, Any

from pydantic import Field

from agent_nodes.errors import ConflictError, DagwrightError, ForbiddenError, NotFoundError, StepError
from agent_nodes.fields import ConnectionName
from agent_nodes.trigger_contract import Arrival, Asked, Feed, TriggerConfig, TriggerKind
from agent_nodes.values import Json
from resources.channels.telegram import MOVED_TO, Bots, TelegramConnection, telegram_names
from resources.channels.telegram_markup import MOST_UNITS, units
from sensors.telegram_messages import attached, has_content, read_arrival, summary_of

if TYPE_CHECKING:
    from resources.channels.telegram import Bot

logger = logging.getLogger(__name__)

MOST_TOLD_CHARACTERS = 200
# The bot's next messages wait meanwhile.
PATIENCE_SECONDS = 3

LONG_POLL_SECONDS = 25
# Of two readers the later one wins, so only a poll that lasts a while shows that the other is gone.
POLL_AFTER_CONFLICT_SECONDS = 3
BACKLOG_SECONDS = 600


async def take_press(bot: "Bot", feed: Feed, press: dict[str, Any]) -> None:
    token, user = press.get("data", ""), press["from"]
    is_refused, mark = True, None
    try:
        if not await _may_answer(bot, await feed.asked(token), press):
            raise ForbiddenError("This question is for someone else.")
        # By id, because someone who changed their username could count twice towards a quorum.
        outcome = await feed.answer(token, str(user["id"]))
        is_refused, told = False, f"You answered: {outcome}."
        if (await feed.asked(token)).is_open:
            told += " Others are still to answer."
        else:
            mark = f"{user['first_name']} answered: {outcome}."
    except NotFoundError:
        told = "This button belongs to no decision here."
    except DagwrightError as error:
        told = error.message
        if error.code == "invalid_fields":
            told = f"Fill in the form to answer. {told}"
        if isinstance(error, ConflictError) and error.code != "already_answered":
            mark = told

    told = told if len(told) <= MOST_TOLD_CHARACTERS else f"{told[: MOST_TOLD_CHARACTERS - 1]}…"
    acknowledgement = {"callback_query_id": press["id"], "text": told, "show_alert": is_refused}
    await _try(bot, "answerCallbackQuery", acknowledgement)
    if mark:
        await _take_buttons_away(bot, press["message"], mark)


async def _may_answer(bot: "Bot", asked: Asked, press: dict[str, Any]) -> bool:
    user, chat = press["from"], press.get("message", {}).get("chat")
    if chat is None or not await _is_recipient(bot, chat, asked.recipient):
        return False
    if chat["type"] == "private":
        return bool(user["id"] == chat["id"])
    if named := telegram_names(asked.names):
        return not named.isdisjoint(_names(user))
    try:
        fields = {"chat_id": chat["id"], "user_id": user["id"]}
        member = await bot.call("getChatMember", fields, patience_seconds=PATIENCE_SECONDS)
    except StepError:
        # Telegram need tell only an administrator. Outsiders see the buttons only if the chat is public.
        return "username" not in chat
    return member["status"] in ("creator", "administrator", "member") or bool(member.get("is_member"))


async def _is_recipient(bot: "Bot", chat: dict[str, Any], recipient: str) -> bool:
    if recipient.lower() in _names(chat):
        return True
    if chat["type"] == "supergroup" and recipient.startswith("-"):
        # Telegram tells a group's new id by refusing to send to the old one.
        try:
            await bot.call("sendChatAction", {"chat_id": recipient, "action": "typing"})
        except StepError as error:
            return bool(error.details.get(MOVED_TO) == chat["id"])
    return False


def _names(user_or_chat: dict[str, Any]) -> set[str]:
    username = user_or_chat.get("username")
    return {str(user_or_chat["id"]), *([f"@{username.lower()}"] if username else [])}


async def _take_buttons_away(bot: "Bot", message: dict[str, Any], mark: str) -> None:
    if "text" in message and "reply_markup" not in message:
        return
    which = {"chat_id": message["chat"]["id"], "message_id": message["message_id"]}
    text = f"{message.get('text')}\n\n{mark}"
    # An edit that names no buttons removes them.
    if "text" in message and units(text) <= MOST_UNITS:
        await _try(
            bot, "editMessageText", which | {"text": text, "link_preview_options": {"is_disabled": True}}
        )
    else:
        await _try(bot, "editMessageReplyMarkup", which)


async def _try(bot: "Bot", method: str, fields: dict[str, Json]) -> None:
    """The answer stands even if this fails, as it does for a press made while the server was down."""
    try:
        await bot.call(method, fields, patience_seconds=PATIENCE_SECONDS)
    except StepError as error:
        logger.info("%s failed: %s", method, error.message)


class TelegramTrigger(TriggerKind):
    """Start a run for each message that a Telegram bot receives."""

    name = "telegram"
    shares_connection = True

    class Config(TriggerConfig):
        connection: ConnectionName = Field(description="A connection of kind `telegram`.")

    def __init__(self) -> None:
        self._bots = Bots()
        self._wait_seconds = 0
        self._to_confirm: dict[str, int] = {}

    @classmethod
    def identity(cls, config: Config) -> str:
        return config.connection

    async def poll(self, feed: Feed) -> float:
        connection = feed.connection
        if not isinstance(connection.config, TelegramConnection.Config):
            said = f'"{connection.name}" is a connection of kind {connection.config.kind}, not telegram.'
            raise StepError("wrong_connection", said)
        bot = await self._bots.open(connection)
        updates = await self._get_updates(bot)
        cursor = _cursor(feed, bot)
        ready: list[Arrival] = []
        for update in updates:
            if not (message := update.get("message")) or not has_content(message):
                continue
            if reason := _skip_reason(message, cursor["since"]):
                ready.append(Arrival(None, None, summary=summary_of(message), skip_reason=reason))
                continue
            if attached(message):
                # What came before a file need not wait for its download.
                await feed.deliver(ready, cursor)
                ready = []
            ready.append(await read_arrival(bot, connection.files, update))
        await feed.deliver(ready, cursor)
        for update in updates:
            if press := update.get("callback_query"):
                await take_press(bot, feed, press)
        if updates:
            self._to_confirm = {bot.id: updates[-1]["update_id"] + 1}
        return 0

    async def close(self) -> None:
        await self._bots.close()

    async def _get_updates(self, bot: "Bot") -> list[dict[str, Any]]:
        # The first poll, and the first after an error, return at once, so that the trigger's state is known.
        wait_seconds, self._wait_seconds = self._wait_seconds, 0
        fields: dict[str, Json] = {"timeout": wait_seconds, "allowed_updates": ["message", "callback_query"]}
        # An offset is sent once and never stored: ids begin anew after an idle week, and an old offset
        # would then confirm updates unseen. Without one, Telegram repeats what the intake knows already.
        if (offset := self._to_confirm.pop(bot.id, None)) is not None:
            fields["offset"] = offset
        try:
            updates: list[dict[str, Any]] = await bot.call("getUpdates", fields)
        except StepError as error:
            if error.code == "polled_elsewhere":
                self._wait_seconds = POLL_AFTER_CONFLICT_SECONDS
            raise
        self._wait_seconds = LONG_POLL_SECONDS
        return updates


def _skip_reason(message: dict[str, Any], since: float) -> str | None:
    if message.get("is_automatic_forward"):
        return "It is a channel's post, which Telegram copied into the discussion group."
    if message["date"] < since - BACKLOG_SECONDS:
        return "It was sent over 10 minutes before the bot's first trigger was published."
    return None


def _cursor(feed: Feed, bot: "Bot") -> dict[str, Json]:
    """Note since when this bot has been listened to. What it was told long before was meant for another."""
    stored = feed.cursor or {"bot": bot.id, "since": feed.since}
    # A time in the future is from a clock that was ahead, and would make new messages count as old.
    since = min(stored["since"], feed.now()) if stored["bot"] == bot.id else feed.now()
    return {"bot": bot.id, "since": since}
