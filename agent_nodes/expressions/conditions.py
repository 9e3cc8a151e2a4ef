"""Conditions: tests on the values of a run."""

from agent_nodes.expressions.expression import Expression
from agent_nodes.expressions.mappings import Mapping
from agent_nodes.limits import Limits
from agent_nodes.values import Json


class Condition(Expression[bool]):
    def __init__(self, source: str | bool) -> None:
        self.source = source
        self._operand = Mapping(source)
        self.references = self._operand.references

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> bool:
        return self._operand.evaluate(scope, limits) is True
