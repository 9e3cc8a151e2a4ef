"""What mappings, templates and conditions have in common.

The error for a value that a filter or a comparison would have to guess the meaning of.

The error for a path that leads nowhere. It names keys and kinds only, since a value may be a secret.

What "now" is to a template. It must stay the same when a step is entered again, so a scope may fix it.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.limits import Limits
from agent_nodes.values import Json, shorten, to_json_text

CLOCK = "$clock"
"""The key under which a scope holds its instant, in seconds since the epoch. No expression sees it."""

MOST_KEYS_SEARCHED = 1_000

SHOWN_CHARACTERS = 60

T_co = TypeVar("T_co", covariant=True)

SCOPE_NAMES = frozenset({"input", "run", "vars", "nodes", "output", "item", "index", "visits", "secrets"})
"""The names that an expression sees in one place or another."""

Evaluate = Callable[[dict[str, Json], Limits], Json]
"""A parsed part of an expression."""


def now_in(scope: dict[str, Json]) -> datetime:
    return datetime.fromtimestamp(scope[CLOCK] if CLOCK in scope else time.time(), UTC)


def without_clock(scope: Json) -> Json:
    if not isinstance(scope, dict) or CLOCK not in scope:
        return scope
    return {name: value for name, value in scope.items() if name != CLOCK}


def kind_of(value: Json) -> str:
    """Name a value's type, as it would stand in a sentence."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    if isinstance(value, str):
        return "text"
    return "a list" if isinstance(value, Sequence) else "an object"


def missing_value(path: str, reached: str, holder: Json, key: str | int | None) -> StepError:
    """`path` was followed as far as `reached`, whose value `holder` lacks `key` (None if it is computed)."""
    if isinstance(holder, Mapping) and isinstance(key, str):
        lack = f'{reached} has no key "{key}"' if reached else f'nothing is named "{key}" here'
        reason = f"{lack}.{did_you_mean(key, islice(holder.keys(), MOST_KEYS_SEARCHED))}"
    elif key is None:
        reason = f"{reached or 'the scope'} has no such entry."
    elif isinstance(holder, list) and isinstance(key, int):
        reason = f"{reached} is a list of {len(holder):,}."
    elif isinstance(holder, list) and str(key).isdigit():
        reason = f"{reached} is a list. Write [{key}] for an item."
    else:
        reason = f"{reached or 'the scope'} is {kind_of(holder)}."
    return StepError("missing_value", f"{path} is missing: {reason}")


class BadValue(Exception):
    """Whoever catches it words the message, since only they know whether the value may be a secret."""

    def __init__(self, needs: str, value: Json, advice: str = "") -> None:
        super().__init__(needs)
        self._needs = needs
        self._value = value
        self._advice = advice

    def explain(self, *, show_value: bool) -> str:
        """Return the end of a sentence, without its full stop: `needs a number, but was given "n/a"`."""
        given = kind_of(self._value)
        if show_value and isinstance(self._value, str):
            given = to_json_text(shorten(self._value, SHOWN_CHARACTERS))
        elif show_value and isinstance(self._value, int | float):
            given = shorten(to_json_text(self._value), SHOWN_CHARACTERS)
        elif isinstance(self._value, str):
            given = "other text"
        return f"needs {self._needs}, but was given {given}{self._advice and '. '}{self._advice}"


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
