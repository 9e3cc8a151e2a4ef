"""Liquid templates that give text, a JSON value or a URL."""

import json

from liquid import FalsyStrictUndefined
from liquid import Template as parse
from liquid.exceptions import LiquidError, UndefinedError

from agent_nodes.errors import StepError
from agent_nodes.expressions.expression import Expression, Reference
from agent_nodes.limits import Limits
from agent_nodes.values import Json


class Template(Expression[str]):
    def __init__(self, source: str) -> None:
        self.source = source
        try:
            self._parsed = parse(source, extra=True, undefined=FalsyStrictUndefined)
        except LiquidError as error:
            raise ValueError(str(error)) from None
        self.references = frozenset(
            Reference(str(path[0]), path[1] if path[1:] and isinstance(path[1], str) else None)
            for path in self._parsed.global_variable_segments()
        )

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        try:
            return self._parsed.render(scope)
        except LiquidError as error:
            code = "missing_value" if isinstance(error, UndefinedError) else "template_error"
            raise StepError(code, str(error.message)) from None


class UrlTemplate(Template):
    pass


class JsonTemplate(Expression[Json]):
    def __init__(self, source: str) -> None:
        self.source = source
        self._text = Template(source)
        self.references = self._text.references

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> Json:
        return json.loads(self._text.evaluate(scope, limits))
