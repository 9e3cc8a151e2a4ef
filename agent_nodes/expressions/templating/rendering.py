"""One render of a template: its variables, its limits, and the checks around every filter call."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, TextIO

from liquid import BoundTemplate, FalsyStrictUndefined, RenderContext, Token, is_undefined
from liquid.builtin.filters import string
from liquid.exceptions import FilterArgumentError, LiquidError
from liquid.utils import ReadOnlyChainMap

from agent_nodes.expressions.comparisons import to_number
from agent_nodes.expressions.expression import BadValue, kind_of, now_in, without_clock
from agent_nodes.expressions.templating.outputs import TextOutput, check_size, size_in_bytes, to_printed
from agent_nodes.limits import Limits
from agent_nodes.values import Json, match_unicode_form

MAX_FULL_SIZE_VARIABLES = 8
ITEMS_PER_TIME_CHECK = 100


MAX_NUMBER_BITS = 4_096

# Without help, these filters would convert values to text as Python does: None, True, {'a': 1}.
TEXT_FILTERS = frozenset(
    {name for name, found in vars(string).items() if getattr(found, "__module__", "") == string.__name__}
    | {"escapejs"}
) - {"slice_"}
COUNTING_FILTERS = ("truncate", "truncatewords")
"""The text filters whose first argument is a number."""


class Rendering(RenderContext):
    """The context of one render, which enforces its limits on time, iterations and size.

    Liquid's own limits are not used: they are fixed per environment, and cover neither time nor filters.
    """

    def __init__(
        self,
        template: BoundTemplate,
        scope: dict[str, Json],
        limits: Limits,
        make_output: Callable[[Limits], TextOutput],
        seconds: float,
    ) -> None:
        super().__init__(template, globals=without_clock(scope))
        # Leave out Liquid's built-in `now` and `today`, which read the real clock.
        self.scope = ReadOnlyChainMap(self.locals, self.globals, self.counters)
        self.now = now_in(scope)
        self.limits = limits
        self.missing_paths: dict[Token | None, tuple[int, Json]] = {}
        """By a path's first token: the index of the missing segment, and the value that lacked it."""
        self._make_output = make_output
        self._deadline = time.thread_time() + seconds
        self._iterations = 0
        self._assigned_characters = 0

    def check_time(self) -> float:
        """Return the seconds that are left, or raise if there are none."""
        left_seconds = self._deadline - time.thread_time()
        if left_seconds <= 0:
            raise self.limits.exceeded("max_template_seconds", "The template took too many seconds")
        return left_seconds

    def check_iterations(self, count: int) -> None:
        if count > self.limits.max_template_iterations:
            raise self.limits.exceeded("max_template_iterations", "The template needs too many iterations")

    def timed(self, items: Iterable[Json]) -> Iterator[Json]:
        """Iterate, checking the time limit along the way."""
        for index, item in enumerate(items):
            if index % ITEMS_PER_TIME_CHECK == 0:
                self.check_time()
            yield item

    def explain(self, error: BadValue) -> str:
        """Hide the value if the scope has secrets, because any value may be derived from one."""
        return error.explain(show_value=not self.globals.get("secrets"))

    def get_item(self, obj: Any, key: Any) -> Any:
        # If an object lacks the key, Liquid would return its first entry for `first`, and a count for `size`.
        return obj[key] if isinstance(obj, dict) and isinstance(key, str) else super().get_item(obj, key)

    def get(self, path: list[object], *, token: Token | None, default: object = None) -> object:
        self.check_time()
        value: Any = self.scope
        for depth, key in enumerate(path):
            if isinstance(value, dict) and isinstance(key, str):
                key = match_unicode_form(value, key)
            try:
                value = self.get_item(value, key) if depth else value[key]
            except (LookupError, TypeError):
                # Record only the position. Most missing values are merely tested, and need no message.
                self.missing_paths[token] = (depth, value if depth else {**self.globals, **self.locals})
                return FalsyStrictUndefined("", token=token)
            if is_undefined(value):
                break
        return value

    def assign(self, key: str, val: Any) -> None:
        self._assigned_characters += _characters(val) - _characters(self.locals.get(key))
        if self._assigned_characters > MAX_FULL_SIZE_VARIABLES * self.limits.max_value_bytes:
            what = (
                "The template's variables hold more than "
                f"{MAX_FULL_SIZE_VARIABLES} values of the largest size"
            )
            raise self.limits.exceeded("max_value_bytes", what)
        self.locals[key] = val

    def filter(self, name: str, token: Token | None) -> Callable[..., object]:
        return partial(_apply_filter, self, name, super().filter(name, token))

    def loop(self, namespace: Any, forloop: Any) -> AbstractContextManager[RenderContext]:  # type: ignore[override]
        forloop.it = self._counted(forloop.it)
        return super().loop(namespace, forloop)

    def get_buffer(self, buf: TextIO | None = None) -> TextOutput:
        return self._make_output(self.limits)

    def _counted(self, items: Iterator[object]) -> Iterator[object]:
        for item in items:
            self._iterations += 1
            self.check_iterations(self._iterations)
            yield item


def _characters(value: object) -> int:
    return len(value) if isinstance(value, str | list) else 0


def _apply_filter(
    rendering: "Rendering", name: str, function: Callable[..., Any], /, *values: Json, **options: Json
) -> Json:
    """Call a filter within the limits, and turn its exceptions into messages that reveal no secret."""
    rendering.check_time()
    if name != "default":
        for value in (*values, *options.values()):
            if is_undefined(value):
                value.poke()
    given = values
    try:
        if name in TEXT_FILTERS:
            values = tuple(map(to_printed, given))
            if name in COUNTING_FILTERS and len(given) > 1:
                values = (values[0], int(to_number(given[1])), *values[2:])
        result = function(*values, **options)
    except BadValue as error:
        raise FilterArgumentError(f'the filter "{name}" {rendering.explain(error)}', token=None) from None
    except (
        LiquidError,
        ArithmeticError,
        AttributeError,
        LookupError,
        OSError,
        TypeError,
        ValueError,
    ) as error:
        rendering.check_time()
        # The original message may quote a value, and so a secret.
        message = f"cannot work with these values ({' and '.join(map(kind_of, given))})"
        if isinstance(error, ZeroDivisionError):
            message = "cannot divide by zero"
        elif isinstance(error, OverflowError):
            message = "gives a number that is too large, or a date beyond the years 1 to 9999"
        raise FilterArgumentError(f'the filter "{name}" {message}', token=None) from None
    if isinstance(result, str):
        check_size(size_in_bytes(result), rendering.limits)
    elif isinstance(result, int) and result.bit_length() > MAX_NUMBER_BITS:
        raise FilterArgumentError(f'the filter "{name}" gives a number that is too large', token=None)
    return result
