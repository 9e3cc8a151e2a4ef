"""Parses a received mail into a run's input, or into text for a model.

`read_mail` gives a trigger the headers, the text, the attachments and what a reply needs. It also recognises
automatic replies and bounces, which must not start a run: two programs that answer each other never stop.
`mail_as_text` renders a mail that is attached to a prompt.

Real mail often breaks the standards, with raw 8-bit headers, wrong charsets and odd dates. So this uses
Python's lenient `compat32` parser, and does its own decoding.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email import message_from_bytes
from email.header import decode_header
from email.message import Message
from email.policy import Compat32
from typing import cast

from imap_tools import MailAttachment
from imap_tools.consts import DEFAULT_EMAIL_DATE
from imap_tools.utils import parse_email_addresses, parse_email_date, replace_html_ct_charset
from inscriptis import get_text
from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_properties import Display
from inscriptis.model.config import ParserConfig
from inscriptis.model.html_element import HtmlElement
from inscriptis.model.tag import CustomHtmlTagHandlerMapping

from agent_nodes.expressions.expression import BadValue
from agent_nodes.expressions.templating.dates import read_date
from agent_nodes.files import content_type_for, is_text
from agent_nodes.text_encodings import decode_text
from agent_nodes.values import Json

HIDDEN_STYLE = re.compile(r"display\s*:\s*none", re.IGNORECASE)
TABLE_TAGS = {
    "table": HtmlElement(display=Display.block),
    "tr": HtmlElement(display=Display.block),
    "td": HtmlElement(suffix=" "),
    "th": HtmlElement(suffix=" "),
}

PLAIN, HTML = "text/plain", "text/html"
ATTACHED_MAIL = ("message/rfc822", "message/global")
OTHER_RENDERINGS = frozenset(
    {"text/enriched", "text/x-amp-html", "text/watch-html"}
    | {"message/delivery-status", "message/disposition-notification", "text/rfc822-headers"}
)
"""Parts that repeat the body in another format, or give a bounce's details. They are not attachments."""
ENCODED_WORDS = re.compile(r"(?:=\?[^?\s]+\?[bq]\?[^?]*\?=(?:\s+(?==\?))?)+", re.IGNORECASE)
REDUNDANT_ESCAPE = re.compile(rb"\x1b\([BJ](?=\x1b)")
"""An ISO-2022-JP word ends with an escape back to ASCII. Two escapes in a row would decode as U+FFFD."""
UNSAFE_IN_FILE_NAME = re.compile(r"[/\\:\x00-\x1f]")

MAILER = "Dagwright"
OWN_ID_PREFIX, OWN_REPLY_ID_PREFIX = "<dagwright.", "<dagwright.re."
"""The prefixes of our own Message-IDs. An automatic answer quotes the id, which is how a loop is detected."""
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
MAX_REFERENCES = 20

GATEWAY_TAGS = re.compile(r"^(?:\[[^\]]*\]:?\s*)+")
"""What a gateway puts before the subject of mail from outside, such as "[EXTERNAL]"."""
# Exchange gives an out-of-office reply and a forward by rule the same headers. Only the subject differs.
FORWARD_SUBJECT = re.compile(r"(fwd?|wg|tr|rv|enc|i|doorst|vb|vs|vl|pd|转发|轉寄)\s?[:：]", re.IGNORECASE)
OUT_OF_OFFICE_SUBJECT = re.compile(
    r"(automatic reply|auto-?reply|out of office( autoreply)?|automatische antwort|automatisch antwoord"
    r"|réponse automatique|respuesta automática|resposta automática|risposta automatica|autosvar"
    r"|automatisk svar|автоматический ответ|自动答复|自動応答)\s?[:：]",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Attachment:
    data: bytes
    name: str
    content_type: str
    charset: str | None


@dataclass(frozen=True)
class Mail:
    fields: dict[str, Json]
    """The run's input, without the attachments."""
    attachments: list[Attachment]
    reply: dict[str, Json]
    """What is needed to answer in the same thread."""
    written_at: float | None
    automatic: str | None
    """For an automatic reply or a bounce, a sentence that says why it counts as one."""
    is_from_dagwright: bool


def read_mail(content: bytes) -> Mail:
    mail = _parse(content)
    date, own_id = _date(mail), _message_ids(mail, "Message-ID")[:1]
    fields: dict[str, Json] = {
        "from": next(iter(_addresses(mail, "From")), ""),
        "to": _addresses(mail, "To"),
        "cc": _addresses(mail, "Cc"),
        "reply_to": _addresses(mail, "Reply-To"),
        "subject": _header(mail, "Subject"),
        "date": date and date.isoformat(),
        "text": _sender_text(mail),
        "html": _sender_html(mail),
        "message_id": own_id[0] if own_id else None,
    }
    thread = (_message_ids(mail, "References") or _message_ids(mail, "In-Reply-To")[:1]) + own_id
    reply = {
        "from": fields["from"],
        "to": fields["reply_to"] or [fields["from"]],
        "subject": fields["subject"],
        "message_id": fields["message_id"],
        # Mail programs find a thread by its first id and its last ones.
        "references": thread[:1] + thread[1:][1 - MAX_REFERENCES :],
    }
    is_from_dagwright = _lowercase_header(mail, "X-Mailer") == MAILER.lower()
    return Mail(
        fields=fields,
        attachments=list(_attachments(mail)),
        reply=reply,
        written_at=date.timestamp() if date else None,
        automatic="Dagwright sent it." if is_from_dagwright else _automatic_reason(mail),
        is_from_dagwright=is_from_dagwright,
    )


def mail_as_text(content: bytes) -> str:
    """Render a mail for a model, which cannot read MIME encodings. Binary attachments are only named."""
    mail = _parse(content)
    headers = "\n".join(f"{name}: {_decode_words(value)}" for name, value in mail.items())
    sections = [headers, _sender_text(mail).strip()]
    for part in filter(_is_file, _leaves(mail)):
        file = _attachment(part)
        kind = content_type_for(file.data, file.name, file.content_type)
        if kind in ATTACHED_MAIL:
            shown = f":\n{mail_as_text(file.data)}"
        else:
            shown = f":\n{_body(part)}" if is_text(kind) else " is not shown here."
        sections.append(f'Its attachment "{file.name}" ({kind}){shown}')
    return "\n\n".join(sections)


def plain_text(html: str) -> str:
    """Convert HTML to text, leaving out hidden elements.

    Margins and table columns are not laid out. Padding them with spaces can make a small mail fill the
    memory.
    """
    no_table_layout = CustomHtmlTagHandlerMapping(
        dict.fromkeys(TABLE_TAGS, _ignore), dict.fromkeys(TABLE_TAGS, _ignore)
    )
    config = ParserConfig(
        css=CSS_PROFILES["strict"] | TABLE_TAGS, custom_html_tag_handler_mapping=no_table_layout
    )
    config.attribute_handler.attribute_mapping = {"style": _hide}
    return "\n".join(line.rstrip() for line in get_text(html, config).strip().splitlines())


def _hide(style: str, element: HtmlElement) -> None:
    if HIDDEN_STYLE.search(style):
        element.display = Display.none


def _ignore(*_: object) -> None:
    pass


def _automatic_reason(mail: Message) -> str | None:
    """Say why the mail is an automatic reply or a bounce, or return None if it is neither.

    `Auto-Submitted: auto-generated` is not enough, because invoices, issue trackers and forwards set it too.
    """
    subject, submitted = (
        GATEWAY_TAGS.sub("", _header(mail, "Subject")),
        _lowercase_header(mail, "Auto-Submitted"),
    )
    is_generated, parent = submitted.startswith("auto-"), _lowercase_header(mail, "In-Reply-To")
    is_by_rule = "X-MS-Exchange-Inbox-Rules-Loop" in mail or (
        _lowercase_header(mail, "X-MS-Exchange-Generated-Message-Source") == "mailbox rules agent"
    )
    is_forward = is_by_rule and ("Resent-From" in mail or bool(FORWARD_SUBJECT.match(subject)))
    # Issue trackers set this header too, so it proves nothing by itself.
    suppressed = _lowercase_header(mail, "X-Auto-Response-Suppress")
    wants_no_reply = suppressed not in ("", "none")
    if (
        submitted.startswith("auto-replied")
        or any(name in mail for name in ("X-Autoreply", "X-Autorespond"))
        or _lowercase_header(mail, "Precedence") == "auto_reply"
        # Exchange's own replies say "All". Mail that passed through a distribution group has a list.
        or (is_by_rule and suppressed == "all" and not is_forward)
        or ((is_generated or wants_no_reply) and OUT_OF_OFFICE_SUBJECT.match(subject))
    ) and mail.get_content_type() != "multipart/report":
        return "It is an automatic reply, such as an out-of-office notice."
    if mail.get_content_type() == "multipart/report" or (
        _lowercase_header(mail, "Return-Path") == "<>" and not is_forward
    ):
        return "It is a bounce or a receipt."
    if is_generated and parent.startswith(OWN_ID_PREFIX if is_by_rule else OWN_REPLY_ID_PREFIX):
        return "A program sent it in answer to Dagwright's own mail, so a reply could start a loop."
    return None


def _addresses(mail: Message, name: str) -> list[str]:
    found = (address for value in mail.get_all(name, []) for address in parse_email_addresses(value))
    return [address.email for address in found if address.email]


def _date(mail: Message) -> datetime | None:
    date = parse_email_date(written := mail.get("Date", ""))
    if date.tzinfo is None:
        # Scripts write +02:00 or GMT+0200, which the RFC 5322 parser reads as having no offset.
        with suppress(BadValue, OverflowError):
            read = read_date(written, now=DEFAULT_EMAIL_DATE)
            date = read if isinstance(read, datetime) and read.year > DEFAULT_EMAIL_DATE.year else date
    return None if date == DEFAULT_EMAIL_DATE else date.replace(tzinfo=date.tzinfo or UTC)


def _lowercase_header(mail: Message, name: str) -> str:
    return mail.get(name, "").strip().lower()


def _message_ids(mail: Message, name: str) -> list[str]:
    return MESSAGE_ID.findall(mail.get(name, ""))


class _TextHeaders(Compat32):
    """Decodes a header with raw 8-bit bytes, for which Python would return an opaque object."""

    def header_fetch_parse(self, name: str, value: str) -> str:
        return value if value.isascii() else decode_text(value.encode(errors="surrogateescape"))


def _parse(content: bytes) -> Message:
    return message_from_bytes(content, policy=_TextHeaders())


def _header(mail: Message, name: str) -> str:
    return _decode_words(mail.get(name, "").lstrip())


def _sender_text(part: Message) -> str:
    """Return what the sender wrote, without the text of any attached mail. HTML is made into text."""
    if _is_file(part):
        return ""
    if not _is_container(part):
        kind = part.get_content_type()
        return _body(part) if kind == PLAIN else plain_text(_body(part)) if kind == HTML else ""
    if part.get_content_subtype() in ("alternative", "related"):
        plain_first = sorted(_children(part), key=lambda child: not _bodies(child, PLAIN))
        return next((text for text in map(_sender_text, plain_first) if text.strip()), "")
    *texts, last = list(filter(None, map(_sender_text, _children(part)))) or [""]
    return "".join(text if text.endswith("\n") else f"{text}\n" for text in texts) + last


def _sender_html(mail: Message) -> str:
    return "".join(replace_html_ct_charset(_body(part), "utf-8") for part in _bodies(mail, HTML))


def _attachments(mail: Message) -> Iterator[Attachment]:
    """Yield each file. An attached mail is followed by its own files, so a forwarded invoice is found too."""
    for part in filter(_is_file, _leaves(mail)):
        yield (file := _attachment(part))
        if content_type_for(file.data, file.name, file.content_type) not in ATTACHED_MAIL:
            continue
        # Python parses an attached mail along with the outer one, but only if it is not encoded.
        if part.get("Content-Transfer-Encoding", "").strip().lower() == "base64":
            yield from _attachments(_parse(file.data))
        elif part.is_multipart():
            yield from _attachments(_children(part)[0])


def _is_container(part: Message) -> bool:
    return part.get_content_maintype() == "multipart" and part.is_multipart()


def _children(part: Message) -> list[Message]:
    return cast(list[Message], part.get_payload())


def _leaves(part: Message) -> Iterator[Message]:
    """Yield the parts that have content. Unlike `Message.walk`, this does not enter an attached mail."""
    if _is_container(part):
        for child in _children(part):
            yield from _leaves(child)
    else:
        yield part


def _is_file(part: Message) -> bool:
    if _is_container(part):
        return False
    is_body = part.get_content_type() in {PLAIN, HTML, *OTHER_RENDERINGS}
    return not is_body or bool(_file_name(part)) or part.get_content_disposition() == "attachment"


def _bodies(mail: Message, content_type: str) -> list[Message]:
    return [part for part in _leaves(mail) if part.get_content_type() == content_type and not _is_file(part)]


def _body(part: Message) -> str:
    return _decode(MailAttachment(part).payload, part.get_content_charset()).replace("\r\n", "\n")


def _attachment(part: Message) -> Attachment:
    # Dagwright never uses a name as a path, but a workflow's tool might.
    name = UNSAFE_IN_FILE_NAME.sub("_", _file_name(part)).lstrip(". ")
    return Attachment(MailAttachment(part).payload, name, part.get_content_type(), part.get_content_charset())


def _file_name(part: Message) -> str:
    name = part.get_param("filename", header="content-disposition") or part.get_param("name") or ""
    if isinstance(name, tuple):
        # RFC 2231: Python gives the charset, the language, and the bytes as Latin-1.
        return _decode_words(_decode(name[2].encode("raw-unicode-escape"), name[0])).strip()
    return _decode_words(name).strip()


def _decode_words(value: str) -> str:
    """Unfold a header and decode its RFC 2047 words. A character may be split between adjacent words."""

    def decode(words: re.Match[str]) -> str:
        joined = decode_header(words[0])
        return "".join(_decode(REDUNDANT_ESCAPE.sub(b"", data), charset) for data, charset in joined)

    return ENCODED_WORDS.sub(decode, re.sub(r"\r?\n(?=[ \t])", "", value))


def _decode(data: bytes, charset: str | None) -> str:
    # A header's charset may name a language too, as in utf-8*de.
    return decode_text(data, charset and f"{PLAIN}; charset={charset.partition('*')[0]}")
