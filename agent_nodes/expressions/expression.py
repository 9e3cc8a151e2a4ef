"""What mappings, templates and conditions have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from agent_nodes.limits import Limits
from agent_nodes.values import Json

T_co = TypeVar("T_co", covariant=True)

SCOPE_NAMES = frozenset({"input", "run", "vars", "nodes", "output", "item", "index", "visits", "secrets"})
"""The names that an expression sees in one place or another."""

Evaluate = Callable[[dict[str, Json], Limits], Json]
"""A parsed part of an expression."""


@dataclass(frozen=True)
class Literal:
    """The part that is its own value."""

    value: Json

    def __call__(self, scope: dict[str, Json], limits: Limits) -> Json:
        return self.value


class Reference(NamedTuple):
    """A name that an expression reads: `nodes.crm.output` is ("nodes", "crm").

    None stands for a part that is not fixed, as in `$.nodes.*`, or not there, as in `{{ input }}`.
    """

    root: str | None
    key: str | None

    @classmethod
    def to(cls, segments: Sequence[object]) -> Self:
        """Return what a path reads. Its segments are text where they are fixed names."""
        root, key = (part if isinstance(part, str) else None for part in (*segments, None, None)[:2])
        return cls(root, None if root is None else key)


class Expression(ABC, Generic[T_co]):
    """A field type for config models. The constructor parses, and raises ValueError saying what is wrong."""

    source_schema: ClassVar[CoreSchema] = core_schema.str_schema()

    source: Json
    references: frozenset[Reference]

    @abstractmethod
    def __init__(self, source: Json) -> None: ...

    @abstractmethod
    def evaluate(self, scope: dict[str, Json], limits: Limits) -> T_co:
        """Return the value, or raise `StepError`."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.source!r})"

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        as_written = core_schema.plain_serializer_function_ser_schema(lambda expression: expression.source)
        return core_schema.no_info_after_validator_function(cls, cls.source_schema, serialization=as_written)
