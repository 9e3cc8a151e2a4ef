"""Liquid's number filters, exact in decimals, and refusing what Liquid would take for 0.

As in Liquid, integers give an integer, and a number with a decimal point gives one with a decimal point.
"""

import math
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction

from agent_nodes.expressions.comparisons import Exact, read_number
from agent_nodes.expressions.expression import BadValue
from agent_nodes.values import Json

MOST_DIGITS = 1_200

Number = int | Fraction


def to_number(value: Json) -> Number:
    number = read_number(value)
    if number is None:
        advice = "Text must be written like -1299.5, with no unit, space or thousands separator"
        raise BadValue("a number", value, advice if isinstance(value, str) else "")
    if not isinstance(number, Decimal):
        return number
    if isinstance(value, str):
        # Writing out 1e999999999 would take minutes, and could not be stopped.
        if max(len(value), abs(number.adjusted())) > MOST_DIGITS:
            raise BadValue(f"a number of at most {MOST_DIGITS:,} digits", value)
        if value.lstrip("-").isdigit():
            return int(value)
    return Fraction(number)


def to_value(number: Number) -> int | Exact:
    return number if isinstance(number, int) else Exact(number)


def _plus(left: Json, right: Json) -> Json:
    return to_value(to_number(left) + to_number(right))


def _minus(left: Json, right: Json) -> Json:
    return to_value(to_number(left) - to_number(right))


def _times(left: Json, right: Json) -> Json:
    return to_value(to_number(left) * to_number(right))


def _divided_by(left: Json, right: Json) -> Json:
    dividend, divisor = to_number(left), to_number(right)
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    return Exact(Fraction(dividend) / divisor)


def _modulo(left: Json, right: Json) -> Json:
    return to_value(to_number(left) % to_number(right))


def _at_least(value: Json, least: Json) -> Json:
    return to_value(max(to_number(value), to_number(least)))


def _at_most(value: Json, most: Json) -> Json:
    return to_value(min(to_number(value), to_number(most)))


def _abs(value: Json) -> Json:
    number = to_number(value)
    return to_value(-number if number < 0 else number)


def _ceil(value: Json) -> int:
    return math.ceil(to_number(value))


def _floor(value: Json) -> int:
    return math.floor(to_number(value))


def _round(value: Json, decimals: Json = 0) -> Json:
    """A half goes away from zero, as on an invoice. Python's `round` takes it to the even neighbour."""
    number, places = to_number(value), int(to_number(decimals))
    if abs(places) > MOST_DIGITS:
        raise BadValue(f"at most {MOST_DIGITS:,} decimals", decimals)
    step = Fraction(10) ** -places
    steps = math.floor(Fraction(number if number > 0 else -number) / step + Fraction(1, 2))
    rounded = (steps if number > 0 else -steps) * step
    return int(rounded) if places <= 0 or isinstance(number, int) else Exact(rounded)


FILTERS: dict[str, Callable[..., Json]] = {
    "abs": _abs,
    "at_least": _at_least,
    "at_most": _at_most,
    "ceil": _ceil,
    "divided_by": _divided_by,
    "floor": _floor,
    "minus": _minus,
    "modulo": _modulo,
    "plus": _plus,
    "round": _round,
    "times": _times,
}
