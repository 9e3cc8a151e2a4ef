"""The connection kind `database`, and the tool kind `sql`.

Validating a workflow loads these classes, so a database's driver is imported only when it is first used.
"""

import asyncio
import re
import ssl
import threading
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, field_validator, model_validator

from agent_nodes.connection_contract import Connection, ConnectionConfig, ConnectionKind
from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.expressions import Mapping
from agent_nodes.fields import ConnectionName
from agent_nodes.models import ToolDescription
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json
from resources.concurrency import off_loop
from resources.databases.queries import TOKENS, Query, Statement, parse_query
from resources.databases.session import Options, Session
from resources.databases.urls import ServerUrl, dialect_of, parse_url
from resources.redaction import Redactor

TEST_SECONDS = 30
MAX_SESSIONS = 8
"""For one connection on one worker. A wide map would otherwise use up all that the database allows."""

NAMES_A_SECRET = re.compile(r"\{\{\s*secrets\.")
TEMPLATE = re.compile(r"\{\{-?\s*(input|vars|nodes|secrets|run)\b|\$\.(input|vars|nodes)\.")


class DatabaseConnection(ConnectionKind):
    """A PostgreSQL, MySQL or MariaDB database, for the SQL tools that name it."""

    name = "database"

    class Config(ConnectionConfig):
        url: SecretStr = Field(
            description="`postgresql://USER:PASSWORD@HOST:PORT/DATABASE`, or the same with `mysql://`. The "
            "operator can also name a file, as `sqlite:///PATH`."
        )
        password: SecretStr | None = Field(
            None, description="Instead of a password in the URL. It needs no percent-encoding."
        )
        ca_certificate: str | None = Field(
            None, description="A PEM certificate to trust instead of the system's certificates."
        )

        @field_validator("url")
        @classmethod
        def _is_a_database_url(cls, url: SecretStr) -> SecretStr:
            # One that names a secret is checked again when that has been filled in.
            if not NAMES_A_SECRET.search(url.get_secret_value()):
                parse_url(url.get_secret_value())
            return url

        @field_validator("ca_certificate")
        @classmethod
        def _is_a_certificate(cls, pem: str | None) -> str | None:
            if pem and not NAMES_A_SECRET.search(pem):
                try:
                    ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=pem)
                except (ssl.SSLError, TypeError):
                    raise ValueError('Give the text that begins "-----BEGIN CERTIFICATE-----".') from None
            return pem

    async def test(self, connection: Connection) -> str:
        options = Options(writes=False, max_rows=1, timeout_seconds=TEST_SECONDS, limits=connection.limits)
        session = await off_loop(_new_session, connection, options)
        await _run(session, [Statement("SELECT 1", [], [])], connection)
        return session.description

    @classmethod
    def needs_operator(cls, config: Config) -> bool:
        return dialect_of(config.url.get_secret_value()) == "sqlite"


class SqlTool(ToolKind):
    """Run one SQL statement. The result is a list with an object for each row."""

    name = "sql"
    echoes_credentials = False

    class Config(ToolConfig):
        connection: ConnectionName = Field(description="A `database` connection.")
        query: str = Field(
            description="One statement, with a `:name` placeholder for each value. It is not a template."
        )
        parameters: Mapping | None = Field(
            None,
            description="An object with the value of each placeholder. Defaults to the input. A list of "
            "objects runs the statement once for each, in one transaction.",
        )
        writes: bool = Field(False, description="Whether the statement may change the database.")
        max_rows: int = Field(10_000, ge=1, description="The call fails if there are more rows than this.")
        timeout_seconds: float = Field(
            300, gt=0, le=86_400, description="After this time, the statement is cancelled."
        )

        @field_validator("query")
        @classmethod
        def _is_one_statement(cls, query: str) -> str:
            if TEMPLATE.search(query):
                raise ValueError('The query is not a template. Write :name, and give it in "parameters".')
            _in_each_dialect(query)
            return query

        @model_validator(mode="after")
        def _parameters_match_placeholders(self) -> Self:
            if self.parameters is None or (given := self.parameters.keys) is None:
                return self
            found = [set(query.names) for query in _in_each_dialect(self.query)]
            for name in sorted(set.intersection(*found) - set(given)):
                raise ValueError(f'"parameters" has no value for :{name}.{did_you_mean(name, given)}')
            for name in sorted(set(given).difference(*found)):
                raise ValueError(f'"parameters" has "{name}", but the query has no :{name} outside quotes.')
            return self

    def __init__(self) -> None:
        self._sessions = defaultdict[tuple[int, str], asyncio.Semaphore](
            lambda: asyncio.Semaphore(MAX_SESSIONS)
        )

    async def call(self, config: Config, context: ToolContext) -> Json:
        connection = _database_of(context)
        query = _query_for(config, connection)
        statements = map(query.bind, _parameters(config, query, context))
        options = Options(config.writes, config.max_rows, config.timeout_seconds, context.limits)
        async with self._sessions[connection.organisation_id, connection.name]:
            return await _run(await off_loop(_new_session, connection, options), statements, connection)

    async def describe(self, config: Config, context: ToolContext) -> ToolDescription:
        described = await super().describe(config, context)
        if config.input_schema is not None:
            return described
        if config.parameters is None:
            names = required = _query_for(config, _database_of(context)).names
        else:
            # A mapping can have a default for any of these.
            names = sorted(key for root, key in config.parameters.references if root == "input" and key)
            required = []
        schema = {"type": "object", "properties": {name: {} for name in names}, "required": required}
        return described.model_copy(update={"input_schema": schema})

    @classmethod
    def is_idempotent(cls, config: Config) -> bool:
        return not config.writes


def _in_each_dialect(text: str) -> list[Query]:
    """Validation does not know the connection, so it refuses only what is wrong in every dialect."""
    queries, errors = [], []
    for dialect in TOKENS:
        try:
            queries.append(parse_query(text, dialect))
        except ValueError as error:
            errors.append(error)
    if not queries:
        raise errors[0]
    return queries


def _database_of(context: ToolContext) -> Connection:
    connection = context.connection
    assert connection
    if not isinstance(connection.config, DatabaseConnection.Config):
        problem = f'"{connection.name}" is of kind {connection.config.kind}'
        raise StepError("invalid_connection", f'Tool "{context.name}" needs a database, but {problem}.')
    return connection


def _query_for(config: SqlTool.Config, connection: Connection) -> Query:
    dialect = dialect_of(connection.config.url.get_secret_value())
    assert dialect
    try:
        return parse_query(config.query, dialect)
    except ValueError as error:
        raise StepError("invalid_query", str(error)) from None


def _parameters(config: SqlTool.Config, query: Query, context: ToolContext) -> list[dict[str, Json]]:
    """Return the values for each execution of the statement."""
    if not (names := query.names):
        return [{}]
    given = context.input if config.parameters is None else context.evaluate(config.parameters)
    source = "the input" if config.parameters is None else '"parameters"'
    executions = given if isinstance(given, list) else [given]
    for index, values in enumerate(executions):
        known = values if isinstance(values, dict) else {}
        if missing := next((name for name in names if name not in known), None):
            where = f"item {index} of {source}" if isinstance(given, list) else source
            problem = f'has no "{missing}"' if known is values else "is not an object"
            message = f'Tool "{context.name}" needs a value for :{missing}, but {where} {problem}.'
            raise StepError("invalid_input", message + did_you_mean(missing, known))
    return executions


def _new_session(connection: Connection, options: Options) -> Session:
    url = _url_of(connection)
    if isinstance(url, Path):
        from resources.databases.sqlite import SqliteSession

        return SqliteSession(options, url)
    if url.dialect == "mysql":
        from resources.databases.mysql import MysqlSession

        return MysqlSession(options, url, connection.config.ca_certificate, connection.reach)
    from resources.databases.postgres import PostgresSession

    return PostgresSession(options, url, connection.config.ca_certificate, connection.reach)


def _url_of(connection: Connection) -> ServerUrl | Path:
    config: DatabaseConnection.Config = connection.config
    url = parse_url(config.url.get_secret_value())
    if isinstance(url, ServerUrl) and config.password is not None:
        return replace(url, password=config.password.get_secret_value())
    return url


async def _run(session: Session, statements: Iterable[Statement], connection: Connection) -> list[Json]:
    seconds = session.options.timeout_seconds
    try:
        async with asyncio.timeout(seconds):
            return await off_loop(session.run, statements)
    except (TimeoutError, asyncio.CancelledError) as error:
        session.abandon()
        threading.Thread(target=session.interrupt, name="sql-cancel", daemon=True).start()
        if isinstance(error, asyncio.CancelledError):
            raise
        message = f"The database did not finish within {seconds:g} seconds, so the query was cancelled."
        raise StepError(
            "timeout", message, retryable=True, outcome_unknown=session.may_have_written
        ) from None
    except StepError as error:
        # The engine redacts the whole URL, but does not know which part of it is the password.
        password = getattr(_url_of(connection), "password", "")
        raise Redactor({"password": password}).redact_error(error) from None
