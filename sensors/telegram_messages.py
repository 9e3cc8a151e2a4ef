"""Turns a Telegram message into a run's input.

Reads a Telegram `rich_message`, which has a tree of blocks in place of a text.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from agent_nodes.errors import StepError
from agent_nodes.files import Files
from agent_nodes.trigger_contract import Arrival
from agent_nodes.values import Json

if TYPE_CHECKING:
    from resources.channels.telegram import Bot

Block = dict[str, Any]

# For each kind of file, the name and type that it has when Telegram gives none.
FILE_KINDS = {
    "document": ("document", "application/octet-stream"),
    "photo": ("photo.jpg", "image/jpeg"),
    "voice": ("voice.ogg", "audio/ogg"),
    "audio": ("audio", "audio/mpeg"),
    "video": ("video.mp4", "video/mp4"),
    "video_note": ("video.mp4", "video/mp4"),
    "voice_note": ("voice.ogg", "audio/ogg"),
    "animation": ("animation.mp4", "video/mp4"),
}
CONTENT = frozenset(
    {
        "text",
        "rich_message",
        "caption",
        "sticker",
        "location",
        "contact",
        "poll",
        "dice",
        "story",
        *FILE_KINDS,
    }
    | {"live_photo", "paid_media", "checklist", "web_app_data"}
)


def rich_text(blocks: list[Block]) -> str:
    """Return the words without their styles, a line or more for each block."""
    return "\n".join(filter(None, map(_block_text, blocks)))


def all_blocks(blocks: list[Block]) -> Iterator[Block]:
    """Yield the blocks and those inside them, in reading order."""
    for block in blocks:
        yield block
        yield from all_blocks(block.get("blocks") or block.get("items") or [])


def _block_text(block: Block) -> str:
    """Goes by fields and not by `type`, so that a type that Telegram adds later keeps its text."""
    lines = [
        _inline(block.get("summary")),
        _inline(block.get("text")),
        block.get("expression"),
        rich_text(block.get("blocks", [])),
        *map(_list_item, block.get("items", [])),
        *(" | ".join(_inline(cell.get("text")) for cell in row) for row in block.get("cells", [])),
        _inline(block.get("caption")),
        _inline(block.get("credit")),
    ]
    return "\n".join(filter(None, lines))


def _list_item(item: Block) -> str:
    checkbox = ("[x]" if item.get("is_checked") else "[ ]") if item.get("has_checkbox") else None
    return " ".join(filter(None, (item["label"], checkbox, rich_text(item["blocks"]))))


def _inline(text: str | list[Any] | dict[str, Any] | None) -> str:
    if isinstance(text, list):
        return "".join(map(_inline, text))
    if isinstance(text, dict):
        words = _inline(text.get("text") or text.get("alternative_text") or text.get("expression"))
        # A caption has the shape of styled text, with perhaps a credit.
        return "\n".join(filter(None, (words, _inline(text.get("credit")))))
    return text or ""


def has_content(message: dict[str, Any]) -> bool:
    """Tell what someone sent from a service message, such as that a member has joined."""
    return not CONTENT.isdisjoint(message)


def summary_of(message: dict[str, Any]) -> str:
    """Leave the text out: the message may be meant for another of the bot's workflows."""
    return f"Message {message['message_id']} in chat {message['chat']['id']}"


def attached(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Return Telegram's description of each file. Only a rich message can have more than one."""
    return list(filter(None, map(_file_in, [message, *all_blocks(_blocks(message))])))


def _blocks(message: dict[str, Any]) -> list[dict[str, Any]]:
    return list(message.get("rich_message", {}).get("blocks", []))


def _file_in(holder: dict[str, Any]) -> dict[str, Any] | None:
    for kind, (name, content_type) in FILE_KINDS.items():
        if found := holder.get(kind):
            if kind == "photo":
                found = max(found, key=lambda size: size["width"] * size["height"])
            return {"file_name": name, "mime_type": content_type, **found}
    return None


async def read_arrival(bot: "Bot", files: Files, update: dict[str, Any]) -> Arrival:
    message = update["message"]
    chat_id, message_id = message["chat"]["id"], message["message_id"]
    input: dict[str, Json] = {
        "chat_id": chat_id,
        "from": message.get("from"),
        "text": message.get("text") or message.get("caption") or rich_text(_blocks(message)),
        "attachments": [],
        "update": update,
    }
    for file in attached(message):
        try:
            stored = await files.put(
                await _download(bot, file["file_id"]), file["file_name"], file["mime_type"]
            )
            input["attachments"].append(stored.model_dump())
        except StepError as error:
            # The run starts all the same, so that it can tell the sender.
            input["attachment_error"] = {
                "name": file["file_name"],
                "code": error.code,
                "message": error.message,
            }
    # Outside forums a reply has a thread id too, to which Telegram refuses to send.
    topic_id = message.get("message_thread_id") if message.get("is_topic_message") else None
    reply = {"chat_id": chat_id, "message_id": message_id, "topic_id": topic_id}
    if direct := message.get("direct_messages_topic"):
        reply["direct_topic_id"] = direct["topic_id"]
    return Arrival(
        # Not the update's id, which may come again after an idle week.
        id=f"{bot.id}:{chat_id}:{message_id}:{message['date']}",
        input=input,
        reply=reply,
        summary=summary_of(message),
    )


async def _download(bot: "Bot", file_id: str) -> bytes:
    try:
        return await bot.download(file_id)
    except StepError as error:
        if not error.retryable:
            raise
    return await bot.download(file_id)
