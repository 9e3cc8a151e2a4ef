"""Liquid's filters, held to the limits and to printing values as JSON.

A running filter cannot be stopped, so those that could take very long or make something very large
are measured beforehand, or replaced.

The filters that add up, sort and group a list by what its items mean.

Liquid's number filters, exact in decimals, and refusing what Liquid would take for 0.

As in Liquid, integers give an integer, and a number with a decimal point gives one with a decimal point.
"""

import json
import math
from collections.abc import Callable
from fractions import Fraction

import regex
from liquid import Environment
from liquid.builtin.filters import array, string
from liquid.filter import sequence_filter, with_context

from agent_nodes.expressions.comparisons import MOST_DIGITS, Exact, Number, order_keys, to_number, to_value
from agent_nodes.expressions.expression import BadValue
from agent_nodes.expressions.templating import dates
from agent_nodes.expressions.templating.outputs import (
    JsonText,
    check_size,
    to_json,
    to_printed,
)
from agent_nodes.expressions.templating.rendering import Rendering
from agent_nodes.values import Json, from_external_json, match_unicode_form, without_exponents

WIDEST_INDENT = 8
HTML = regex.compile(r"(?is)<(script|style)\b.*?</\1\s*>|<!--.*?-->|<[a-z/!?][^>]*+>")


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


NUMBER_FILTERS: dict[str, Callable[..., Json]] = {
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


@with_context
@sequence_filter
def _sum(items: Json, key: Json = None, *, context: Rendering) -> Json:
    total: Number = 0
    for item in context.timed(items):
        value = _field(item, key)
        if value is None:
            advice = 'To leave out what is null or absent, write: map: "key" | compact | sum'
            raise BadValue("a number for each item", None, advice)
        total += to_number(value)
    return to_value(total)


@with_context
@sequence_filter
def _sort(items: Json, key: Json = None, *, context: Rendering) -> list[Json]:
    return _sorted(items, key, context, lambda value: value)


@with_context
@sequence_filter
def _sort_natural(items: Json, key: Json = None, *, context: Rendering) -> list[Json]:
    return _sorted(items, key, context, lambda value: to_printed(value).lower())


def _sorted(items: Json, key: Json, context: Rendering, compared: Callable[[Json], Json]) -> list[Json]:
    """Items with nothing to compare come last, as in Liquid."""
    present = [item for item in items if _field(item, key) is not None]
    absent = [item for item in items if _field(item, key) is None]
    if len(present) < 2:
        return present + absent
    keys = order_keys([compared(_field(item, key)) for item in present], context.timed)
    return [present[index] for index in sorted(range(len(present)), key=keys.__getitem__)] + absent


@with_context
@sequence_filter
def _group_by(items: Json, key: Json, *, context: Rendering) -> list[Json]:
    groups: dict[str | None, dict[str, Json]] = {}
    for item in context.timed(items):
        if not isinstance(item, dict):
            raise BadValue("a list of objects", item)
        name = _field(item, key)
        if isinstance(name, list | dict):
            raise BadValue("text, a number or a boolean to group by", name)
        # One system gives an id as 7, another as 7.0 or "7".
        same = int(name) if isinstance(name, float) and name.is_integer() else name
        group = groups.setdefault(None if name is None else to_printed(same), {"name": name, "items": []})
        group["items"].append(item)
    return [group | {"size": len(group["items"])} for group in groups.values()]


def _field(item: Json, key: Json) -> Json:
    """Return the item's value for the key, or the item itself if no key is given."""
    if key is None or item is None:
        return item
    if not isinstance(item, dict):
        raise BadValue("a list of objects", item)
    return item.get(match_unicode_form(item, to_printed(key)))


LIST_FILTERS: dict[str, Callable[..., Json]] = {
    "group_by": _group_by,
    "sort": _sort,
    "sort_natural": _sort_natural,
    "sum": _sum,
}


class Concatenated(list[Json]):
    """Knows its size as JSON, so that a list that is built item by item is not measured again and again."""

    size_bytes: int


def replace_filters(environment: Environment) -> None:
    environment.filters.update(
        NUMBER_FILTERS | dates.FILTERS | LIST_FILTERS,
        concat=_concat,
        join=_join,
        json=_json,
        map=_map,
        parse_json=_parse_json,
        replace=_replace,
        slice=_slice,
        split=_split,
        strip_html=_strip_html,
        uniq=_uniq,
    )


@with_context
def _json(value: Json, indent: int | None = None, *, context: Rendering) -> JsonText:
    if indent is None or not isinstance(value, list | dict | tuple | range):
        return JsonText(to_json(value))
    # Indentation can make deep data many times larger, so it is measured as it is made.
    parts, size = [], 0
    encoder = json.JSONEncoder(ensure_ascii=False, indent=min(int(indent), WIDEST_INDENT))
    for part in encoder.iterencode(json.loads(to_json(value))):
        part = without_exponents(part)
        size += len(part)
        check_size(size, context.limits)
        context.check_time()
        parts.append(part)
    return JsonText("".join(parts))


@with_context
@sequence_filter
def _join(items: Json, separator: Json = " ", *, context: Rendering) -> str:
    separator = to_printed(separator)
    check_size(len(separator) * (len(items) - 1), context.limits)
    texts = []
    for item in items:
        context.check_time()
        texts.append(str(item) if type(item) is int else to_printed(item))
    return str(separator.join(texts))


@with_context
def _concat(left: Json, right: Json, *, context: Rendering) -> Concatenated:
    # This is the one way to make a list larger than its sources, and its items are shared, not copied.
    size = sum(
        one.size_bytes if isinstance(one, Concatenated) else len(to_json(one)) for one in (left, right)
    )
    check_size(size, context.limits)
    result = Concatenated(array.concat(left, list(right) if isinstance(right, range) else right))
    context.check_iterations(len(result))
    result.size_bytes = size
    return result


def _map(items: Json, key: Json) -> Json:
    # For a missing key Liquid gives an object that only equals nil, which `compact` and `if` would keep.
    found = array.map_(items, key)
    return found and [None if one in (None,) else one for one in found]


@with_context
def _replace(text: str, old: Json, new: Json = "", *, context: Rendering) -> str:
    old, new = to_printed(old), to_printed(new)
    check_size(len(text) + text.count(old) * (len(new) - len(old)), context.limits)
    return text.replace(old, new)


@with_context
def _split(text: str, separator: Json, *, context: Rendering) -> Json:
    context.check_iterations(text.count(to_printed(separator)) - 1)
    return string.split(text, separator)


@with_context
def _strip_html(text: str, *, context: Rendering) -> str:
    return HTML.sub("", text, timeout=context.check_time())


@with_context
@sequence_filter
def _uniq(items: Json, key: Json = None, *, context: Rendering) -> list[Json]:
    # Liquid's own compares every item with every other.
    firsts: dict[str, Json] = {}
    for item in items:
        context.check_time()
        identity = item if key is None else item.get(key)
        firsts.setdefault(json.dumps(identity, sort_keys=True, default=str), item)
    return list(firsts.values())


def _slice(value: Json, start: Json, length: Json = 1) -> Json:
    return string.slice_(
        value if isinstance(value, list | tuple | range) else to_printed(value), start, length
    )


def _parse_json(value: Json) -> Json:
    # A webhook's body is parsed already whenever its sender labels it rightly.
    if not isinstance(value, str):
        return value
    try:
        parsed = from_external_json(value.removeprefix("\N{ZERO WIDTH NO-BREAK SPACE}"))
        to_json(parsed)
    except json.JSONDecodeError as error:
        raise BadValue("JSON", value, f"The fault is in line {error.lineno}, column {error.colno}") from None
    except ValueError:
        raise BadValue("JSON whose numbers are finite", value) from None
    except RecursionError:
        raise BadValue("JSON that is nested less deeply", value) from None
    return parsed
