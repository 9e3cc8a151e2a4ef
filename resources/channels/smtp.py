"""Writes an outgoing message as a mail, and submits it to an SMTP server.

A mail cannot be recalled, so each failure says whether it may have been delivered. Until the server asks for
the content, nothing has been sent and another attempt is safe. If the connection is lost after that, the
error is `delivery_unknown`.

smtplib blocks, so each stage of the session runs on a thread, under a time limit of its own.
"""

import asyncio
import base64
import re
import smtplib
import socket
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage
from html import escape
from typing import TypeVar
from uuid import uuid4

from markdown_it import MarkdownIt

from agent_nodes.connection_contract import Outgoing
from agent_nodes.errors import StepError
from agent_nodes.values import Json
from resources.channels.mail_account import Access, one_line, parse_addresses, with_ascii_domain
from resources.channels.mail_parser import MAILER, OWN_ID_PREFIX, OWN_REPLY_ID_PREFIX, plain_text
from resources.concurrency import off_loop

T = TypeVar("T")

MAX_COMMAND_BYTES = 510
# `timeout_seconds` limits silence, so it never stops a server that trickles bytes. A whole stage is therefore
# limited too, to these multiples of it.
COMMANDS_TIMEOUT_FACTOR = 4
# RFC 5321 gives a server 10 minutes to confirm a mail, which it may scan first: 20 times our default.
CONFIRMATION_TIMEOUT_FACTOR = 20

# Refolding would encode a long message id, which mail programs then no longer find in their threads.
POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
# MIME forbids base64 for message/* and multipart/*, so such files go as plain bytes.
CONTENT_TYPE = re.compile(r"(?!message/|multipart/)([a-z]+)/([\w.+-]+)", re.ASCII)
CHARSET = re.compile(r';\s*charset="?([\w.:-]+)', re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Envelope:
    """A mail that is ready to submit: the addresses for MAIL FROM and RCPT TO, and the bytes for DATA."""

    sender: str
    recipients: list[str]
    content: bytes


def write_mail(sender: Address, message: Outgoing, files: list[bytes]) -> tuple[Envelope, Json]:
    """Return the mail, and the id, recipients and subject that are the result of sending it.

    `files` has the bytes of the message's attachments, in order.
    """
    origin = message.reply or {}
    to, cc = parse_addresses(message.to or origin["to"]), parse_addresses(message.cc)
    correspondents = {address.lower() for address in [origin["from"], *origin["to"]]} if origin else set()
    is_reply = not message.to or any(address.lower() in correspondents for address in _addr_specs(to))
    sender, to, cc = with_ascii_domain(sender), [*map(with_ascii_domain, to)], [*map(with_ascii_domain, cc)]
    recipients = list(dict.fromkeys(_addr_specs(to + cc)))
    domain = sender.domain.encode("idna").decode()
    message_id = f"{OWN_REPLY_ID_PREFIX if is_reply else OWN_ID_PREFIX}{message.id or uuid4().hex}@{domain}>"

    needs_utf8 = not all(address.isascii() for address in (sender.addr_spec, *recipients))
    mail = EmailMessage(POLICY.clone(utf8=needs_utf8))
    mail["From"], mail["To"] = sender, to
    if cc:
        mail["Cc"] = cc
    mail["Subject"] = subject = _subject(message, is_reply)
    mail["Date"] = datetime.now(UTC)
    mail.set_raw("Message-ID", message_id)
    if is_reply and origin["message_id"]:
        mail.set_raw("In-Reply-To", origin["message_id"])
    if is_reply and origin["references"]:
        mail.set_raw("References", "\n ".join(origin["references"]))
    mail["Auto-Submitted"] = "auto-replied" if is_reply else "auto-generated"
    # Exchange ignores Auto-Submitted, and reads this header instead.
    mail["X-Auto-Response-Suppress"] = "OOF, AutoReply"
    mail["X-Mailer"] = MAILER
    _add_body(mail, message)
    for file, data in zip(message.attachments, files, strict=True):
        known = CONTENT_TYPE.match(file.content_type.lower())
        maintype, subtype = known.groups() if known else ("application", "octet-stream")
        charset = CHARSET.search(file.content_type_header)
        name, params = one_line(file.name) or "attachment", {"charset": charset[1]} if charset else {}
        mail.add_attachment(data, maintype, subtype, filename=name, params=params)

    sent = {"message_id": message_id, "to": _addr_specs(to), "cc": _addr_specs(cc), "subject": subject}
    return Envelope(sender.addr_spec, recipients, mail.as_bytes()), sent


def _subject(message: Outgoing, is_reply: bool) -> str:
    if message.subject is not None or not message.reply:
        return one_line(message.subject or "")
    first = one_line(message.reply["subject"])
    return f"Re: {first}" if is_reply and not first.lower().startswith("re:") else first


def _add_body(mail: EmailMessage, message: Outgoing) -> None:
    text, html = message.text, None
    if message.format == "markdown":
        # This preset has tables, and escapes HTML, which a model or a correspondent may have written.
        html = MarkdownIt("js-default").render(text)
    elif message.format == "html":
        text, html = plain_text(text), text
    if message.link:
        text += f"\n\nAnswer here. The link is yours alone, so do not pass it on:\n{message.link}"
        html = html and f'{html}<p><a href="{escape(message.link)}">Answer here</a></p>'
    mail.set_content(text)
    if html:
        mail.add_alternative(html, subtype="html")


def _addr_specs(addresses: list[Address]) -> list[str]:
    return [address.addr_spec for address in addresses]


class _Client(smtplib.SMTP):
    """An SMTP client that keeps to the reach, and records whether the server may have the mail.

    It connects in `open` and not in its constructor, so that it can be hung up while it waits for the
    greeting.
    """

    def __init__(self, access: Access, sender: str) -> None:
        # Left to find its own name, smtplib asks DNS, with no timeout.
        super().__init__(local_hostname=sender.rpartition("@")[2].encode("idna").decode())
        self._access = access
        self._host = access.host
        self.may_have_the_mail = False
        """True once the server has asked for the content. Until then, nothing can have been delivered."""

    def open(self) -> None:
        code, text = self.connect(self._access.host, self._access.port)
        if code != 220:
            raise smtplib.SMTPConnectError(code, text)
        _sign_in(self._access, self)

    def getreply(self) -> tuple[int, bytes]:
        code, text = super().getreply()
        self.may_have_the_mail |= code == 354
        return code, text

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        tls = self._access.tls() if self._access.security == "tls" else None
        plain = self._access.connect()
        return tls.wrap_socket(plain, server_hostname=host) if tls else plain


async def submit(access: Access, envelope: Envelope) -> None:
    """Send to all the recipients or to none, so that nobody gets the mail twice after a retry."""
    async with signed_in(access, envelope.sender) as smtp:
        await _run_stage(access, COMMANDS_TIMEOUT_FACTOR, lambda: _send_envelope(access, smtp, envelope))
        try:
            code, text = await _run_stage(
                access, CONFIRMATION_TIMEOUT_FACTOR, lambda: _send_content(access, smtp, envelope.content)
            )
        except smtplib.SMTPDataError as error:
            raise _refusal(access, "the mail", error.smtp_code, error.smtp_error) from None
        except OSError as error:
            # Hang up first, or the thread could still be asked for the content after the check.
            _hang_up(smtp)
            if smtp.may_have_the_mail:
                raise _unconfirmed(access, str(error)) from None
            raise
        if code // 100 not in (2, 4, 5):
            raise _unconfirmed(access, "its answer was not SMTP")
        _require_success(access, "the mail", code, text)


@asynccontextmanager
async def signed_in(access: Access, sender: str) -> AsyncIterator[_Client]:
    """Yield a client that is connected and signed in, and turn smtplib's errors into `StepError`."""
    smtp = _Client(access, sender)
    try:
        await _run_stage(access, COMMANDS_TIMEOUT_FACTOR, smtp.open)
        yield smtp
        # The mail has been accepted by now, so saying goodbye must not delay or fail the step.
        with suppress(OSError):
            smtp.putcmd("QUIT")
    except smtplib.SMTPAuthenticationError as error:
        text = _describe_reply(error.smtp_code, error.smtp_error)
        raise access.refused_sign_in(text, busy=error.smtp_code // 100 == 4) from None
    except smtplib.SMTPResponseException as error:
        raise _refusal(access, "the connection", error.smtp_code, error.smtp_error) from None
    except smtplib.SMTPNotSupportedError as error:
        raise StepError("mail_refused", f"The {access.server} cannot be used: {error}") from None
    except OSError as error:
        raise access.unreachable(error) from None
    finally:
        _hang_up(smtp)


async def _run_stage(access: Access, factor: int, stage: Callable[[], T]) -> T:
    seconds = factor * access.timeout_seconds
    try:
        async with asyncio.timeout(seconds) as limit:
            return await off_loop(stage)
    except TimeoutError:
        if not limit.expired():
            raise
        raise TimeoutError(f'it took over {seconds:g} s, which is {factor} times "timeout_seconds"') from None


def _sign_in(access: Access, smtp: smtplib.SMTP) -> None:
    if access.security == "starttls":
        smtp.starttls(context=access.tls())
    smtp.ehlo_or_helo_if_needed()
    if not smtp.has_extn("auth"):
        return
    if access.token:
        _authenticate(smtp, "XOAUTH2", f"user={access.username}\1auth=Bearer {access.token}\1\1")
    elif access.password:
        _password_login(access, smtp, access.password)


def _password_login(access: Access, smtp: smtplib.SMTP, password: str) -> None:
    offered = smtp.esmtp_features["auth"].upper().split()
    # smtplib would try every mechanism. A server that hangs up after the first would then look unreachable.
    if "PLAIN" in offered or not (access.username + password).isascii():
        _authenticate(smtp, "PLAIN", f"\0{access.username}\0{password}")
    elif {"LOGIN", "CRAM-MD5"}.intersection(offered):
        smtp.login(access.username, password)
    else:
        raise access.refused_sign_in(f'It takes no password, only {", ".join(offered)}. Use "oauth2".')


def _authenticate(smtp: smtplib.SMTP, mechanism: str, credentials: str) -> None:
    """Send an AUTH command. smtplib's own `auth` accepts only ASCII credentials."""
    command, encoded = f"AUTH {mechanism}", base64.b64encode(credentials.encode()).decode()
    # RFC 4954: what is too long for a command, as Microsoft's tokens are, goes on a line of its own.
    fits = len(f"{command} {encoded}") <= MAX_COMMAND_BYTES
    code, text = smtp.docmd(command, encoded if fits else "")
    if code == 334 and not fits:
        code, text = smtp.docmd(encoded)
    if code == 334:
        # XOAUTH2 refuses with a challenge, and gives its verdict after an empty line.
        code, text = smtp.docmd("")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, text)


def _send_envelope(access: Access, smtp: smtplib.SMTP, envelope: Envelope) -> None:
    options = [f"SIZE={len(envelope.content)}"] if smtp.has_extn("size") else []
    if not envelope.content.isascii():
        options += ["SMTPUTF8", "BODY=8BITMIME"]
    _require_success(access, f"mail from {envelope.sender}", *smtp.mail(envelope.sender, options))
    for recipient in envelope.recipients:
        _require_success(access, f"mail to {recipient}", *smtp.rcpt(recipient))


def _send_content(access: Access, smtp: smtplib.SMTP, content: bytes) -> tuple[int, bytes]:
    if connection := smtp.sock:
        connection.settimeout(CONFIRMATION_TIMEOUT_FACTOR * access.timeout_seconds)
    return smtp.data(content)


def _hang_up(smtp: smtplib.SMTP) -> None:
    # Closing alone would let a thread that was cancelled go on sending.
    if connection := smtp.sock:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
    smtp.close()


def _require_success(access: Access, what: str, code: int, text: bytes) -> None:
    if code // 100 != 2:
        raise _refusal(access, what, code, text)


def _refusal(access: Access, what: str, code: int, text: bytes | str) -> StepError:
    message = f"The {access.server} refused {what}: {_describe_reply(code, text)}"
    return StepError("mail_refused", message, busy=code // 100 == 4, details={"status": code})


def _unconfirmed(access: Access, cause: str) -> StepError:
    message = f"The {access.server} did not confirm the mail, which may have been delivered: {cause}."
    return StepError("delivery_unknown", message, retryable=True, outcome_unknown=True)


def _describe_reply(code: int, text: bytes | str) -> str:
    return f"{code} {text if isinstance(text, str) else text.decode(errors='replace')}"
