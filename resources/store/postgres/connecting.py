"""Engines for PostgreSQL: session settings, advisory locks, outage errors and the SQL dialect.

The dialect makes integers and text behave as in SQLite, so one set of tables and queries serves both.
"""

import re
from collections.abc import Callable
from typing import Any, ClassVar

import psycopg2
from psycopg2.extensions import DECIMAL, new_type, register_type
from sqlalchemy import (
    Column,
    Connection,
    Dialect,
    Engine,
    ExceptionContext,
    String,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.postgresql.base import PGDDLCompiler
from sqlalchemy.dialects.postgresql.psycopg2 import PGDialect_psycopg2

from resources.store.outages import DiskFullError, StoreUnavailableError

SCHEMA = "dagwright"
DAGSTER_SCHEMA = "dagwright_dagster"
"""Dagster needs a schema of its own, because both have tables named `runs` and `alembic_version`."""

# The first half of an advisory lock's key. Such locks are per database.
WRITING, DAGSTER_SETUP, DAGSTER_RUN = range(0x6477_0001, 0x6477_0004)

DISK_FULL = "53100"
# Lost connections, exhausted resources, a shutdown or a cancelled statement, an I/O error, a standby, and
# a transaction that was left idle.
TRANSIENT_CODES = ("08", "53", "57", "58030", "25006", "25P03")
# Whatever the server's defaults are, a write must wait for the lock, and a commit for the disk.
SESSION = (
    "SET timezone = 'UTC'; SET statement_timeout = 0; SET lock_timeout = 0;"
    " SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)
# Without these, a call to a machine that has vanished waits for a quarter of an hour or more.
CONNECTION_DEFAULTS = {
    "application_name": "dagwright",
    "client_encoding": "utf8",
    "connect_timeout": "5",
    "keepalives_idle": "5",
    "keepalives_interval": "2",
    "tcp_user_timeout": "15000",
}

# Text sorts by its bytes, whatever the server's locale, and integers have 64 bits.
_WIDENED = {"TEXT": 'TEXT COLLATE "C"', "INTEGER": "BIGINT", "SERIAL": "BIGSERIAL"}
# PostgreSQL's text has no NUL. So NUL, and this noncharacter itself, are stored as it and a digit.
_ESCAPE = "\uffff"
_ESCAPED = re.compile(f"{_ESCAPE}([01])")


def postgres_engine(url: str, schema: str, *, longest_idle_seconds: float = 0, **options: Any) -> Engine:
    """Create an engine that works in `schema`.

    The server ends a transaction that is idle for more than `longest_idle_seconds`, so that a frozen process
    loses its locks. Zero means no limit.
    """
    registry.register("postgresql.dagwright", __name__, "LikeSqlite")
    given = make_url(url)
    engine = create_engine(
        given.set(drivername="postgresql+dagwright", query={**CONNECTION_DEFAULTS, **given.query}),
        pool_pre_ping=True,
        max_overflow=-1,
        hide_parameters=True,
        use_native_hstore=False,
        **options,
    )
    idle_ms = int(longest_idle_seconds * 1_000)

    @event.listens_for(engine, "connect", insert=True)
    def configure(connection: Any, _: object) -> None:
        # The sum of a BIGINT column is NUMERIC, which would come back as a Decimal.
        register_type(new_type(DECIMAL.values, "NUMBER", _number), connection)
        with connection, connection.cursor() as cursor:
            cursor.execute(
                f"SET search_path = {schema}; {SESSION};"
                f" SET idle_in_transaction_session_timeout = {idle_ms}; SET tcp_user_timeout = {idle_ms}"
            )

    event.listen(engine, "handle_error", _translate_outage)
    return engine


def lock(db: Connection, kind: int) -> None:
    """Wait for the advisory lock, which lasts until the transaction ends."""
    db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({kind}, 0)")


def disable_idle_timeout(db: Connection) -> None:
    """Let this transaction be idle for any length of time."""
    db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")


def ensure_schema(db: Connection, schema: str) -> None:
    # CREATE SCHEMA IF NOT EXISTS needs a privilege that the owner of an existing schema may lack. And
    # `current_schema()` is cached, so it would miss a schema that was created while we waited for a lock.
    if not db.exec_driver_sql(f"SELECT 1 FROM pg_namespace WHERE nspname = '{schema}'").scalar():
        db.exec_driver_sql(f"CREATE SCHEMA {schema}")


def _number(text: str | bytes | None, _: object) -> float | None:
    return None if text is None else int(text) if str(text).lstrip("-").isdigit() else float(text)


def _translate_outage(context: ExceptionContext) -> Exception | None:
    error = context.original_exception
    if context.is_pre_ping or not isinstance(error, psycopg2.Error):
        return None
    reason = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
    if error.pgcode == DISK_FULL:
        return DiskFullError(reason)
    is_lost = error.pgcode is None and (context.is_disconnect or isinstance(error, psycopg2.OperationalError))
    if is_lost or (error.pgcode or "").startswith(TRANSIENT_CODES):
        context.is_disconnect = True
        return StoreUnavailableError(reason)
    return None


def _escape(value: Any) -> Any:
    if isinstance(value, str) and ("\0" in value or _ESCAPE in value):
        return value.replace(_ESCAPE, f"{_ESCAPE}1").replace("\0", f"{_ESCAPE}0")
    return value


def _unescape(value: Any) -> Any:
    if isinstance(value, str) and _ESCAPE in value:
        return _ESCAPED.sub(lambda found: "\0" if found[1] == "0" else _ESCAPE, value)
    return value


class _AnyText(String):
    def bind_processor(self, dialect: Dialect) -> Callable[[Any], Any]:
        return _escape

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], Any]:
        return _unescape


class _Tables(PGDDLCompiler):
    def get_column_specification(self, column: Column[Any], **options: Any) -> str:
        name = self.preparer.format_column(column)
        stock: str = super().get_column_specification(column, **options)  # type: ignore[no-untyped-call]
        kind, *rest = stock.removeprefix(f"{name} ").split(" ")
        return " ".join([name, _WIDENED.get(kind, kind), *rest])


class LikeSqlite(PGDialect_psycopg2):
    supports_statement_cache = True
    ddl_compiler = _Tables
    colspecs: ClassVar[dict[Any, Any]] = {**PGDialect_psycopg2.colspecs, String: _AnyText}  # type: ignore[misc]
