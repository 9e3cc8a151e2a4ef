"""What the supplied modules may ask of the server, through their `_server` module.

These functions run on the event loop, with arguments that the builder's code can choose. So each is pure,
quick, and takes only short text.
"""

import html
import html.entities
from bisect import bisect_left
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from itertools import pairwise
from urllib.parse import urljoin
from zoneinfo import ZoneInfo

from agent_nodes.expressions.templating.dates import is_system_zone

MAX_TEXT_CHARACTERS = 16_384

# A zone's changes in these years are found by sampling it every few days, and bisecting.
LISTED_FROM = int(datetime(1970, 1, 1, tzinfo=UTC).timestamp())
LISTED_UNTIL = int(datetime(2070, 1, 1, tzinfo=UTC).timestamp())
STRIDE_SECONDS = 5 * 86_400

Offset = tuple[int, str | None]
"""Seconds east of UTC, and an abbreviation such as "CEST"."""


def html_entities() -> tuple[dict[str, str], dict[int, str]]:
    """Return the named entities, and the low numbers, some of which do not stand for their own code point."""
    return html.entities.html5, {number: html.unescape(f"&#{number};") for number in range(160)}


def join_url(base: object, url: object) -> str:
    return urljoin(_short_text(base), _short_text(url))


def zone_offset(key: object, timestamp: int) -> Offset:
    return _offset_at(_find_zone(key), timestamp)


def zone_changes(key: object) -> tuple[list[int], list[Offset], int]:
    """Return the instants at which a zone's offsets begin, those offsets, and the end of the list."""
    return _list_changes(_find_zone(key))


LOOK_UPS: dict[str, Callable[..., object]] = {
    function.__name__: function for function in (html_entities, join_url, zone_offset, zone_changes)
}


@cache
def _list_changes(zone: ZoneInfo) -> tuple[list[int], list[Offset], int]:
    instants, offsets = [LISTED_FROM], [_offset_at(zone, LISTED_FROM)]
    for before, after in pairwise(range(LISTED_FROM, LISTED_UNTIL + STRIDE_SECONDS, STRIDE_SECONDS)):
        if _offset_at(zone, after) != offsets[-1]:
            between = range(before, after + 1)
            instants.append(
                between[bisect_left(between, True, key=lambda at: _offset_at(zone, at) != offsets[-1])]
            )
            offsets.append(_offset_at(zone, after))
    return instants, offsets, LISTED_UNTIL


def _offset_at(zone: ZoneInfo, timestamp: int) -> Offset:
    local = datetime.fromtimestamp(timestamp, zone)
    return int((local.utcoffset() or timedelta()).total_seconds()), local.tzname()


def _find_zone(key: object) -> ZoneInfo:
    name = _short_text(key)
    # The original error may name a path on the server.
    with suppress(KeyError, OSError, ValueError):
        if not is_system_zone(name):
            return ZoneInfo(name)
    raise KeyError(f"No time zone found with key {name:.100}")


def _short_text(value: object) -> str:
    if not isinstance(value, str) or len(value) > MAX_TEXT_CHARACTERS:
        raise TypeError(f"expected a string of at most {MAX_TEXT_CHARACTERS:,} characters")
    return value
