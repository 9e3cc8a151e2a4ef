"""How expressions compare values and read numbers. Conditions and templates share these rules.

Numbers are exact: 0.1 is one tenth, not the nearest float. Text that is a JSON number counts as that number.
Text that would sort misleadingly, such as "1,299.00", is an error, so that a condition never guesses.
"""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from decimal import Decimal, InvalidOperation
from fractions import Fraction
from functools import partial
from types import MappingProxyType
from typing import Any, Self

import regex

from agent_nodes.errors import StepError
from agent_nodes.expressions.expression import BadValue, kind_of
from agent_nodes.values import Json, match_unicode_form, to_digits, to_nfc

JSON_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]*+)(?:\.[0-9]++)?(?:[eE][+-]?[0-9]++)?")
MAX_DECIMALS = 40

INSTANT = regex.compile(r"(?i)\d{4}-\d\d-\d\d[T ][\d:.]++(?:Z|[+-]\d\d(?::?\d\d)?)")
# Amounts and dates in local formats. Sorted as text, "1,299.00" would come before "500", and "03.05.2027"
# before "13.04.2026".
LOCAL_AMOUNT = regex.compile(
    r"(?=.*[,'\p{Sc}])[-+]?\p{Sc}?\s?-?\d[\d.,'\s]*+\p{Sc}?"
    r"|(?=.*\s)(?:[A-Z]{3}\s)?-?\d[\d,'\s]*+\.\d\d(?:\s[A-Z]{3})?"
)
LOCAL_DATE = regex.compile(r"\d\d?([-./])\d\d?\1(?:19|20)\d\d(?:[ ,T].*)?|\d\d?/\d\d?/\d\d")


MAX_DIGITS = 1_200

Number = int | Fraction


def are_equal(left: Json, right: Json) -> bool:
    if isinstance(left, str) and isinstance(right, str):
        return to_nfc(left) == to_nfc(right)
    if isinstance(left, str) or isinstance(right, str):
        number = read_number(left)
        return number is not None and number == read_number(right)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(are_equal, left, right))
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(are_equal(left[key], right[key]) for key in left)
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def order_keys(values: Sequence[Json], each: Callable[[Sequence[Json]], Iterable[Json]] = iter) -> list[Any]:
    """Return sort keys that compare the values all as numbers, all as instants, or else all as text.

    Raise `BadValue` if they have no safe order. `each` iterates, so that a caller can enforce a time limit.
    """
    numbers = [read_number(value) for value in each(values)]
    if all(number is not None for number in numbers):
        return numbers
    if any(map(is_number, values)):
        raise BadValue("a number to compare with a number", values[numbers.index(None)])
    for value in each(values):
        if not isinstance(value, str):
            raise BadValue("numbers or text to put in order", value)
    others = [value for value, number in zip(values, numbers, strict=True) if number is None]
    if all(LOCAL_AMOUNT.fullmatch(value) for value in each(others)):
        raise BadValue("an amount that is written like -1299.5", others[0])
    local_date = next(filter(LOCAL_DATE.fullmatch, each(others)), None)
    if local_date and all(value[:1].isdigit() for value in others):
        raise BadValue("a date that is written like 2027-04-13", local_date)
    if all(INSTANT.fullmatch(value) for value in each(values)):
        with suppress(ValueError):
            return [datetime.fromisoformat(value.upper()) for value in values]
    return [to_nfc(value) for value in values]


def _are_ordered(compare: Callable[[Json, Json], bool], left: Json, right: Json) -> bool:
    try:
        return compare(*order_keys([left, right]))
    except BadValue:
        if isinstance(left, str) and isinstance(right, str):
            raise type_mismatch(
                "text such as 1,299.00 or 13.04.2027 cannot be put in order. "
                "Write an amount like 1299.00, and a date like 2027-04-13."
            ) from None
        raise type_mismatch(f"{kind_of(left)} and {kind_of(right)} cannot be put in order.") from None


def _contains(whole: Json, part: Json) -> bool:
    if isinstance(whole, list):
        return any(are_equal(item, part) for item in whole)
    if isinstance(whole, str) and isinstance(part, str):
        return to_nfc(part) in to_nfc(whole)
    if isinstance(whole, dict) and isinstance(part, str):
        return match_unicode_form(whole, part) in whole
    raise type_mismatch(f"{kind_of(part)} cannot be looked for in {kind_of(whole)}.")


OPERATORS: MappingProxyType[str, Callable[[Json, Json], bool]] = MappingProxyType(
    {
        "==": are_equal,
        "!=": lambda left, right: not are_equal(left, right),
        "<": partial(_are_ordered, operator.lt),
        "<=": partial(_are_ordered, operator.le),
        ">": partial(_are_ordered, operator.gt),
        ">=": partial(_are_ordered, operator.ge),
        "contains": _contains,
        "in": lambda part, whole: _contains(whole, part),
    }
)


def type_mismatch(reason: str) -> StepError:
    return StepError("type_mismatch", reason)


class Exact(float):
    """A non-integer result of template arithmetic.

    Liquid treats it as a float. The next filter reads the exact `fraction`, so that 1 / 3 * 3 is 1.
    """

    fraction: Fraction

    def __new__(cls, fraction: Fraction) -> Self:
        number = super().__new__(cls, fraction)
        # Bound the precision. Otherwise a loop, such as compound interest, adds digits on every pass.
        is_short = fraction.denominator <= 10**MAX_DECIMALS
        number.fraction = fraction if is_short else Fraction(repr(float(fraction)))
        return number

    def __str__(self) -> str:
        """Print every digit of a terminating decimal, and otherwise as many as a float has."""
        scaled = abs(self.fraction) * 10**MAX_DECIMALS
        if scaled.denominator != 1:
            return to_digits(float(self.fraction))
        whole, decimals = divmod(scaled.numerator, 10**MAX_DECIMALS)
        digits = str(decimals).zfill(MAX_DECIMALS).rstrip("0") or "0"
        return f"{'-' if self.fraction < 0 else ''}{whole}.{digits}"


def is_number(value: Json) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def read_number(value: Json) -> int | Decimal | Fraction | None:
    """Return the exact value of a number, or of text that is a JSON number. Otherwise return None."""
    if isinstance(value, Exact):
        return value.fraction
    if is_number(value):
        return value if isinstance(value, int) else Decimal(repr(value))
    if not (isinstance(value, str) and JSON_NUMBER.fullmatch(value)):
        return None
    try:
        return Decimal(value)
    except InvalidOperation:
        # The exponent has 19 digits or more. A hash such as 12e4567890123456789012 can look like this.
        return None


def to_number(value: Json) -> Number:
    """Return the exact value for arithmetic, or raise `BadValue`. Liquid itself would use 0."""
    number = read_number(value)
    if number is None:
        advice = "Text must be written like -1299.5, with no unit, space or thousands separator"
        raise BadValue("a number", value, advice if isinstance(value, str) else "")
    if not isinstance(number, Decimal):
        return number
    if isinstance(value, str):
        # Expanding 1e999999999 would take minutes, and could not be interrupted.
        if max(len(value), abs(number.adjusted())) > MAX_DIGITS:
            raise BadValue(f"a number of at most {MAX_DIGITS:,} digits", value)
        if value.lstrip("-").isdigit():
            return int(value)
    return Fraction(number)


def from_number(number: Number) -> int | Exact:
    return number if isinstance(number, int) else Exact(number)
