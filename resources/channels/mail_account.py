"""A mailbox's settings, and what its IMAP and SMTP clients have in common.

`Account` is the configuration as the user writes it. `with_access` resolves it to an `Access` for one of the
two servers, which has the port, the TLS mode and the credentials. The functions at the end make text from a
run safe to put in a header.
"""

import re
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from email.headerregistry import Address
from email.utils import getaddresses
from typing import ClassVar, Literal, Self, TypeVar

from pydantic import Field, SecretStr, field_validator, model_validator

from agent_nodes.connection_contract import Connection, ConnectionConfig
from agent_nodes.errors import StepError
from agent_nodes.fields import Strict
from agent_nodes.reach import Reach
from resources.channels.oauth import OAuth2, access_token
from resources.network.sockets import connect

ADDRESS = re.compile(r'([^\s@<>()\[\],;:"\\]+)@([\w.-]+)')

T = TypeVar("T")
Security = Literal["tls", "starttls", "none"]

STARTTLS_PORTS = (25, 143, 587)


class Server(Strict):
    default_ports: ClassVar[dict[Security, int]]

    host: str = Field(min_length=1, description="The server's name, as on its certificate.")
    port: int | None = Field(
        None, ge=1, le=65_535, description="Defaults to the standard port for `security`."
    )
    security: Security | None = Field(
        None, description="Defaults to `starttls` on ports 25, 143 and 587, and otherwise to `tls`."
    )
    username: str | None = Field(None, description="Overrides the mailbox's setting for this server.")
    password: SecretStr | None = Field(None, description="Overrides the mailbox's setting for this server.")


class ImapServer(Server):
    default_ports: ClassVar[dict[Security, int]] = {"tls": 993, "starttls": 143, "none": 143}


class SmtpServer(Server):
    default_ports: ClassVar[dict[Security, int]] = {"tls": 465, "starttls": 587, "none": 25}


class Account(ConnectionConfig):
    address: str = Field(description="The sender of outgoing mail: an address, or `Name <address>`.")
    imap: ImapServer | None = Field(None, description="The server to read mail from. Only triggers need it.")
    smtp: SmtpServer | None = Field(None, description="The server to send mail through.")
    username: str | None = Field(None, description="The name to sign in with. Defaults to the address.")
    password: SecretStr | None = Field(None, description="The password for both servers.")
    oauth2: OAuth2 | None = Field(None, description="Sign in with XOAUTH2 instead of a password.")
    ca_certificate: str | None = Field(
        None, description="A PEM certificate to trust instead of the system's certificates."
    )
    timeout_seconds: float = Field(30, gt=0, description="How long a server may stay silent.")

    @property
    def sender(self) -> Address:
        return parse_addresses([self.address])[0]

    @field_validator("address")
    @classmethod
    def _is_one_address(cls, address: str) -> str:
        try:
            (_,) = parse_addresses([address])
        except (StepError, ValueError):
            raise ValueError('Give one address, such as "Accounts <accounts@example.com>".') from None
        return address

    @model_validator(mode="after")
    def _fields_go_together(self) -> Self:
        if not (self.imap or self.smtp):
            raise ValueError('A mailbox needs "imap" to read mail, "smtp" to send it, or both.')
        if self.imap and not (self.imap.password or self.password or self.oauth2):
            raise ValueError('Reading mail needs a "password", or "oauth2".')
        if self.password and self.oauth2:
            raise ValueError('Give "password" or "oauth2", not both.')
        return self


@dataclass(frozen=True)
class Access:
    """The address and credentials of one IMAP or SMTP server, with all defaults filled in."""

    protocol: str
    host: str
    port: int
    reach: Reach
    security: Security
    timeout_seconds: float
    ca_certificate: str | None
    username: str
    password: str | None = field(repr=False)
    token: str | None = field(default=None, repr=False)

    @property
    def server(self) -> str:
        return f"{self.protocol} server {self.host}:{self.port}"

    def connect(self) -> socket.socket:
        return connect(self.host, self.port, self.timeout_seconds, self.reach)

    def tls(self) -> ssl.SSLContext:
        """Return a context that verifies the server. By default, imaplib and smtplib do not."""
        return ssl.create_default_context(cadata=self.ca_certificate)

    def unreachable(self, error: Exception) -> StepError:
        if isinstance(error, ssl.SSLCertVerificationError):
            message = f"The certificate of the {self.server} is not trusted: {error.verify_message}"
            return StepError("untrusted_certificate", f'{message}. For a private one, set "ca_certificate".')
        # A server that hangs up during the handshake may be overloaded. Other TLS errors are permanent.
        is_misconfigured = isinstance(error, ssl.SSLError) and not isinstance(error, ssl.SSLEOFError)
        hint = ' Do "port" and "security" go together?' if isinstance(error, ssl.SSLError) else ""
        message = f"The connection to the {self.server} failed: {error}.{hint}"
        return StepError("connection_error", message, retryable=True, busy=not is_misconfigured)

    def refused_sign_in(self, reason: str, *, busy: bool = False) -> StepError:
        message = f'The {self.server} refused to sign "{self.username}" in: {reason}'
        return StepError("sign_in_refused", message, busy=busy)


async def with_access(
    connection: Connection, protocol: Literal["imap", "smtp"], use: Callable[[Access], Awaitable[T]]
) -> T:
    """Call `use` with the access to one of the mailbox's servers, and return its result.

    If the server refuses an OAuth2 token, `use` is called once more with a new one. It must therefore sign in
    before it does anything else.
    """
    access = _access(connection, protocol)
    oauth = connection.config.oauth2
    if access.password or not oauth:
        return await use(access)
    token = await access_token(connection, oauth)
    try:
        return await use(replace(access, token=token))
    except StepError as error:
        if error.code != "sign_in_refused" or error.busy:
            raise
    return await use(replace(access, token=await access_token(connection, oauth, refused=token)))


def _access(connection: Connection, protocol: Literal["imap", "smtp"]) -> Access:
    account = connection.config
    if not isinstance(account, Account):
        raise StepError("wrong_connection", f'"{connection.name}" is of kind {account.kind}, not a mailbox.')
    if (server := account.imap if protocol == "imap" else account.smtp) is None:
        raise StepError("wrong_connection", f'The mailbox "{connection.name}" has no "{protocol}" server.')
    security = server.security or ("starttls" if server.port in STARTTLS_PORTS else "tls")
    password = server.password or account.password
    return Access(
        protocol=protocol.upper(),
        host=server.host,
        port=server.port or server.default_ports[security],
        reach=connection.reach,
        security=security,
        timeout_seconds=account.timeout_seconds,
        ca_certificate=account.ca_certificate,
        username=server.username or account.username or account.sender.addr_spec,
        password=password.get_secret_value() if password else None,
    )


def one_line(text: str) -> str:
    """Return the text as a header value that cannot inject another header."""
    # "=?" is broken up because Python would decode an RFC 2047 word, including any line break in it.
    return " ".join("".join(c if c >= " " else " " for c in text).split()).replace("=?", "= ?")


def parse_addresses(texts: list[str]) -> list[Address]:
    """Parse texts that each list one or more addresses. Raises `StepError` for an invalid one."""
    addresses = []
    for text in texts:
        is_plain = len(text.splitlines()) == 1 and "=?" not in text
        for name, address in getaddresses([text]) or [("", "")]:
            if not (is_plain and address.isprintable() and (match := ADDRESS.fullmatch(address))):
                raise StepError("invalid_address", f'"{one_line(text):.200}" is not an email address.')
            addresses.append(Address(one_line(name), *match.groups()))
    return addresses


def with_ascii_domain(address: Address) -> Address:
    """Encode the domain as IDNA. Many servers lack SMTPUTF8, which then only the local part can need."""
    with suppress(UnicodeError):
        encoded = address.domain.encode("idna")
        # Python implements IDNA 2003, which would send mail for straße.de to strasse.de.
        if encoded.decode("idna") == address.domain.lower():
            return Address(address.display_name, address.username, encoded.decode())
    return address
