"""Converts a column's cells to numbers, dates or booleans.

"1.234" and "01/02/2027" each have two readings. A cell is read under every convention, and the column's other
cells then say which one the file uses: "12,5" is only valid with a decimal comma, and "31/01/2027" only with
the day first. If nothing settles it, the file is refused.
"""

import math
import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal

from agent_nodes.files import ColumnType, Reading
from agent_nodes.values import Json, to_text

Readings = dict[str, Json]
"""A cell's value under each convention in which it is valid."""

MAX_CELL_CHARACTERS = 100
CURRENCY = re.compile(r" ?([$€£¥₹]) ?")
NEGATIVE = re.compile(r"\((.+)\)|(.+)-")
NUMBERS = {
    mark: re.compile(
        rf"(?P<whole>[-+]?(?:\d*|[1-9]\d{{0,2}}(?P<group>[{other} '’])(?:\d{{2,3}}(?P=group))*\d{{3}}))"
        rf"(?:[{mark}](?P<fraction>\d+))?(?P<exponent>[eE][-+]?\d{{1,3}})?",
        re.ASCII,
    )
    for mark, other in (".,", ",.")
}
DATE_ORDERS = ("day_first", "month_first")
YEAR_FIRST = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[T ](.+))?")
YEAR_LAST = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4})(?:,? (.+))?")
WITH_MONTH_NAME = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%b %d, %Y", "%B %d, %Y")
CLOCK = re.compile(r"(\d\d?)(:.+?)(?: ?([AP])M)?", re.IGNORECASE)
BOOLEANS = dict.fromkeys(("true", "yes", "y", "1"), True) | dict.fromkeys(("false", "no", "n", "0"), False)


class BadCellError(Exception):
    """Its message completes 'Row 7 has "x" in the column "y", '."""

    def __init__(self, row: int, why: str) -> None:
        super().__init__(why)
        self.row = row


def convert_column(cells: dict[int, Json], type: ColumnType, reading: Reading) -> list[Json]:
    """Convert the cells, which are keyed by row number. An empty cell becomes null, or "" as text."""
    if type == "text":
        return ["" if cell is None else to_text(cell) for cell in cells.values()]
    filled = {row: cell for row, cell in cells.items() if cell is not None and cell != ""}
    if type == "boolean":
        values = _resolve(filled, _boolean_readings, None, "true, false, yes, no, 1 or 0", "")
    elif type == "date":
        expected = "a date such as 2027-01-31 or 31/01/2027"
        values = _resolve(filled, _date_readings, reading.date_order, expected, "date_order")
    else:
        _require_one_currency(filled)
        values = _resolve(filled, number_readings, reading.decimal_mark, "a number", "decimal_mark")
    if type == "integer" and (row := next((row for row, value in values.items() if value % 1), None)):
        raise BadCellError(row, "which is not a whole number")
    return [values.get(row) for row in cells]


def _resolve(
    cells: dict[int, Json],
    read: Callable[[Json], Readings],
    convention: str | None,
    expected: str,
    option: str,
) -> dict[int, Json]:
    readings = {row: read(cell) for row, cell in cells.items()}
    shown = {next(iter(each)) for each in readings.values() if len(each) == 1}
    chosen = convention or (shown.pop() if len(shown) == 1 else None)
    values = {}
    for row, each in readings.items():
        if chosen in each:
            values[row] = each[chosen]
        elif convention or not each:
            raise BadCellError(row, f"which is not {expected}" + (f' with this "{option}"' if each else ""))
        elif len(set(each.values())) > 1:
            raise BadCellError(
                row, f'which could be {" or ".join(map(to_text, each.values()))}. Set "{option}"'
            )
        else:
            values[row] = next(iter(each.values()))
    return values


def _plain(cell: Json) -> str:
    """Return the cell's text, with full-width digits and no-break spaces as ordinary ones."""
    text = to_text(cell).strip()
    if len(text) > MAX_CELL_CHARACTERS:
        return ""
    # NFKC would also turn a footnote's ² or a ½ into digits.
    if text.isascii() or any(unicodedata.category(character) == "No" for character in text):
        return text
    return unicodedata.normalize("NFKC", text).replace("\N{MINUS SIGN}", "-")


def number_readings(cell: Json) -> Readings:
    """Return the cell's value with each decimal mark that it can have."""
    if type(cell) in (int, float):
        return dict.fromkeys(NUMBERS, cell)
    text = CURRENCY.sub("", _plain(cell), count=1)
    if negative := NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    readings = {}
    for mark, pattern in NUMBERS.items():
        if (found := pattern.fullmatch(text)) and (found["whole"].strip("+-") or found["fraction"]):
            whole = found["whole"].replace(found["group"], "") if found["group"] else found["whole"]
            exact = Decimal(f"{whole}.{found['fraction'] or 0}{found['exponent'] or ''}")
            if math.isfinite(exact):
                readings[mark] = int(exact) if exact == exact.to_integral_value() else float(exact)
    return readings


def _require_one_currency(cells: dict[int, Json]) -> None:
    first = None
    for row, cell in cells.items():
        if (
            isinstance(cell, str)
            and (found := CURRENCY.search(cell))
            and found[1] != (first := first or found[1])
        ):
            raise BadCellError(row, f"but an earlier row is in {first}")


def _boolean_readings(cell: Json) -> Readings:
    word = _plain(cell).lower()
    return {"word": BOOLEANS[word]} if word in BOOLEANS else {}


def _date_readings(cell: Json) -> Readings:
    text, readings = _plain(cell), {}
    if found := YEAR_FIRST.fullmatch(text):
        with suppress(ValueError):
            return dict.fromkeys(DATE_ORDERS, _iso(found[1], found[3], found[4], found[5]))
    elif found := YEAR_LAST.fullmatch(text):
        first, separator, second, year, clock = found.groups()
        with suppress(ValueError):
            readings["day_first"] = _iso(year, second, first, clock)
        # Nobody writes the month first with dots.
        if separator != ".":
            with suppress(ValueError):
                readings["month_first"] = _iso(year, first, second, clock)
    else:
        for format in WITH_MONTH_NAME:
            with suppress(ValueError):
                day = datetime.strptime(text, format).date()  # noqa: DTZ007 - only the day is used
                return dict.fromkeys(DATE_ORDERS, day.isoformat())
    return readings


def _iso(year: str, month: str, day: str, clock: str | None) -> str:
    when = date(int(year), int(month), int(day))
    if clock is None:
        return when.isoformat()
    if not (found := CLOCK.fullmatch(clock)) or (found[3] and int(found[1]) > 12):
        raise ValueError(clock)
    hour = int(found[1]) % 12 + 12 * (found[3].upper() == "P") if found[3] else int(found[1])
    return datetime.combine(when, time.fromisoformat(f"{hour:02}{found[2]}")).isoformat()
