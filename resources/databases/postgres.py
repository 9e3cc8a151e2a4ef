"""The client for PostgreSQL.

It uses pg8000, which accepts an open socket and reads nothing from this machine. libpq and asyncpg would fill
in a tenant's connection from the server's `PG*` variables, `~/.pgpass` and client certificates.
"""

import socket
import ssl
import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from pg8000 import converters as types
from pg8000.core import NULL_BYTE, SYNC, Context, CoreConnection
from pg8000.exceptions import DatabaseError, InterfaceError

from agent_nodes.errors import StepError
from agent_nodes.values import Json, to_text
from resources.databases.queries import Statement
from resources.databases.session import (
    ServerSession,
    read_bytes,
    read_decimal,
    read_float,
    read_json,
    read_timestamp,
)

UNNAMED = NULL_BYTE
INFERRED = 0
CANCEL_REQUEST = 80_877_102
TLS_REQUEST = 80_877_103
MAX_TIMEOUT_MILLISECONDS = 2**31 - 1

SCRAM_STEPS = (10, 11, 12, 0)
"""The codes of the server's requests in a SCRAM sign-in: its mechanisms, its challenge, its proof, and OK."""
BOUND_SCRAM = b"SCRAM-SHA-256-PLUS"

READ_ONLY_TRANSACTION = "25006"
UNKNOWN_PARAMETER_TYPE = ("42P08", "42P18")
ROLLED_BACK = ("40001", "40P01")
"""A serialisation failure and a deadlock."""
NOT_ACCEPTING_CONNECTIONS = ("53300", "57P03")

# These fix the formats that are read below. They are LOCAL, because a pooler shares the server's sessions.
SETTINGS = (
    "SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; SET LOCAL bytea_output = hex; "
    "SET LOCAL extra_float_digits = 3; SET LOCAL standard_conforming_strings = on"
)

Reader = Callable[[str], Json]


def _read_array(read_item: Reader, text: str) -> Json:
    def read(item: Json) -> Json:
        if isinstance(item, list):
            return [read(each) for each in item]
        return None if item is None else read_item(item)

    # An array that does not start at index 1 is written as [0:1]={a,b}.
    return read(types.string_array_in(text[text.index("{") :]))


# Each type's id, the id of an array of it, and how to read it. Any other type stays text.
TYPES: list[tuple[int, int, Reader]] = [
    (types.BOOLEAN, types.BOOLEAN_ARRAY, lambda text: text == "t"),
    (types.SMALLINT, types.SMALLINT_ARRAY, int),
    (types.INTEGER, types.INTEGER_ARRAY, int),
    (types.BIGINT, types.BIGINT_ARRAY, int),
    (types.NUMERIC, types.NUMERIC_ARRAY, read_decimal),
    (types.REAL, types.REAL_ARRAY, read_float),
    (types.FLOAT, types.FLOAT_ARRAY, read_float),
    (types.TIMESTAMP, types.TIMESTAMP_ARRAY, read_timestamp),
    (types.TIMESTAMPTZ, types.TIMESTAMPTZ_ARRAY, read_timestamp),
    (types.BYTES, types.BYTES_ARRAY, lambda text: read_bytes(bytes.fromhex(text[2:]))),
    (types.JSON, types.JSON_ARRAY, read_json),
    (types.JSONB, types.JSONB_ARRAY, read_json),
    (types.TEXT, types.TEXT_ARRAY, str),
    (types.VARCHAR, types.VARCHAR_ARRAY, str),
    (types.CHAR, types.CHAR_ARRAY, str),
    (types.NAME, types.NAME_ARRAY, str),
    (types.UUID_TYPE, types.UUID_ARRAY, str),
    (types.DATE, types.DATE_ARRAY, str),
    (types.TIME, types.TIME_ARRAY, str),
    (types.INTERVAL, types.INTERVAL_ARRAY, str),
    (types.INET, types.INET_ARRAY, str),
]
READERS: dict[int, Reader] = {id: read for id, _, read in TYPES} | {
    array_id: partial(_read_array, read) for _, array_id, read in TYPES
}
TAKE_A_LIST_AS_JSON = (types.JSON, types.JSONB, types.TEXT, types.VARCHAR)


class PostgresSession(ServerSession):
    _driver: "_Driver | None" = None
    _statement = Statement("", [], [])

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._connected() as plain, self._start_tls(plain) as stream:
                self._driver = driver = _Driver(self, stream)
                try:
                    self._begin(driver, stream)
                    yield
                finally:
                    with suppress(InterfaceError):
                        driver.close()
        except DatabaseError as error:
            raise self._explain(error.args[0]) from None
        except (InterfaceError, OSError) as error:
            if str(error).startswith("Authentication method"):
                raise self._sign_in_error(str(error), is_busy=False) from None
            raise self._connection_error(error.__cause__ or error) from None

    def _start_tls(self, stream: socket.socket) -> socket.socket:
        if self._tls_mode == "disable":
            return stream
        stream.sendall(struct.pack("!ii", 8, TLS_REQUEST))
        answer = stream.recv(1)
        if answer == b"S":
            return self.tls_context.wrap_socket(stream, server_hostname=self.url.host)
        if not answer:
            raise self._connection_error("it hung up")
        if answer != b"N":
            raise self._wrong_protocol_error()
        if self._tls_mode != "prefer":
            raise self._no_tls_error()
        return stream

    def _begin(self, driver: "_Driver", stream: socket.socket) -> None:
        stream.settimeout(self._silence_seconds)
        version = driver.parameter_statuses.get("server_version", "").partition(" ")[0]
        self._signed_in(f"PostgreSQL {version}", is_encrypted=isinstance(stream, ssl.SSLSocket))
        timeout = min(round(self._server_timeout_seconds * 1000), MAX_TIMEOUT_MILLISECONDS)
        begin = "BEGIN" if self.options.writes else "BEGIN READ ONLY"
        driver.execute_simple(f"{begin}; {SETTINGS}; SET LOCAL statement_timeout = {timeout}")

    def _execute(self, statement: Statement) -> None:
        assert self._driver
        self._statement = statement
        self._driver.execute(statement)

    def _commit(self) -> None:
        assert self._driver
        self._driver.execute_simple("COMMIT")

    def _cancel_statement(self, other: socket.socket) -> None:
        if self._driver and (key := self._driver._backend_key_data):
            other.sendall(struct.pack("!ii", 8 + len(key), CANCEL_REQUEST) + key)
            # The server hangs up once it has passed the request on.
            other.recv(1)

    def _explain(self, fields: dict[str, str]) -> StepError:
        code = fields.get("C", "")
        message = ". ".join(fields[part].rstrip(".") for part in "MDH" if part in fields)
        if not self.description:
            return self._sign_in_error(message, is_busy=code in NOT_ACCEPTING_CONNECTIONS)
        for number, name in reversed(list(enumerate(self._statement.names, 1))):
            message = message.replace(f"${number}", f":{name}")
        if code in UNKNOWN_PARAMETER_TYPE:
            message += ". Give it a type where it first appears, as in :name::text"
        return self._refusal(
            message, code, is_read_only=code == READ_ONLY_TRANSACTION, is_busy=code in ROLLED_BACK
        )


class _Driver(CoreConnection):  # type: ignore[misc]
    """Passes each row on as it arrives, where pg8000 would first collect them all."""

    def __init__(self, session: PostgresSession, stream: socket.socket) -> None:
        self._session = session
        self._parameter_types: list[int] = []
        self._scram_steps_left = list(SCRAM_STEPS)
        super().__init__(
            session.url.user,
            password=session.url.password,
            database=session.url.database,
            sock=stream,
            ssl_context=False,
            application_name="dagwright",
            startup_params={"client_encoding": "UTF8"},
        )
        if self._scram_steps_left:
            self._go_without_binding()

    def handle_AUTHENTICATION_REQUEST(self, data: bytes, context: Any) -> None:
        """Bind the sign-in to the server's certificate, so that nobody in between can relay it.

        pg8000 does that only if it started TLS itself, and never insists on it.
        """
        (code,) = struct.unpack_from("!i", data)
        if self._scram_steps_left[:1] != [code]:
            self._go_without_binding()
        else:
            self._scram_steps_left.pop(0)
        if code == SCRAM_STEPS[0] and self._session.url.channel_binding != "disable":
            if isinstance(self._usock, ssl.SSLSocket) and BOUND_SCRAM in data[4:].split(NULL_BYTE):
                self.channel_binding = "tls-server-end-point", self._usock
                data = data[:4] + BOUND_SCRAM + 2 * NULL_BYTE
            else:
                self._go_without_binding()
        super().handle_AUTHENTICATION_REQUEST(data, context)

    def _go_without_binding(self) -> None:
        """Raise if the URL forbids it. No password has been sent by then."""
        if (url := self._session.url).channel_binding == "require":
            raise StepError(
                "invalid_connection",
                f'The URL has "channel_binding=require", but the database at {url.host}:{url.port} does not '
                "offer that. It takes TLS, and a SCRAM password.",
            )

    def execute(self, statement: Statement) -> None:
        """Use the extended protocol, which sends values apart from the SQL, and allows one statement."""
        context = Context(statement.sql)
        self.send_PARSE(UNNAMED, statement.sql, [_declared_type(value) for value in statement.values])
        self.send_DESCRIBE_STATEMENT(UNNAMED)
        self._synchronise(context)
        if context.columns is not None:
            context.input_funcs = [READERS.get(column["type_oid"], str) for column in context.columns]
            self._session.result.begin_rows([column["name"] for column in context.columns])
        self.send_BIND(UNNAMED, list(map(_write_value, statement.values, self._parameter_types)))
        self.send_EXECUTE()
        self._synchronise(context)
        if context.columns is None:
            self._session.result.add_affected(context.row_count)

    def handle_PARAMETER_DESCRIPTION(self, data: bytes, context: Any) -> None:
        self._parameter_types = [id for (id,) in struct.iter_unpack("!I", data[2:])]

    def handle_DATA_ROW(self, data: bytes, context: Any) -> None:
        super().handle_DATA_ROW(data, context)
        self._session.result.add_row(context.rows.pop())

    def handle_COPY_IN_RESPONSE(self, data: bytes, context: Any) -> None:
        raise StepError("invalid_query", "The query cannot COPY to or from the client. Use SELECT or INSERT.")

    handle_COPY_OUT_RESPONSE = handle_COPY_IN_RESPONSE

    @property
    def _sock(self) -> Any:
        return self._metered

    @_sock.setter
    def _sock(self, file: Any) -> None:
        self._metered = file and _MeteredFile(file, self._session.will_read)

    def _synchronise(self, context: Any) -> None:
        self._send_message(SYNC, b"")
        self._sock.flush()
        self.handle_messages(context)


class _MeteredFile:
    def __init__(self, file: Any, will_read: Callable[[int], None]) -> None:
        self._read, self.write, self.flush = file.read, file.write, file.flush
        self._will_read = will_read

    def read(self, size: int) -> Any:
        self._will_read(size)
        return self._read(size)


def _declared_type(value: Json) -> int:
    """Give a value the type that it would have as a literal. Text can then be a date, a UUID and so on."""
    if isinstance(value, bool):
        return int(types.BOOLEAN)
    if isinstance(value, int) and abs(value) < 2**63:
        return int(types.INTEGER if abs(value) < 2**31 else types.BIGINT)
    return types.NUMERIC if isinstance(value, int | float) else INFERRED


def _write_value(value: Json, type: int) -> str | None:
    if isinstance(value, list) and type not in TAKE_A_LIST_AS_JSON:
        return _write_array(value)
    return None if value is None else to_text(value)


def _write_array(value: Json) -> str:
    if isinstance(value, list):
        return f"{{{','.join(map(_write_array, value))}}}"
    return "NULL" if value is None else '"' + to_text(value).replace("\\", "\\\\").replace('"', '\\"') + '"'
