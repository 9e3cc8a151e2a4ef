"""Mappings: JSON whose strings may be paths or templates."""

from jsonpath_ng.ext import parse
from pydantic_core import core_schema

from agent_nodes.errors import StepError
from agent_nodes.expressions.expression import Expression, Reference
from agent_nodes.expressions.templates import Template
from agent_nodes.limits import Limits
from agent_nodes.values import Json


class Mapping(Expression[Json]):
    source_schema = core_schema.any_schema()

    def __init__(self, source: Json) -> None:
        self.source = source
        self.references = frozenset()
        if isinstance(source, dict | list):
            parts = source.values() if isinstance(source, dict) else source
            self.references = frozenset().union(*(Mapping(part).references for part in parts))
        elif isinstance(source, str) and source.startswith("$."):
            self.references = frozenset({Reference(*[*source.split(".")[1:], None][:2])})
        elif isinstance(source, str):
            self.references = Template(source).references

    @property
    def keys(self) -> tuple[str, ...] | None:
        return tuple(self.source) if isinstance(self.source, dict) else None

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> Json:
        source = self.source
        if isinstance(source, dict):
            return {key: Mapping(part).evaluate(scope, limits) for key, part in source.items()}
        if isinstance(source, list):
            return [Mapping(part).evaluate(scope, limits) for part in source]
        if isinstance(source, str) and source.startswith("$."):
            for match in parse(source).find(scope):
                return match.value
            raise StepError("missing_value", f"{source} is missing.")
        return Template(source).evaluate(scope, limits) if isinstance(source, str) else source
