"""What mappings, templates and conditions have in common."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from agent_nodes.limits import Limits
from agent_nodes.values import Json

T_co = TypeVar("T_co", covariant=True)


class Reference(NamedTuple):
    """A name that an expression reads: `nodes.crm.output` is ("nodes", "crm").

    None stands for a part that is not fixed, as in `$.nodes.*`, or not there, as in `{{ input }}`.
    """

    root: str | None
    key: str | None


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
