"""Connections to PostgreSQL, and the locks that they take."""

from typing import Any

import psycopg2
from psycopg2.extensions import DECIMAL, new_type, register_type
from sqlalchemy import Connection, Engine, ExceptionContext, create_engine, event, make_url
from sqlalchemy.dialects import registry

from resources.store.outages import DiskFullError, StoreUnavailableError

SCHEMA = "dagwright"
DAGSTER_SCHEMA = "dagwright_dagster"
"""Apart from ours, because both have tables named `runs` and `alembic_version`."""

# The first half of an advisory lock's key. Such locks are per database.
WRITING, DAGSTER_SETUP, DAGSTER_RUN = range(0x6477_0001, 0x6477_0004)

DISK_FULL = "53100"
# Lost connections, exhausted resources, a shutdown or a cancelled statement, an I/O error, a standby, and
# a transaction that was left idle.
PASSING = ("08", "53", "57", "58030", "25006", "25P03")
# Whatever the server's defaults are, a write waits for its turn and a commit for the disk.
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


def postgres_engine(url: str, schema: str, *, longest_idle_seconds: float = 0, **options: Any) -> Engine:
    """The server ends a transaction that is idle for longer, so that a frozen process loses its locks."""
    registry.register("postgresql.dagwright", "resources.store.postgres.dialect", "LikeSqlite")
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

    event.listen(engine, "handle_error", _explain)
    return engine


def lock(db: Connection, kind: int) -> None:
    """Wait for the lock, and hold it until the transaction ends."""
    db.exec_driver_sql(f"SELECT pg_advisory_xact_lock({kind}, 0)")


def disable_idle_timeout(db: Connection) -> None:
    """Let this transaction pause for as long as it needs."""
    db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")


def ensure_schema(db: Connection, schema: str) -> None:
    # Even with IF NOT EXISTS, creating takes a right that the owner of a ready-made schema may lack.
    # `current_schema()` is cached, and would miss a schema that was made during the wait for a lock.
    if not db.exec_driver_sql(f"SELECT 1 FROM pg_namespace WHERE nspname = '{schema}'").scalar():
        db.exec_driver_sql(f"CREATE SCHEMA {schema}")


def _number(text: str | bytes | None, _: object) -> float | None:
    return None if text is None else int(text) if str(text).lstrip("-").isdigit() else float(text)


def _explain(context: ExceptionContext) -> Exception | None:
    error = context.original_exception
    if context.is_pre_ping or not isinstance(error, psycopg2.Error):
        return None
    reason = " ".join(str(error).partition("\n")[0].split()).rstrip(".")
    if error.pgcode == DISK_FULL:
        return DiskFullError(reason)
    is_lost = error.pgcode is None and (context.is_disconnect or isinstance(error, psycopg2.OperationalError))
    if is_lost or (error.pgcode or "").startswith(PASSING):
        context.is_disconnect = True
        return StoreUnavailableError(reason)
    return None
