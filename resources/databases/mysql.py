"""The client for MySQL and MariaDB.

PyMySQL would escape values and splice them into the query. Instead, the server prepares the query, and each
value is put in a session variable, as digits or hexadecimal. `EXECUTE … USING` then binds those.
"""

import re
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pymysql
from pymysql import converters
from pymysql.constants import CLIENT, CR, ER, FIELD_TYPE
from pymysql.cursors import SSCursor

from agent_nodes.errors import StepError
from agent_nodes.values import Json, to_text
from resources.databases.queries import Statement
from resources.databases.session import (
    CONNECT_SECONDS,
    ServerSession,
    read_bytes,
    read_decimal,
    read_json,
    read_timestamp,
)

MAX_DECIMAL_DIGITS = 65
CLIENT_ERRORS = range(2000, 3000)
READ_ONLY_TRANSACTION = 1792
CONNECTION_KILLED = 1927
TOO_MANY_CONNECTIONS = (ER.CON_COUNT_ERROR, ER.TOO_MANY_USER_CONNECTIONS, ER.USER_LIMIT_REACHED)
LOST = (ER.SERVER_SHUTDOWN, CONNECTION_KILLED)

# MariaDB's `SET STATEMENT tx_read_only = 0 FOR …` lifts the session's setting for one statement.
READ_ONLY_VARIABLE = re.compile(r"(tx|transaction)_read_only", re.IGNORECASE)

INTEGERS = (FIELD_TYPE.TINY, FIELD_TYPE.SHORT, FIELD_TYPE.INT24, FIELD_TYPE.LONG, FIELD_TYPE.LONGLONG)
READERS: dict[int, Callable[[Any], Json]] = {
    **dict.fromkeys((*INTEGERS, FIELD_TYPE.YEAR), int),
    **dict.fromkeys((FIELD_TYPE.FLOAT, FIELD_TYPE.DOUBLE), float),
    **dict.fromkeys((FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL), read_decimal),
    **dict.fromkeys((FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP), read_timestamp),
    FIELD_TYPE.BIT: lambda bits: int.from_bytes(bits) if isinstance(bits, bytes) else bits,
    FIELD_TYPE.JSON: read_json,
}
"""Any other type stays text or bytes."""


class MysqlSession(ServerSession):
    # A change to the schema or to a MyISAM table takes effect at once, and a procedure can commit.
    writes_only_at_commit = False

    _driver: "_Driver | None" = None
    _prepared: str | None = None

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        try:
            with self._connected() as stream, self._sign_in(stream) as driver:
                self._driver = driver
                self._begin(driver)
                yield
        except pymysql.MySQLError as error:
            raise self._explain(error) from None

    @contextmanager
    def _sign_in(self, stream: socket.socket) -> Iterator["_Driver"]:
        driver = _Driver(
            host=self.url.host,
            user=self.url.user,
            password=self.url.password.encode(),
            database=self.url.database,
            ssl=self.tls_context,
            ssl_disabled=self._tls_mode == "disable",
            read_timeout=CONNECT_SECONDS,
            write_timeout=self._silence_seconds,
            conv={**converters.encoders, **READERS},
            cursorclass=SSCursor,
            # An UPDATE then counts the rows that it matched, as it does in the other databases.
            client_flag=CLIENT.FOUND_ROWS,
            local_infile=False,
            autocommit=False,
            defer_connect=True,
        )
        driver.will_read = self.will_read
        if self._tls_mode == "prefer":
            # PyMySQL has this mode only with a context of its own, which it would build on every call.
            driver._ssl_required = False
            driver.client_flag &= ~CLIENT.SSL
        driver.connect(stream)
        try:
            yield driver
        finally:
            driver.hang_up()

    def _begin(self, driver: "_Driver") -> None:
        driver._read_timeout = self._silence_seconds
        version, seconds = driver.get_server_info(), self._server_timeout_seconds
        is_mariadb = "MariaDB" in version
        server = f"{'MariaDB' if is_mariadb else 'MySQL'} {version.removeprefix('5.5.5-').partition('-')[0]}"
        self._signed_in(server, is_encrypted=isinstance(driver._sock, ssl.SSLSocket))
        timeout = (
            f"max_statement_time = {seconds}" if is_mariadb else f"max_execution_time = {seconds * 1e3:.0f}"
        )
        driver.query(f"SET SESSION {timeout}")
        if not self.options.writes:
            # For the session, because DROP TABLE and the like first end the current transaction.
            driver.query("SET SESSION TRANSACTION READ ONLY")
        driver.begin()

    def _execute(self, statement: Statement) -> None:
        assert self._driver
        if statement.sql != self._prepared:
            if not self.options.writes and (variable := READ_ONLY_VARIABLE.search(statement.sql)):
                raise self._refusal(f"it cannot use {variable[0]}", "", is_read_only=True, is_busy=False)
            self._driver.query(f"SET @dagwright_query = {_write_value(statement.sql)}")
            self._driver.query("PREPARE dagwright FROM @dagwright_query")
            self._prepared = statement.sql
        variables = {f"@dagwright_{index}": value for index, value in enumerate(statement.values)}
        if variables:
            assignments = (f"{name} = {_write_value(value)}" for name, value in variables.items())
            self._driver.query(f"SET {', '.join(assignments)}")
        cursor = self._driver.cursor()
        cursor.execute(
            f"EXECUTE dagwright USING {', '.join(variables)}" if variables else "EXECUTE dagwright"
        )
        self._collect(cursor)
        # A procedure can return several results.
        while cursor.nextset():
            self._collect(cursor)

    def _collect(self, cursor: Any) -> None:
        if cursor.description is None:
            self.result.add_affected(cursor.rowcount, cursor.lastrowid)
            return
        self.result.begin_rows([column[0] for column in cursor.description])
        for row in cursor.fetchall_unbuffered():
            self.result.add_row([read_bytes(value) if isinstance(value, bytes) else value for value in row])

    def _commit(self) -> None:
        assert self._driver
        self._driver.commit()

    def _cancel_statement(self, other: socket.socket) -> None:
        if self._driver:
            with suppress(pymysql.MySQLError, StepError), self._sign_in(other) as driver:
                driver.query(f"KILL {self._driver.thread_id()}")

    def _explain(self, error: Exception) -> StepError:
        code, message = error.args[0], str(error.args[-1])
        if code == CR.CR_SSL_CONNECTION_ERROR:
            return self._no_tls_error()
        if not isinstance(code, int) or not code or code in CLIENT_ERRORS or code in LOST:
            return self._connection_error(getattr(error, "original_exception", message))
        if not self.description:
            return self._sign_in_error(message, is_busy=code in TOO_MANY_CONNECTIONS)
        return self._refusal(
            message, str(code), is_read_only=code == READ_ONLY_TRANSACTION, is_busy=code == ER.LOCK_DEADLOCK
        )


class _Driver(pymysql.Connection):  # type: ignore[misc]
    will_read: Callable[[int], None]

    def hang_up(self) -> None:
        # PyMySQL would otherwise read the rest of an unfinished result, however long.
        if self._result:
            self._result.unbuffered_active, self._result.has_next = False, False
        self.close()

    def _read_bytes(self, size: int) -> Any:
        self.will_read(size)
        return super()._read_bytes(size)


def _write_value(value: Json) -> str:
    if value is None:
        return "NULL"
    # MySQL would clip a literal with more digits than a DECIMAL has. With an exponent, it is a DOUBLE.
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 10**MAX_DECIMAL_DIGITS):
        return repr(value)
    return f"_utf8mb4 X'{to_text(value).encode().hex()}'"
