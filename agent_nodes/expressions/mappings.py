"""Mappings: any JSON, in which a string may be a path or a template."""

import math

from pydantic_core import core_schema

from agent_nodes.expressions.expression import Evaluate, Expression, Literal, Reference
from agent_nodes.expressions.paths import ABSENT, MAX_DEPTH, Path, PathBuilder, parse
from agent_nodes.expressions.templates import JsonTemplate, Template, has_markup
from agent_nodes.limits import Limits
from agent_nodes.values import Json

JSON_FORM = "$json"

_Location = tuple[str | int, ...]


class Mapping(Expression[Json]):
    """Builds a JSON value. The result shares its parts with the scope and the source: never modify it."""

    source_schema = core_schema.any_schema()

    def __init__(self, source: Json) -> None:
        compiler = _Compiler()
        self.source = source
        self._evaluate = compiler.compile(source, ())
        self.references = frozenset(compiler.references)
        self.path = compiler.paths.get(source) if isinstance(source, str) else None
        """The parsed path, if the whole mapping is a single path."""
        if compiler.problems:
            raise ValueError("\n".join(compiler.problems))

    @property
    def keys(self) -> tuple[str, ...] | None:
        """The result's keys, if the mapping is written as an object."""
        return tuple(self.source) if isinstance(self.source, dict) and JSON_FORM not in self.source else None

    @property
    def is_literal(self) -> bool:
        """Whether the result is the source itself. This is false for `{{ 5 }}`, although that is constant."""
        return isinstance(self._evaluate, Literal)

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> Json:
        return self._evaluate(scope, limits)


class _Compiler:
    """Compiles a mapping. It continues after an invalid leaf, to report all of them at once."""

    def __init__(self) -> None:
        self.references: set[Reference] = set()
        self.problems: list[str] = []
        self.paths: dict[str, Path] = {}

    def compile(self, source: Json, location: _Location) -> Evaluate:
        try:
            if len(location) > MAX_DEPTH:
                raise ValueError(f"The mapping is nested more than {MAX_DEPTH} deep.")
            if isinstance(source, dict):
                return self._object(source, location)
            if isinstance(source, list):
                return self._list(source, location)
            return self._leaf(source)
        except ValueError as error:
            where = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location)
            self.problems.append(f"At {where.removeprefix('.')}: {error}" if location else str(error))
            return Literal(None)

    def _object(self, source: dict[str, Json], location: _Location) -> Evaluate:
        if JSON_FORM in source:
            if len(source) > 1 or not isinstance(source[JSON_FORM], str):
                raise ValueError(f'"{JSON_FORM}" takes a template as text, and no other key beside it.')
            return self._template(JsonTemplate(source[JSON_FORM]))
        parts = {key: self.compile(part, (*location, str(key))) for key, part in source.items()}
        for key in parts:
            if not isinstance(key, str):
                raise ValueError(f"The key {key} is not text. Put it in quotes.")
        if all(isinstance(part, Literal) for part in parts.values()):
            return Literal(source)
        return lambda scope, limits: {key: part(scope, limits) for key, part in parts.items()}

    def _list(self, source: list[Json], location: _Location) -> Evaluate:
        parts = [self.compile(part, (*location, index)) for index, part in enumerate(source)]
        if all(isinstance(part, Literal) for part in parts):
            return Literal(source)
        return lambda scope, limits: [part(scope, limits) for part in parts]

    def _leaf(self, source: Json) -> Evaluate:
        if isinstance(source, str):
            if source == "$" or source.startswith(("$.", "$[")):
                return self._path(source)
            return self._template(Template(source)) if has_markup(source) else Literal(source)
        if source is None or isinstance(source, int) or (isinstance(source, float) and math.isfinite(source)):
            return Literal(source)
        raise ValueError(f"{source} is not a JSON value. Put it in quotes.")

    def _path(self, source: str) -> Evaluate:
        builder = PathBuilder()
        path, default = parse(source, "mapping", builder)
        self.references |= builder.references
        self.paths[source] = path
        evaluate: Evaluate = path.evaluate if default is ABSENT else path.with_default(Literal(default))
        return evaluate

    def _template(self, template: Expression[Json]) -> Evaluate:
        self.references |= template.references
        return template.evaluate
