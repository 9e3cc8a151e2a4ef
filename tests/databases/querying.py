"""Calls an `sql` tool as the runtime does, without a run around it."""

from dataclasses import dataclass, field, replace
from typing import Any

from agent_nodes.connection_contract import Connection
from agent_nodes.limits import Limits
from agent_nodes.reach import ANYWHERE, Reach
from resources.databases.kinds import DatabaseConnection
from tests.tools.calling import Tool


@dataclass(frozen=True)
class Database:
    url: str
    execute: Any = None
    """Runs a statement without going through the product, and returns its rows."""
    reach: Reach = ANYWHERE
    fields: dict = field(default_factory=dict)

    @property
    def dialect(self):
        return self.url.partition(":")[0]

    @property
    def connection(self):
        config = DatabaseConnection.Config(kind="database", url=self.url, **self.fields)
        return Connection(1, "db", config, None, Limits(), dict, None, self.reach)

    def tool(self, query, limits=None, **fields):
        tool = Tool({"kind": "sql", "connection": "db", "query": query, **fields}, **limits or {})
        tool.rest["connection"] = self.connection
        return tool

    def rows(self, query, input=None, **fields):
        return self.tool(query, **fields).call(input)

    def error(self, query, input=None, **fields):
        return self.tool(query, **fields).error(input)

    def names(self):
        return [name for (name,) in self.execute("SELECT name FROM people ORDER BY id")]

    def but(self, **changes):
        return replace(self, **changes)
