"""The template filters that format, parse, shift and subtract dates.

A value is a day (`date`) or a time (`datetime`). A time without an offset is treated as UTC, but stays naive
so that a `wait` node's `timezone` can still apply to it. Nothing here depends on the machine's time zone.

`read_date` accepts only unambiguous input. General-purpose parsers guess instead: they read 03.04.2027 and
13.04.2027 by different rules, resolve "EST" by the machine's zone, and reverse the sign of GMT+0200.
"""

import calendar
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from fractions import Fraction
from typing import Self
from zoneinfo import ZoneInfo

from liquid.filter import with_context

from agent_nodes.expressions.comparisons import read_number, to_number
from agent_nodes.expressions.expression import BadValue
from agent_nodes.expressions.templating.outputs import to_printed
from agent_nodes.expressions.templating.rendering import Rendering
from agent_nodes.values import Json

MAX_DATE_LENGTH = 1_000
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MAX_UNIX_SECONDS = 10**11
"""This is in the year 5138, so a larger number is probably in milliseconds."""

MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SYSTEM_ZONE_NAMES = ("localtime", "posixrules")
"""Entries in the time zone database that are aliases for the machine's own zone."""

OFFSET = re.compile(r"(?ai)(?:gmt|utc?)?(?P<sign>[+-])(?P<hours>\d\d?)(?::?(?P<minutes>[0-5]\d))?")
SPREADSHEET_DAY = re.compile(r"[2-6]\d{4}(\.\d+)?")
"""Spreadsheets count days from 30 December 1899. As Unix time, every such date would be 1 January 1970."""
DATE_IN_DIGITS = re.compile(r"\d{8}|\d{6}|(19|20)\d\d")
ISO = re.compile(
    r"(?a)(?:\d{4}-\d\d-\d\d|\d{8}(?=T)|\d{4}-W\d\d-\d)(?P<time>[T ]\d[\d:.,]*(?:Z|[+-]\d\d(?::?\d\d)?)?)?"
)
# As in "Thu Jul 01 2027 14:00:00 GMT+0200 (Central European Summer Time)" and "… 14:00:00 +0200 CEST".
ZONE = re.compile(
    r"(?<![a-z])(?:(?P<offset>(?:gmt|utc?)?[+-]\d\d?(?::?\d\d)?)(?: \(.*\)$| [a-z]{3,5}$)?|z|gmt|utc?)"
    r"(?P<year> \d{4})?$"
)
TIME = re.compile(
    r"(?:^|(?<=\d)[t:]|,? (?:at )?)(?P<hour>\d\d?)(?=:\d\d|\ ?[ap]\.?m\b)"
    r"(?::(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,](?P<decimals>\d+))?)?)?(?: ?(?P<half>[ap])\.?m\b\.?)?"
)
_DAY, _MONTH, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?", r"(?P<year>\d{4})"
DAY_FORMS = [
    re.compile(rf"(?:(?P<weekday>[a-z]{{3,9}})\.?,? )??{form}")
    for form in (
        rf"{_YEAR}[-/.](?P<month>\d\d?|[a-z]{{3,9}})[-/.]{_DAY}",
        rf"{_DAY}\.?[-/ ]?(?:of )?{_MONTH},?[-/ ]?{_YEAR}",
        rf"{_MONTH}[- ]{_DAY}(?:, ?|[- ]){_YEAR}",
        rf"{_MONTH},? {_YEAR}",
        rf"{_YEAR}-(?P<month>\d\d)",
    )
]

DIRECTIVE = re.compile(r"%[-_0^#]*\d*[EO]?(:z|.)", re.DOTALL)
SHORTHANDS = {
    "F": "%Y-%m-%d",
    "T": "%H:%M:%S",
    "R": "%H:%M",
    "D": "%m/%d/%y",
    "e": "%d",
    "L": "%f",
    ":z": "%z",
}
UNIX_FORMATS = {"%s": 1, "%Q": 1_000}

SECONDS_IN = {"seconds": 1, "minutes": 60, "hours": 3_600}
DAYS_IN = {"days": 1, "weeks": 7}
MONTHS_IN = {"months": 1, "years": 12}
UNITS = (*SECONDS_IN, *DAYS_IN, *MONTHS_IN, "working_days")


class _DateText(str):
    """The result of a date filter: ISO 8601 text that keeps its full time zone for the next filter."""

    when: date

    def __new__(cls, when: date) -> Self:
        text = super().__new__(cls, when.isoformat())
        text.when = when
        return text


@with_context
def _date(value: Json, format: Json, *, context: Rendering) -> str:
    when = _as_instant(read_date(value, context.now))

    def fill_in(directive: re.Match[str]) -> str:
        # The C library would take %s, %z and %Z from the machine's zone, and lacks %:z, %Q and %L.
        match directive[1]:
            case "s":
                return str((when - EPOCH) // timedelta(seconds=1))
            case "z" | "Z":
                return f"%{directive[1]}"
            case ":z":
                return f"{when:%z}"[:3] + ":" + f"{when:%z}"[3:5]
            case "Q":
                return str((when - EPOCH) // timedelta(milliseconds=1))
            case "L":
                return f"{when.microsecond // 1_000:03}"
        return directive[0]

    return when.strftime(DIRECTIVE.sub(fill_in, _read_format(format)))


@with_context
def _parse_date(value: Json, format: Json, zone: Json = None, *, context: Rendering) -> _DateText:
    if zone is None:
        return _DateText(_read_formatted(value, _read_format(format), context.now))
    tz = read_zone(zone)
    when = _as_time(_read_formatted(value, _read_format(format), context.now.astimezone(tz)))
    return _DateText(_to_zone(when if when.tzinfo else when.replace(tzinfo=tz), tz))


@with_context
def _in_zone(value: Json, zone: Json, *, context: Rendering) -> _DateText:
    when, tz = read_date(value, context.now), read_zone(zone)
    # A day is the same in every zone. Read as midnight UTC, it would be the day before in America.
    instant = _as_instant(when) if isinstance(when, datetime) else datetime.combine(when, time.min, tz)
    return _DateText(_to_zone(instant, tz))


@with_context
def _date_add(
    value: Json, amount: Json, unit: Json = "days", *, holidays: Json = (), context: Rendering
) -> _DateText:
    when, count, unit = read_date(value, context.now), to_number(amount), read_unit(unit)
    if unit in SECONDS_IN:
        start = _as_time(when)
        elapsed = timedelta(microseconds=round(count * SECONDS_IN[unit] * 1_000_000))
        # Add in UTC. Python adds wall-clock time, which skips or repeats an hour twice a year.
        return _DateText(
            (start.astimezone(UTC) + elapsed).astimezone(start.tzinfo) if start.tzinfo else start + elapsed
        )
    if count.denominator != 1:
        raise BadValue(f"a whole number of {unit}", amount)
    if unit in DAYS_IN:
        moved = when + timedelta(days=int(count) * DAYS_IN[unit])
    elif unit in MONTHS_IN:
        moved = _add_months(when, int(count) * MONTHS_IN[unit])
    else:
        day = when.toordinal()
        moved = when + timedelta(days=_WorkingDays(holidays, context).after(day, int(count)) - day)
    return _DateText(_to_zone(moved, moved.tzinfo) if isinstance(moved, datetime) and moved.tzinfo else moved)


@with_context
def _date_diff(
    value: Json, since: Json, unit: Json = "days", *, holidays: Json = (), context: Rendering
) -> int:
    """Count the whole units from `since` to `value`. The count is negative if `value` is earlier."""
    end, start, unit = read_date(value, context.now), read_date(since, context.now), read_unit(unit)
    if unit in SECONDS_IN:
        elapsed = _as_instant(end, start).astimezone(UTC) - _as_instant(start, end).astimezone(UTC)
        return int(elapsed / timedelta(seconds=SECONDS_IN[unit]))
    end, start = _on_same_calendar(end, start)
    if unit in DAYS_IN:
        return int((end - start) / timedelta(days=DAYS_IN[unit]))
    if unit in MONTHS_IN:
        months = (end.year - start.year) * 12 + end.month - start.month
        if months > 0 and _add_months(start, months) > end:
            months -= 1
        elif months < 0 and _add_months(start, months) < end:
            months += 1
        return int(months / MONTHS_IN[unit])
    return _WorkingDays(holidays, context).between(start.toordinal(), end.toordinal())


FILTERS: dict[str, Callable[..., Json]] = {
    "date": _date,
    "date_add": _date_add,
    "date_diff": _date_diff,
    "in_zone": _in_zone,
    "parse_date": _parse_date,
}


def read_date(value: Json, now: datetime) -> date:
    """Return a `date` for a day, or a `datetime` for a time, which is naive if the value has no zone."""
    if isinstance(value, _DateText):
        return value.when
    if value in ("now", "today"):
        return now
    if read_number(value) is not None:
        return _read_unix_time(value)
    if isinstance(value, str) and len(value) <= MAX_DATE_LENGTH:
        text = " ".join(value.split())
        with suppress(ValueError):
            if iso := ISO.fullmatch(text):
                return datetime.fromisoformat(text) if iso["time"] else date.fromisoformat(text)
            return _read_words(text.lower(), now)
    advice = 'Say how it is written, as in parse_date: "%d.%m.%Y"'
    raise BadValue("a date that can mean only one thing", value, advice if isinstance(value, str) else "")


def _read_formatted(value: Json, format: str, now: datetime) -> date:
    """Parse with `strptime` directives. If the format lacks the year or the whole day, use that of `now`."""
    if format in UNIX_FORMATS:
        return _after_epoch(Fraction(to_number(value), UNIX_FORMATS[format]))
    plain = DIRECTIVE.sub(lambda found: SHORTHANDS.get(found[1], f"%{found[1]}"), format)
    letters = set(DIRECTIVE.findall(plain))
    if "Z" in letters:
        # strptime accepts the names of the machine's own zone, and then ignores them.
        advice = 'A name such as "CST" stands for several zones. Use %z, or give the zone after the format'
        raise BadValue("a format without %Z", format, advice)
    if "p" in letters and "I" not in letters:
        # With %H, strptime accepts "PM" and then ignores it.
        raise BadValue("a format that has %I for the hour if it has %p", format)
    text = to_printed(value).strip()
    if letters.isdisjoint("YyGcx"):
        known = "%Y-%m-%d " if letters.isdisjoint("mbBdjUWV") else "%Y "
        text, plain = now.strftime(known) + text, known + plain
    if isinstance(value, str | int) and len(text) <= MAX_DATE_LENGTH:
        with suppress(ValueError, re.error):
            when = datetime.strptime(text, plain)  # noqa: DTZ007 - a time without an offset stays so
            return when.date() if letters.isdisjoint("HIMSzcX") else when
    raise BadValue("a date that fits its format", value)


def is_system_zone(name: str) -> bool:
    return name.lower().rpartition("/")[2] in SYSTEM_ZONE_NAMES


def read_zone(name: Json) -> tzinfo:
    if isinstance(name, str) and not is_system_zone(name):
        with suppress(LookupError, OSError, ValueError):
            return _read_offset(name) if OFFSET.fullmatch(name) else ZoneInfo(name)
    raise BadValue('a time zone such as "Europe/Amsterdam" or "+02:00"', name)


def read_unit(name: Json) -> str:
    """Return the canonical name of a unit. Forms such as "day" and "working days" are accepted."""
    if isinstance(name, str) and (unit := name.replace(" ", "_").removesuffix("s") + "s") in UNITS:
        return unit
    raise BadValue(f"one of the units {', '.join(UNITS)}", name)


def _read_unix_time(value: Json) -> datetime:
    seconds = to_number(value)
    if DATE_IN_DIGITS.fullmatch(to_printed(value)):
        advice = 'Write parse_date: "%Y%m%d" if it is a day, or parse_date: "%s" if it is Unix time'
        raise BadValue("a date that can mean only one thing", value, advice)
    if SPREADSHEET_DAY.fullmatch(to_printed(value)):
        advice = (
            'For a spreadsheet\'s day, write "1899-12-30" | date_add: day; for Unix time, parse_date: "%s"'
        )
        raise BadValue("a date that can mean only one thing", value, advice)
    if not -MAX_UNIX_SECONDS < seconds < MAX_UNIX_SECONDS:
        raise BadValue("Unix time in seconds", value, 'For milliseconds, write parse_date: "%Q"')
    return _after_epoch(seconds)


def _after_epoch(seconds: int | Fraction) -> datetime:
    return EPOCH + timedelta(microseconds=round(seconds * 1_000_000))


def _read_words(text: str, now: datetime) -> date:
    """Parse a lower-cased date in words. The time may precede the year: "thu jul 1 14:00:00 utc 2027"."""
    clock = TIME.search(text)
    if clock is None:
        return _read_day(text)
    before, after, zone = text[: clock.start()], text[clock.end() :], None
    if named := ZONE.search(after):
        zone = _read_offset(named["offset"]) if named["offset"] else UTC
        after = after[: named.start()] + (named["year"] or "")
    day = " ".join(f"{before} {after}".split()).strip(", ")
    return datetime.combine(_read_day(day) if day else now.date(), _read_time(clock), zone)


def _read_day(text: str) -> date:
    found = next(filter(None, (form.fullmatch(text) for form in DAY_FORMS)), None)
    if found is None:
        raise ValueError("not a day")
    month = int(found["month"]) if found["month"].isdigit() else _index_of_name(found["month"], MONTHS) + 1
    day = date(int(found["year"]), month, int(found.groupdict().get("day", 1)))
    if found["weekday"] and _index_of_name(found["weekday"], WEEKDAYS) != day.weekday():
        raise ValueError("the weekday is that of another day")
    return day


def _read_time(clock: re.Match[str]) -> time:
    hour = int(clock["hour"])
    if clock["half"]:
        if not 1 <= hour <= 12:
            raise ValueError("not an hour of half a day")
        hour = hour % 12 + (12 if clock["half"] == "p" else 0)
    microseconds = int((clock["decimals"] or "").ljust(6, "0")[:6])
    return time(hour, int(clock["minute"] or 0), int(clock["second"] or 0), microseconds)


def _read_offset(text: str) -> timezone:
    found = OFFSET.fullmatch(text)
    if found is None:
        raise ValueError("not an offset")
    ahead = timedelta(hours=int(found["hours"]), minutes=int(found["minutes"] or 0))
    return timezone(-ahead if found["sign"] == "-" else ahead)


def _index_of_name(word: str, names: tuple[str, ...]) -> int:
    """Return the index of a name that may be abbreviated, such as "sept"."""
    return [name.startswith(word) for name in names].index(True)


class _WorkingDays:
    """Monday to Friday, except holidays. Days are given as ordinals, of which day 1 is a Monday."""

    def __init__(self, holidays: Json, context: Rendering) -> None:
        if not isinstance(holidays, list | tuple):
            raise BadValue("a list of dates as holidays", holidays)
        days = (read_date(holiday, context.now) for holiday in context.timed(holidays))
        self._holidays = sorted({day.toordinal() for day in days if day.weekday() < calendar.SATURDAY})

    def between(self, start: int, end: int) -> int:
        """Count the working days from `start` (exclusive) to `end`. Backwards, the count is negative."""
        if end < start:
            start, end = start - 1, end - 1
        return self._up_to(end) - self._up_to(start)

    def after(self, start: int, count: int) -> int:
        if count == 0:
            return start
        wanted = self._up_to(start) + count if count > 0 else self._up_to(start - 1) + count + 1
        return bisect_left(range(date.max.toordinal() + 1), wanted, key=self._up_to)

    def _up_to(self, day: int) -> int:
        weeks, rest = divmod(day, 7)
        return weeks * 5 + min(rest, 5) - bisect_right(self._holidays, day)


def _read_format(format: Json) -> str:
    if not isinstance(format, str) or len(format) > MAX_DATE_LENGTH:
        raise BadValue(f'a format such as "%Y-%m-%d", of at most {MAX_DATE_LENGTH:,} characters', format)
    return format


def _as_time(when: date) -> datetime:
    return when if isinstance(when, datetime) else datetime.combine(when, time.min)


def _as_instant(when: date, other: date | None = None) -> datetime:
    """Return an aware time. A day starts at midnight in the zone of `other`, or else in UTC."""
    if isinstance(when, datetime):
        return when if when.tzinfo else when.replace(tzinfo=UTC)
    return datetime.combine(when, time.min, getattr(other, "tzinfo", None) or UTC)


def _to_zone(instant: datetime, zone: tzinfo) -> datetime:
    # Go through UTC, so that a time that the clocks skip in spring becomes one that exists.
    return instant.astimezone(UTC).astimezone(zone)


def _on_same_calendar(end: date, start: date) -> tuple[date, date]:
    """Return both as naive times in the zone of `end`, or as days if either is only a day."""
    if isinstance(end, datetime) and isinstance(start, datetime):
        start = _as_instant(start).astimezone(end.tzinfo or UTC)
        return end.replace(tzinfo=None), start.replace(tzinfo=None)
    return date.fromordinal(end.toordinal()), date.fromordinal(start.toordinal())


def _add_months(when: date, months: int) -> date:
    """Clamp to the end of the month: one month after 31 January is the last day of February."""
    year, month = divmod(when.year * 12 + when.month - 1 + months, 12)
    if not date.min.year <= year <= date.max.year:
        raise OverflowError
    return when.replace(year, month + 1, min(when.day, calendar.monthrange(year, month + 1)[1]))
