"""The base class of mappings, templates and conditions, and the errors that they share.

An expression is evaluated in a *scope*: a dict of the names that it can read, such as `input` and `vars`. A
scope may contain secrets, so error messages describe a value by its keys and its type, and do not quote it.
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
"""The scope's key for the current time, in seconds since the epoch. Expressions cannot read it.

The engine sets it, so that "now" in a template is the same when a step is replayed.
"""

MAX_KEYS_SEARCHED = 1_000

SHOWN_CHARACTERS = 60

T_co = TypeVar("T_co", covariant=True)

SCOPE_NAMES = frozenset({"input", "run", "vars", "nodes", "output", "item", "index", "visits", "secrets"})
"""Every name that a scope can contain. Which of them it does depends on where the expression is."""

Evaluate = Callable[[dict[str, Json], Limits], Json]
"""A compiled part of an expression."""


class Reference(NamedTuple):
    """The first two segments of a path that an expression reads: `nodes.crm.output` is ("nodes", "crm").

    A segment is None if it is not a fixed name, as in `$.nodes.*`, or is absent, as in `{{ input }}`.
    """

    root: str | None
    key: str | None

    @classmethod
    def to(cls, segments: Sequence[object]) -> Self:
        """Return the reference for a path's segments, of which the fixed names are strings."""
        root, key = (part if isinstance(part, str) else None for part in (*segments, None, None)[:2])
        return cls(root, None if root is None else key)


class Expression(ABC, Generic[T_co]):
    """A parsed expression, usable as the type of a config field.

    The constructor parses the source, and raises ValueError if it is invalid. `references` lists what the
    expression reads, so that validation can check it without running it. Instances are shared between runs.
    """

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


@dataclass(frozen=True)
class Literal:
    """An `Evaluate` that returns a constant."""

    value: Json

    def __call__(self, scope: dict[str, Json], limits: Limits) -> Json:
        return self.value


def now_in(scope: dict[str, Json]) -> datetime:
    return datetime.fromtimestamp(scope[CLOCK] if CLOCK in scope else time.time(), UTC)


def without_clock(scope: Json) -> Json:
    if not isinstance(scope, dict) or CLOCK not in scope:
        return scope
    return {name: value for name, value in scope.items() if name != CLOCK}


def kind_of(value: Json) -> str:
    """Return the value's type as a phrase for a message, such as "a list"."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    if isinstance(value, str):
        return "text"
    return "a list" if isinstance(value, Sequence) else "an object"


def missing_value(path: str, reached: str, container: Json, key: str | int | None) -> StepError:
    """Return the error for a `path` that could be followed only as far as `reached`.

    The value there, `container`, has no `key`. `key` is None if it was computed, and so may not be shown.
    """
    if isinstance(container, Mapping) and isinstance(key, str):
        lack = f'{reached} has no key "{key}"' if reached else f'nothing is named "{key}" here'
        reason = f"{lack}.{did_you_mean(key, islice(container.keys(), MAX_KEYS_SEARCHED))}"
    elif key is None:
        reason = f"{reached or 'the scope'} has no such entry."
    elif isinstance(container, list) and isinstance(key, int):
        reason = f"{reached} is a list of {len(container):,}."
    elif isinstance(container, list) and str(key).isdigit():
        reason = f"{reached} is a list. Write [{key}] for an item."
    else:
        reason = f"{reached or 'the scope'} is {kind_of(container)}."
    return StepError("missing_value", f"{path} is missing: {reason}")


class BadValue(Exception):
    """A filter or a comparison cannot use a value without guessing what it means.

    The code that catches this builds the message, because only it knows whether the value may be a secret.
    """

    def __init__(self, needs: str, value: Json, advice: str = "") -> None:
        super().__init__(needs)
        self._needs = needs
        self._value = value
        self._advice = advice

    def explain(self, *, show_value: bool) -> str:
        """Return a predicate without a full stop, such as `needs a number, but was given "n/a"`."""
        given = kind_of(self._value)
        if show_value and isinstance(self._value, str):
            given = to_json_text(shorten(self._value, SHOWN_CHARACTERS))
        elif show_value and isinstance(self._value, int | float):
            given = shorten(to_json_text(self._value), SHOWN_CHARACTERS)
        elif isinstance(self._value, str):
            given = "other text"
        return f"needs {self._needs}, but was given {given}{self._advice and '. '}{self._advice}"
