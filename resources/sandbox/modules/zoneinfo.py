"""Time zones with daylight saving time. The database is the server's.

The sandbox's datetimes accept only fixed offsets. So a datetime in a zone has the fixed offset that applies
at its instant, and `_zones` remembers which zone that `timezone` object came from. `rewriting.py` routes
everything that could change the offset through `call`, `add`, `add_up` and `subtract`.
"""

from bisect import bisect_right
from datetime import datetime, timedelta, timezone

import _server

ZoneInfoNotFoundError = KeyError

_DAY_SECONDS = 86_400
_by_key = {}
_zones = {}


def ZoneInfo(key):
    # This is a function because Monty cannot ask the server anything from inside `__new__`.
    if key not in _by_key:
        _by_key[key] = _Zone(key, *_server.zone_changes(key))
    return _by_key[key]


class _Zone:
    def __init__(self, key, instants, offsets, end):
        self.key, self._instants, self._end, self._known = key, instants, end, {}
        self._offsets = [self._fixed(offset) for offset in offsets]

    def __str__(self):
        return self.key

    def __repr__(self):
        return f"zoneinfo.ZoneInfo(key={self.key!r})"

    def utcoffset(self, dt):
        return self._localize(dt).utcoffset()

    def tzname(self, dt):
        return self._localize(dt).tzname()

    def _at(self, timestamp):
        """Return the offset at an instant. Only for a distant one must the server be asked."""
        if self._instants[0] <= timestamp < self._end:
            return self._offsets[bisect_right(self._instants, timestamp) - 1]
        return self._fixed(_server.zone_offset(self.key, int(timestamp // 1)))

    def _fixed(self, offset):
        if offset not in self._known:
            self._known[offset] = timezone(timedelta(seconds=offset[0]), offset[1])
            _zones[id(self._known[offset])] = self
        return self._known[offset]

    def _localize(self, dt, fold=0):
        """Read a datetime's fields as a time in this zone. `fold` chooses if it is repeated or skipped."""
        wall = dt.replace(tzinfo=timezone.utc).timestamp()
        offsets = [self._at(wall - _DAY_SECONDS), self._at(wall + _DAY_SECONDS)]
        if offsets[0] is not offsets[1]:
            fitting = [
                each for each in offsets if self._at(wall - each.utcoffset(None).total_seconds()) is each
            ]
            offsets = fitting or offsets
        return dt.replace(tzinfo=offsets[-1 if fold else 0])


def _zone_of(value):
    if isinstance(value, datetime):
        value = value.tzinfo
    return value if isinstance(value, _Zone) else _zones.get(id(value))


def _is_repeated(dt):
    """Return Python's `fold`: whether this is the second time that the clock shows this time."""
    zone = _zone_of(dt)
    return zone is not None and zone._localize(dt).tzinfo is not dt.tzinfo


def _find_zone(args, kwargs):
    """Return the zone among the arguments, if any, and the arguments with UTC in its place."""
    for value in [*args, *kwargs.values()]:
        zone = None if isinstance(value, datetime) else _zone_of(value)
        if zone is not None:
            args = [timezone.utc if each is value else each for each in args]
            return (
                zone,
                args,
                {name: timezone.utc if each is value else each for name, each in kwargs.items()},
            )
    return None, args, kwargs


def call(owner, name, invoke, /, *args, **kwargs):
    """Return `owner.name(*args, **kwargs)`, which is what `invoke` does, with a zone allowed in them."""
    if owner is not datetime and not isinstance(owner, datetime):
        return invoke(owner, *args, **kwargs)
    fold = kwargs.pop("fold", name == "replace" and _is_repeated(owner))
    zone, args, kwargs = _find_zone(args, kwargs)
    result = invoke(owner, *args, **kwargs)
    if name in ("now", "astimezone", "fromtimestamp"):
        return result if zone is None else result.astimezone(zone._at(result.timestamp()))
    if zone is None and name == "replace" and "tzinfo" not in kwargs:
        zone = _zone_of(owner)
    return result if zone is None else zone._localize(result, fold)


def add(left, right):
    return _on_the_wall(left + right)


def add_up(iterable, /, start=0):
    """Stands in for the built-in `sum`."""
    if not isinstance(start, (datetime, timedelta)):
        return sum(iterable, start)
    for each in iterable:
        start = add(start, each)
    return start


def subtract(left, right):
    if isinstance(right, datetime) and _zone_of(right) is not None and _zone_of(right) is _zone_of(left):
        return left.replace(tzinfo=None) - right.replace(tzinfo=None)
    return _on_the_wall(left - right)


def _on_the_wall(value):
    zone = _zone_of(value) if isinstance(value, datetime) else None
    return value if zone is None else zone._localize(value)
