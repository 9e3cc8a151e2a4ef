"""An outgoing message as a mail.

Handing one mail to an SMTP server, and knowing whether it may have been delivered.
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
from resources.channels.mail_account import Access, off_loop, one_line, parse_addresses, with_ascii_domain
from resources.channels.mail_parser import MAILER, OWN_ID_PREFIX, OWN_REPLY_ID_PREFIX, plain_text

T = TypeVar("T")

LONGEST_COMMAND_BYTES = 510
# The limits on a whole stage, as multiples of `timeout_seconds`, which a server that trickles never reaches.
COMMANDS_PATIENCE = 4
# RFC 5321 gives a server 10 minutes to confirm a mail, which it may scan first: 20 times our default.
CONFIRMATION_PATIENCE = 20

# Refolding would encode a long message id, which mail programs then no longer find in their threads.
POLICY = policy.SMTP.clone(cte_type="7bit", refold_source="none")
# MIME forbids base64 for message/* and multipart/*, so such files go as plain bytes.
CONTENT_TYPE = re.compile(r"(?!message/|multipart/)([a-z]+)/([\w.+-]+)", re.ASCII)
CHARSET = re.compile(r';\s*charset="?([\w.:-]+)', re.ASCII | re.IGNORECASE)


@dataclass(frozen=True)
class Envelope:
    sender: str
    recipients: list[str]
    content: bytes


class _Client(smtplib.SMTP):
    """It connects in `open`, so that whoever has made it can hang up while it waits for the greeting."""

    def __init__(self, access: Access, sender: str) -> None:
        # Left to find its own name, smtplib asks DNS, with no timeout.
        super().__init__(local_hostname=sender.rpartition("@")[2].encode("idna").decode())
        self._access = access
        self._host = access.host
        self.may_have_the_mail = False
        """True once the server has asked for the content. Until then, nothing can have been delivered."""

    def open(self) -> None:
        code, said = self.connect(self._access.host, self._access.port)
        if code != 220:
            raise smtplib.SMTPConnectError(code, said)
        _sign_in(self._access, self)

    def getreply(self) -> tuple[int, bytes]:
        code, said = super().getreply()
        self.may_have_the_mail |= code == 354
        return code, said

    def _get_socket(self, host: str, port: int, timeout: float) -> socket.socket:
        tls = self._access.tls() if self._access.security == "tls" else None
        plain = self._access.connect()
        return tls.wrap_socket(plain, server_hostname=host) if tls else plain


async def submit(access: Access, envelope: Envelope) -> None:
    """Send to all the recipients or to none, so that another attempt gives nobody a second copy."""
    async with signed_in(access, envelope.sender) as smtp:
        await _stage(access, COMMANDS_PATIENCE, lambda: _address(access, smtp, envelope))
        try:
            code, said = await _stage(
                access, CONFIRMATION_PATIENCE, lambda: _hand_over(access, smtp, envelope.content)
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
        _expect_yes(access, "the mail", code, said)


@asynccontextmanager
async def signed_in(access: Access, sender: str) -> AsyncIterator[_Client]:
    smtp = _Client(access, sender)
    try:
        await _stage(access, COMMANDS_PATIENCE, smtp.open)
        yield smtp
        # The mail has been accepted by now, so nothing that follows may hold the step up or fail it.
        with suppress(OSError):
            smtp.putcmd("QUIT")
    except smtplib.SMTPAuthenticationError as error:
        said = _said(error.smtp_code, error.smtp_error)
        raise access.refused_sign_in(said, busy=error.smtp_code // 100 == 4) from None
    except smtplib.SMTPResponseException as error:
        raise _refusal(access, "the connection", error.smtp_code, error.smtp_error) from None
    except smtplib.SMTPNotSupportedError as error:
        raise StepError("mail_refused", f"The {access.server} cannot be used: {error}") from None
    except OSError as error:
        raise access.unreachable(error) from None
    finally:
        _hang_up(smtp)


async def _stage(access: Access, patience: int, talk: Callable[[], T]) -> T:
    seconds = patience * access.timeout_seconds
    try:
        async with asyncio.timeout(seconds) as limit:
            return await off_loop(talk)
    except TimeoutError:
        if not limit.expired():
            raise
        raise TimeoutError(
            f'it took over {seconds:g} s, which is {patience} times "timeout_seconds"'
        ) from None


def _sign_in(access: Access, smtp: smtplib.SMTP) -> None:
    if access.security == "starttls":
        smtp.starttls(context=access.tls())
    smtp.ehlo_or_helo_if_needed()
    if not smtp.has_extn("auth"):
        return
    if access.token:
        _authenticate(smtp, "XOAUTH2", f"user={access.username}\1auth=Bearer {access.token}\1\1")
    elif access.password:
        _give_password(access, smtp, access.password)


def _give_password(access: Access, smtp: smtplib.SMTP, password: str) -> None:
    offered = smtp.esmtp_features["auth"].upper().split()
    # smtplib tries each way in turn. A server that hangs up after the first then seems to be unreachable.
    if "PLAIN" in offered or not (access.username + password).isascii():
        _authenticate(smtp, "PLAIN", f"\0{access.username}\0{password}")
    elif {"LOGIN", "CRAM-MD5"}.intersection(offered):
        smtp.login(access.username, password)
    else:
        raise access.refused_sign_in(f'It takes no password, only {", ".join(offered)}. Use "oauth2".')


def _authenticate(smtp: smtplib.SMTP, mechanism: str, credentials: str) -> None:
    """smtplib's own `auth` takes only ASCII."""
    command, encoded = f"AUTH {mechanism}", base64.b64encode(credentials.encode()).decode()
    # RFC 4954: what is too long for a command, as Microsoft's tokens are, goes on a line of its own.
    fits = len(f"{command} {encoded}") <= LONGEST_COMMAND_BYTES
    code, said = smtp.docmd(command, encoded if fits else "")
    if code == 334 and not fits:
        code, said = smtp.docmd(encoded)
    if code == 334:
        # XOAUTH2 refuses with a challenge, and gives its verdict after an empty line.
        code, said = smtp.docmd("")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, said)


def _address(access: Access, smtp: smtplib.SMTP, envelope: Envelope) -> None:
    options = [f"SIZE={len(envelope.content)}"] if smtp.has_extn("size") else []
    if not envelope.content.isascii():
        options += ["SMTPUTF8", "BODY=8BITMIME"]
    _expect_yes(access, f"mail from {envelope.sender}", *smtp.mail(envelope.sender, options))
    for recipient in envelope.recipients:
        _expect_yes(access, f"mail to {recipient}", *smtp.rcpt(recipient))


def _hand_over(access: Access, smtp: smtplib.SMTP, content: bytes) -> tuple[int, bytes]:
    if connection := smtp.sock:
        connection.settimeout(CONFIRMATION_PATIENCE * access.timeout_seconds)
    return smtp.data(content)


def _hang_up(smtp: smtplib.SMTP) -> None:
    # Closing alone would let a thread that was cancelled go on sending.
    if connection := smtp.sock:
        with suppress(OSError):
            connection.shutdown(socket.SHUT_RDWR)
    smtp.close()


def _expect_yes(access: Access, what: str, code: int, said: bytes) -> None:
    if code // 100 != 2:
        raise _refusal(access, what, code, said)


def _refusal(access: Access, what: str, code: int, said: bytes | str) -> StepError:
    message = f"The {access.server} refused {what}: {_said(code, said)}"
    return StepError("mail_refused", message, busy=code // 100 == 4, details={"status": code})


def _unconfirmed(access: Access, cause: str) -> StepError:
    message = f"The {access.server} did not confirm the mail, which may have been delivered: {cause}."
    return StepError("delivery_unknown", message, retryable=True, outcome_unknown=True)


def _said(code: int, said: bytes | str) -> str:
    return f"{code} {said if isinstance(said, str) else said.decode(errors='replace')}"


def write_mail(sender: Address, message: Outgoing, files: list[bytes]) -> tuple[Envelope, Json]:
    """Return the mail, and what identifies it. `files` holds the bytes of the message's attachments."""
    origin = message.reply or {}
    to, cc = parse_addresses(message.to or origin["to"]), parse_addresses(message.cc)
    writers = {address.lower() for address in [origin["from"], *origin["to"]]} if origin else set()
    is_reply = not message.to or any(address.lower() in writers for address in _bare(to))
    sender, to, cc = with_ascii_domain(sender), [*map(with_ascii_domain, to)], [*map(with_ascii_domain, cc)]
    recipients = list(dict.fromkeys(_bare(to + cc)))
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
    # Exchange goes by this header instead.
    mail["X-Auto-Response-Suppress"] = "OOF, AutoReply"
    mail["X-Mailer"] = MAILER
    _add_body(mail, message)
    for file, data in zip(message.attachments, files, strict=True):
        known = CONTENT_TYPE.match(file.content_type.lower())
        maintype, subtype = known.groups() if known else ("application", "octet-stream")
        charset = CHARSET.search(file.content_type_header)
        name, params = one_line(file.name) or "attachment", {"charset": charset[1]} if charset else {}
        mail.add_attachment(data, maintype, subtype, filename=name, params=params)

    sent = {"message_id": message_id, "to": _bare(to), "cc": _bare(cc), "subject": subject}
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


def _bare(addresses: list[Address]) -> list[str]:
    return [address.addr_spec for address in addresses]
