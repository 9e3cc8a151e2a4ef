"""A received mail as a run's input, and what a reply to it needs."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import Message

from imap_tools import MailAttachment, MailMessage
from imap_tools.consts import DEFAULT_EMAIL_DATE

from agent_nodes.values import Json
from resources.channels.mail.plain_text import plain_text

MAILER = "Dagwright"
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
NOT_IN_A_NAME = re.compile(r"[/\\:\x00-\x1f]")
MOST_REFERENCES = 20


@dataclass(frozen=True)
class Attachment:
    data: bytes
    name: str
    content_type: str


@dataclass(frozen=True)
class Mail:
    fields: dict[str, Json]
    """The run's input, but for the attachments."""
    attachments: list[Attachment]
    reply: dict[str, Json]
    written_at: float | None
    is_automatic: bool
    is_from_dagwright: bool


def read_mail(content: bytes) -> Mail:
    mail = MailMessage.from_bytes(content)
    html, date = _with_newlines(mail.html), _date(mail)
    text = _with_newlines(mail.text)
    own_id = _ids(mail, "Message-ID")[:1]
    fields = {
        "from": mail.from_,
        "to": list(filter(None, mail.to)),
        "cc": list(filter(None, mail.cc)),
        "subject": re.sub(r"\r?\n(?=[ \t])", "", mail.subject),
        "date": date and date.isoformat(),
        "text": text if text.strip() or not html else plain_text(html),
        "html": html,
        "message_id": own_id[0] if own_id else None,
    }
    thread = (_ids(mail, "References") or _ids(mail, "In-Reply-To")[:1]) + own_id
    reply = {
        "from": mail.from_,
        "to": list(filter(None, mail.reply_to)) or [mail.from_],
        "subject": fields["subject"],
        "message_id": fields["message_id"],
        # Mail programs find a thread by its first id and its last ones.
        "references": thread[:1] + thread[1:][1 - MOST_REFERENCES :],
    }
    files = (MailAttachment(part) for part in mail.obj.walk() if _is_attachment(part))
    return Mail(
        fields=fields,
        attachments=[Attachment(file.payload, _name(file.filename), file.content_type) for file in files],
        reply=reply,
        written_at=date.timestamp() if date else None,
        is_automatic=_is_automatic_reply(mail),
        is_from_dagwright=_header(mail, "X-Mailer") == MAILER,
    )


def _is_automatic_reply(mail: MailMessage) -> bool:
    """Not all that a program writes is one: invoices and alerts say "auto-generated" too (RFC 3834)."""
    submitted = _header(mail, "Auto-Submitted").lower()
    return (
        submitted.startswith("auto-replied")
        or (submitted.startswith("auto-") and "In-Reply-To" in mail.obj)
        or any(name in mail.obj for name in ("X-Autoreply", "X-Autorespond"))
        or _header(mail, "Precedence").lower() == "auto_reply"
        or _header(mail, "Return-Path") == "<>"
        or mail.obj.get_content_type() == "multipart/report"
    )


def _is_attachment(part: Message) -> bool:
    """imap-tools' own list misses a PDF without a name, and takes a body with a Content-ID for a file."""
    if part.get_content_maintype() == "multipart":
        return False
    is_body = part.get_content_maintype() in ("text", "message") and part.get_content_subtype() != "rfc822"
    return bool(part.get_filename()) or not is_body


def _name(given: str) -> str:
    """Dagwright never uses a name as a path, but a workflow's tool might."""
    return NOT_IN_A_NAME.sub("_", given).lstrip(". ")


def _date(mail: MailMessage) -> datetime | None:
    date = mail.date
    return None if date == DEFAULT_EMAIL_DATE else date.replace(tzinfo=date.tzinfo or UTC)


def _header(mail: MailMessage, name: str) -> str:
    return str(mail.obj.get(name, "")).strip()


def _ids(mail: MailMessage, name: str) -> list[str]:
    return MESSAGE_ID.findall(_header(mail, name))


def _with_newlines(text: str) -> str:
    return text.replace("\r\n", "\n")
