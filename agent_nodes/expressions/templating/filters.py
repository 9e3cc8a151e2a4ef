"""Our replacements for Liquid's filters on numbers, lists and text. The date filters are in `dates`.

Arithmetic is exact, and rejects input that Liquid would treat as 0. As in Liquid, integers produce an
integer, and a decimal produces a decimal.

A running filter cannot be interrupted. So a filter that could take very long, or build something very large,
checks the limits beforehand or as it goes.
"""

import json
import math
from collections.abc import Callable
from fractions import Fraction

import regex
from liquid import Environment
from liquid.builtin.filters import array, string
from liquid.filter import sequence_filter, with_context

from agent_nodes.expressions.comparisons import MAX_DIGITS, Exact, Number, from_number, order_keys, to_number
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

MAX_INDENT = 8
HTML = regex.compile(r"(?is)<(script|style)\b.*?</\1\s*>|<!--.*?-->|<[a-z/!?][^>]*+>")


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


def _plus(left: Json, right: Json) -> Json:
    return from_number(to_number(left) + to_number(right))


def _minus(left: Json, right: Json) -> Json:
    return from_number(to_number(left) - to_number(right))


def _times(left: Json, right: Json) -> Json:
    return from_number(to_number(left) * to_number(right))


def _divided_by(left: Json, right: Json) -> Json:
    dividend, divisor = to_number(left), to_number(right)
    if isinstance(dividend, int) and isinstance(divisor, int):
        return dividend // divisor
    return Exact(Fraction(dividend) / divisor)


def _modulo(left: Json, right: Json) -> Json:
    return from_number(to_number(left) % to_number(right))


def _at_least(value: Json, minimum: Json) -> Json:
    return from_number(max(to_number(value), to_number(minimum)))


def _at_most(value: Json, maximum: Json) -> Json:
    return from_number(min(to_number(value), to_number(maximum)))


def _abs(value: Json) -> Json:
    number = to_number(value)
    return from_number(-number if number < 0 else number)


def _ceil(value: Json) -> int:
    return math.ceil(to_number(value))


def _floor(value: Json) -> int:
    return math.floor(to_number(value))


def _round(value: Json, decimals: Json = 0) -> Json:
    """Round halves away from zero, as on an invoice. Python's `round` would round them to even."""
    number, places = to_number(value), int(to_number(decimals))
    if abs(places) > MAX_DIGITS:
        raise BadValue(f"at most {MAX_DIGITS:,} decimals", decimals)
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
    return from_number(total)


@with_context
@sequence_filter
def _sort(items: Json, key: Json = None, *, context: Rendering) -> list[Json]:
    return _sorted(items, key, context, lambda value: value)


@with_context
@sequence_filter
def _sort_natural(items: Json, key: Json = None, *, context: Rendering) -> list[Json]:
    return _sorted(items, key, context, lambda value: to_printed(value).lower())


def _sorted(items: Json, key: Json, context: Rendering, compared: Callable[[Json], Json]) -> list[Json]:
    """Items whose value is null or absent come last, as in Liquid."""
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
        # Put 7, 7.0 and "7" in one group: systems differ in how they write an id.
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


class _Concatenated(list[Json]):
    """A list that caches its size as JSON, so that appending in a loop does not measure it again."""

    size_bytes: int


@with_context
def _json(value: Json, indent: int | None = None, *, context: Rendering) -> JsonText:
    if indent is None or not isinstance(value, list | dict | tuple | range):
        return JsonText(to_json(value))
    # Indentation can make deep data many times larger, so it is measured as it is made.
    parts, size = [], 0
    encoder = json.JSONEncoder(ensure_ascii=False, indent=min(int(indent), MAX_INDENT))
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
def _concat(left: Json, right: Json, *, context: Rendering) -> _Concatenated:
    # Only this filter makes a list larger than its inputs. Items are shared, so memory use hides the size.
    size = sum(
        one.size_bytes if isinstance(one, _Concatenated) else len(to_json(one)) for one in (left, right)
    )
    check_size(size, context.limits)
    result = _Concatenated(array.concat(left, list(right) if isinstance(right, range) else right))
    context.check_iterations(len(result))
    result.size_bytes = size
    return result


def _map(items: Json, key: Json) -> Json:
    # For a missing key, Liquid returns an object that equals nil, but that `compact` and `if` would keep.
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
    # Liquid's own `uniq` is quadratic.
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
    # A webhook's body is already parsed if its sender set the right content type.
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
