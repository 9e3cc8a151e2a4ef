"""What the clients of all databases have in common: one transaction, its result, and its socket.

Each call opens a session of its own, so no setting, lock or temporary table passes from one to the next.
"""

import base64
import json
import math
import re
import socket
import ssl
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from itertools import count

from agent_nodes.errors import StepError
from agent_nodes.limits import MEGABYTE, Limits
from agent_nodes.reach import Reach
from agent_nodes.values import Json, check_value
from resources.databases.queries import Statement
from resources.databases.urls import ServerUrl, TlsMode
from resources.network.sockets import connect

CONNECT_SECONDS = 10
SERVER_GRACE_SECONDS = 5
"""The server's own timeout is this much longer than ours. It ends a query whose worker was killed."""

MAX_INTEGER_DIGITS = 1_000
PUBLIC_ADDRESSES = Reach(networks=())
TIMESTAMP = re.compile(r"(?P<date>\d+-\d\d-\d\d) (?P<time>[\d:.]+)(?P<offset>[+-][\d:]+)?")


@dataclass(frozen=True)
class Options:
    writes: bool
    max_rows: int
    timeout_seconds: float
    limits: Limits


class Result:
    """Collects the rows of a call, and raises as soon as they exceed a limit."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._rows: list[Json] | None = None
        self._names: list[str] = []
        self._characters = 0
        self._summary: dict[str, int] = {}

    def begin_rows(self, columns: Sequence[str]) -> None:
        self._names = _unique(columns)
        self._rows = self._rows or []

    def add_row(self, values: Sequence[Json]) -> None:
        assert self._rows is not None
        if len(self._rows) == (max_rows := self._options.max_rows):
            message = f'The query gives more than {max_rows:,} rows. Narrow it, or raise "max_rows".'
            raise StepError("too_many_rows", message)
        self._characters += sum(len(value) for value in values if isinstance(value, str))
        if self._characters > self._options.limits.max_value_bytes:
            raise self.too_large()
        self._rows.append(dict(zip(self._names, values, strict=True)))

    def add_affected(self, rows: int, last_insert_id: int = 0) -> None:
        """Count a statement that has no rows to return."""
        self._summary["affected_rows"] = self._summary.get("affected_rows", 0) + max(rows, 0)
        if last_insert_id:
            self._summary["last_insert_id"] = last_insert_id

    def too_large(self) -> StepError:
        return self._options.limits.exceeded("max_value_bytes", "The query's result is too large")

    def to_json(self) -> list[Json]:
        rows = [self._summary] if self._rows is None and self._summary else self._rows or []
        check_value(rows, "The query's result", self._options.limits)
        return rows


class Session(ABC):
    """One transaction on one database.

    `run` blocks, so it needs a thread. Any other thread may `abandon` the session, after which it commits
    nothing, and `may_have_written` no longer changes.
    """

    writes_only_at_commit = True

    def __init__(self, options: Options) -> None:
        self.options = options
        self.result = Result(options)
        self.description = ""
        """What was reached, once the transaction has begun."""
        self.may_have_written = False
        self._is_abandoned = False
        self._lock = threading.Lock()

    def run(self, statements: Iterable[Statement]) -> list[Json]:
        with self._transaction():
            for statement in statements:
                self._proceed(may_write=not self.writes_only_at_commit)
                self._execute(statement)
            # Before the commit, so that a result which cannot be returned leaves nothing written.
            rows = self.result.to_json()
            if self.options.writes:
                self._proceed(may_write=True)
                self._commit()
        return rows

    def abandon(self) -> None:
        with self._lock:
            self._is_abandoned = True

    @abstractmethod
    def interrupt(self) -> None:
        """Stop the statement that is running, and make `run` return. This blocks, and never raises."""

    @abstractmethod
    def _transaction(self) -> AbstractContextManager[None]:
        """Connect and begin, turn the driver's errors into `StepError`, and disconnect without committing."""

    @abstractmethod
    def _execute(self, statement: Statement) -> None:
        """Add what the statement gives to `result`."""

    @abstractmethod
    def _commit(self) -> None: ...

    def _proceed(self, *, may_write: bool) -> None:
        with self._lock:
            if self._is_abandoned:
                raise StepError("cancelled", "The call was cancelled.")
            self.may_have_written |= may_write and self.options.writes

    def _refusal(self, message: str, code: str, *, is_read_only: bool, is_busy: bool) -> StepError:
        """Return the error for a statement that the database refused. `code` is the database's own."""
        message = message.rstrip(".") + "."
        if is_read_only and not self.options.writes:
            return StepError("read_only", f'The tool is read-only: {message} To write, set "writes: true".')
        message = f"The database refused the query: {message}"
        return StepError("sql_error", message, busy=is_busy, details={"database_code": code})


class ServerSession(Session):
    """A session over TCP. We open the socket, so the driver cannot connect to any other address."""

    def __init__(self, options: Options, url: ServerUrl, ca_certificate: str | None, reach: Reach) -> None:
        super().__init__(options)
        self.url = url
        self._ca_certificate = ca_certificate
        self._reach = reach
        self._address = ""
        self._socket: socket.socket | None = None
        # Hexadecimal doubles the size of bytes, and the protocols add a little to each value.
        self._bytes_left = 4 * options.limits.max_value_bytes + MEGABYTE

    def interrupt(self) -> None:
        # Hanging up is not enough: a server notices that only when it next has something to send.
        if own := self._socket:
            with suppress(OSError), socket.create_connection(own.getpeername()[:2], CONNECT_SECONDS) as other:
                self._cancel_statement(other)
            with suppress(OSError):
                own.shutdown(socket.SHUT_RDWR)

    def will_read(self, size: int) -> None:
        """Raise before the driver reads more than any result may hold, such as one value of a gigabyte."""
        self._bytes_left -= size
        if self._bytes_left < 0:
            raise self.result.too_large() if self.description else self._wrong_protocol_error()

    @abstractmethod
    def _cancel_statement(self, other: socket.socket) -> None:
        """Ask the server to stop this session's statement, over another socket."""

    @contextmanager
    def _connected(self) -> Iterator[socket.socket]:
        """Yield a socket for the driver. It is a duplicate, because starting TLS detaches it."""
        try:
            own = connect(self.url.host, self.url.port, CONNECT_SECONDS, self._reach)
        except OSError as error:
            raise self._connection_error(error) from None
        with own, own.dup() as for_driver:
            self._address = own.getpeername()[0]
            own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self._socket = own
            yield for_driver

    @property
    def _server_timeout_seconds(self) -> float:
        return self.options.timeout_seconds + SERVER_GRACE_SECONDS

    @property
    def _silence_seconds(self) -> float:
        """How long a read may take once we have signed in. Before that, it is `CONNECT_SECONDS`."""
        return self._server_timeout_seconds + CONNECT_SECONDS

    @property
    def _tls_mode(self) -> TlsMode:
        if self.url.tls_mode == "require" and self._ca_certificate:
            return "verify-ca"
        crosses_internet = PUBLIC_ADDRESSES.allows(self.url.host, self._address)
        return self.url.tls_mode or ("verify-full" if crosses_internet or self._ca_certificate else "prefer")

    @property
    def tls_context(self) -> ssl.SSLContext:
        return _tls_context(self._tls_mode, self._ca_certificate)

    def _signed_in(self, server: str, *, is_encrypted: bool) -> None:
        self.description = (
            f'Signed in to {server} at {self.url.host}:{self.url.port} as "{self.url.user}", '
            f"{'with' if is_encrypted else 'without'} TLS."
        )

    def _connection_error(self, cause: BaseException | str) -> StepError:
        server = f"the database at {self.url.host}:{self.url.port}"
        if isinstance(cause, ssl.SSLCertVerificationError):
            message = f"The certificate of {server} is not trusted: {cause.verify_message.rstrip('.')}"
            return StepError("untrusted_certificate", f'{message}. For a private one, set "ca_certificate".')
        cause = str(cause).rstrip(".")
        if not self.description:
            hint = " Check the URL's scheme and port." if self._address else ""
            return StepError("connection_failed", f"Could not reach {server}: {cause}.{hint}", busy=True)
        message = f"The connection to {server} was lost: {cause}."
        return StepError("connection_failed", message, retryable=True, outcome_unknown=self.may_have_written)

    def _sign_in_error(self, reason: str, *, is_busy: bool) -> StepError:
        message = f'The database at {self.url.host}:{self.url.port} refused to sign "{self.url.user}" in'
        return StepError("sign_in_refused", f"{message}: {reason.rstrip('.')}.", busy=is_busy)

    def _wrong_protocol_error(self) -> StepError:
        message = f"{self.url.host}:{self.url.port} does not answer as a {self.url.dialect}:// server"
        return StepError("invalid_connection", f"{message}. Check the URL's scheme and port.")

    def _no_tls_error(self) -> StepError:
        return StepError(
            "invalid_connection",
            f"The database at {self.url.host}:{self.url.port} does not offer TLS. To connect without "
            'encryption, end the URL with "?sslmode=disable".',
        )


@lru_cache(maxsize=32)
def _tls_context(mode: TlsMode, ca_certificate: str | None) -> ssl.SSLContext:
    """Cached, because loading the system's certificates takes ten times as long as a simple query."""
    context = ssl.create_default_context(cadata=ca_certificate)
    context.check_hostname = mode == "verify-full"
    context.verify_mode = ssl.CERT_REQUIRED if mode.startswith("verify") else ssl.CERT_NONE
    return context


def _unique(columns: Sequence[str]) -> list[str]:
    """Number the repeats of a name, as in `id`, `id_2`, without taking another column's name."""
    taken = set(columns)
    names: dict[str, None] = {}
    for column in columns:
        numbered = (name for number in count(2) if (name := f"{column}_{number}") not in taken)
        name = next(numbered) if column in names else column
        taken.add(name)
        names[name] = None
    return list(names)


def read_decimal(text: str) -> Json:
    """Return a number if one holds the decimal exactly, and otherwise the text."""
    if text.removeprefix("-").isdigit():
        return int(text) if len(text) <= MAX_INTEGER_DIGITS else text
    number = float(text)
    return number if math.isfinite(number) and Decimal(repr(number)) == Decimal(text) else text


def read_float(text: str) -> Json:
    """JSON has no NaN or infinity, so those stay text."""
    return number if math.isfinite(number := float(text)) else text


def read_timestamp(text: str) -> str:
    """Return ISO 8601. What that cannot express, such as `infinity`, stays as the database wrote it."""
    if not (parts := TIMESTAMP.fullmatch(text)):
        return text
    offset = parts["offset"] or ""
    return f"{parts['date']}T{parts['time']}{offset}{':00' if len(offset) == 3 else ''}"


def read_bytes(data: bytes) -> str:
    return base64.b64encode(data).decode()


read_json: Callable[[str], Json] = json.JSONDecoder(parse_float=read_decimal, parse_int=read_decimal).decode
