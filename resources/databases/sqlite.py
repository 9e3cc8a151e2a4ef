"""The client for an SQLite file.

Only the operator can name the file, but any builder may write the query, and it runs in the server's own
process. So a query can neither open another file nor change a setting.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from agent_nodes.errors import StepError
from agent_nodes.values import Json, to_text
from resources.databases.queries import Statement
from resources.databases.session import Options, Session, read_bytes, read_float

LOCK_WAIT_SECONDS = 5
INSTRUCTIONS_BETWEEN_CHECKS = 100_000
MAX_LENGTH = 2**31 - 1
HARMLESS_PRAGMAS = (
    *("table_info", "table_xinfo", "table_list", "index_list", "index_info", "foreign_key_list"),
    "data_version",  # Full-text search asks for this.
)


class SqliteSession(Session):
    _database: sqlite3.Connection | None = None

    def __init__(self, options: Options, file: Path) -> None:
        super().__init__(options)
        self._file = file

    def interrupt(self) -> None:
        """There is nothing to do, because the progress handler stops an abandoned session's statement."""

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        # Neither mode creates the file, so a mistyped path is an error and not an empty database.
        uri = f"{self._file.as_uri()}?mode={'rw' if self.options.writes else 'ro'}"
        try:
            with closing(sqlite3.connect(uri, LOCK_WAIT_SECONDS, isolation_level=None, uri=True)) as database:
                self._database = database
                self._begin(database)
                yield
        except sqlite3.Error as error:
            raise self._explain(error) from None

    def _begin(self, database: sqlite3.Connection) -> None:
        database.execute("PRAGMA foreign_keys = ON")
        database.execute("BEGIN IMMEDIATE" if self.options.writes else "BEGIN")
        # SQLite does not look at the file until it has to.
        database.execute("PRAGMA schema_version")
        database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(self.options.limits.max_value_bytes, MAX_LENGTH))
        database.set_authorizer(_authorize)
        database.set_progress_handler(lambda: self._is_abandoned, INSTRUCTIONS_BETWEEN_CHECKS)
        self.description = f"Opened {self._file} with SQLite {sqlite3.sqlite_version}."

    def _execute(self, statement: Statement) -> None:
        assert self._database
        with closing(self._database.execute(statement.sql, [*map(_write_value, statement.values)])) as cursor:
            if cursor.description is None:
                self.result.add_affected(cursor.rowcount)
                return
            self.result.begin_rows([column[0] for column in cursor.description])
            for row in cursor:
                self.result.add_row([_read_value(value) for value in row])

    def _commit(self) -> None:
        assert self._database
        self._database.commit()

    def _explain(self, error: sqlite3.Error) -> StepError:
        code = getattr(error, "sqlite_errorname", "SQLITE_ERROR")
        is_busy = code.startswith("SQLITE_BUSY")
        if not (self.description or is_busy):
            return StepError("invalid_connection", f"{self._file} cannot be used: {error}.")
        return self._refusal(str(error), code, is_read_only=code == "SQLITE_READONLY", is_busy=is_busy)


def _authorize(action: int, subject: str | None, *_: str | None) -> int:
    """VACUUM INTO also counts as ATTACH."""
    is_setting = action == sqlite3.SQLITE_PRAGMA and str(subject).lower() not in HARMLESS_PRAGMAS
    return sqlite3.SQLITE_DENY if is_setting or action == sqlite3.SQLITE_ATTACH else sqlite3.SQLITE_OK


def _write_value(value: Json) -> Json:
    is_too_large = isinstance(value, int) and not -(2**63) <= value < 2**63
    return to_text(value) if is_too_large or isinstance(value, list | dict) else value


def _read_value(value: Json) -> Json:
    if isinstance(value, float):
        return read_float(repr(value))
    return read_bytes(value) if isinstance(value, bytes) else value
