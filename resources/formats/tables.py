"""Reads a table as people really save it, and gives a list of objects by header.

A sheet often has more than its table: a title, empty rows, the header again on each printed page, totals and
a footnote. Those are left out, each with a note for the step's log. Where a row could be data or not, the
file is refused with the row's number, because a guess would be a wrong result that nobody sees.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from statistics import median_low
from typing import NamedTuple

from agent_nodes.errors import did_you_mean
from agent_nodes.files import File, Reading
from agent_nodes.limits import Limits
from agent_nodes.values import Json, from_external_json, to_nfc, to_text
from resources.formats.column_types import BadCellError, convert_column, number_readings
from resources.formats.detection import UnreadableError, detect_format, open_text
from resources.formats.grids import Cell, Grid, Workbook, column_letter, read_csv

HEADER_SEARCH_ROWS = 30
YEAR = re.compile(r"(19|20)\d\d")
DATA = re.compile(r"[-+]?\d[\d.,/:T -]*|\S+@\S+\.\w+")
"""A number, a date or an email address, none of which is likely to be a column's name."""
TOTAL = re.compile(
    r"((.+ |sub-?)?totals?|sum|(zwischen)?summe|gesamt(summe|ergebnis)?|totaal|totale|total général"
    r"|suma|итого|合计|合計):?",
    re.IGNORECASE,
)
JSON_START = re.compile(r"\s*(\{\s*[\"'}]|\[\s*[{\]])")
MARKUP_START = re.compile(r"\s*<(!doctype|html|table|\?xml)", re.IGNORECASE)

Note = Callable[[str], None]


class Row(NamedTuple):
    number: int
    cells: list[Cell]

    @property
    def filled(self) -> int:
        return sum(cell != "" for cell in self.cells)


def read_rows(file: File, data: bytes, reading: Reading, limits: Limits, note: Note) -> list[dict[str, Json]]:
    format = detect_format(file, data, limits)
    if format == "Excel":
        records = _read_grid(Workbook(data).choose_sheet(reading.sheet).grid, reading, note)
    elif format != "text":
        raise UnreadableError(f'it is a {format} file, which has no rows. Use "as: text"')
    elif JSON_START.match(text := open_text(file, data, reading.encoding)) or file.name.lower().endswith(
        (".jsonl", ".ndjson", ".json")
    ):
        records = _read_json(text, reading)
    elif MARKUP_START.match(text):
        raise UnreadableError("it is HTML or XML. Open it in a spreadsheet program, and save it as .xlsx")
    else:
        records = _read_grid(read_csv(text, reading.separator), reading, note)
    _convert(records, reading)
    return list(records.values())


def _read_grid(grid: Grid, reading: Reading, note: Note) -> dict[int, dict[str, Json]]:
    """Return the table's records, by row number."""
    rows = [Row(number, cells) for number, cells in enumerate(grid, 1) if cells.count("") < len(cells)]
    if not rows:
        raise UnreadableError("it is empty")
    header = _find_header(rows) if reading.header_row is None else _row_numbered(rows, reading.header_row)
    if header.number > rows[0].number:
        note(f"The header is in row {header.number}. The rows above it were left out.")
    body = _without_repeats([row for row in rows if row.number > header.number], header, note)
    body = _without_totals(_without_footnotes(body, note), note)
    if reading.header_row is None:
        _require_one_table(body)
    columns = _name_columns(header, body, reading)
    _require_whole_rows([row for row in body if len(row.cells) <= max(columns)], body)
    return {
        number: {name: cells[index] if index < len(cells) else "" for index, name in columns.items()}
        for number, cells in body
    }


def _require_whole_rows(short: list[Row], body: list[Row]) -> None:
    """Some programs leave out a CSV row's last cells if they are empty. Other short rows mean damage."""
    if lone := next((row for row in short if len(row.cells) == 1), None):
        raise UnreadableError(
            f'row {lone.number:,} ("{lone.cells[0]!s:.60}") has one cell, but the table has several columns. '
            "A cell with a line break must be in quotes"
        )
    if len(body) > 1 and short == body[-1:]:
        raise UnreadableError(
            f"row {short[0].number:,} has fewer cells than the rest, so the file may be cut off"
        )


def _row_numbered(rows: list[Row], number: int) -> Row:
    header = next((row for row in rows if row.number == number), Row(number, []))
    if number and not header.cells:
        raise UnreadableError(f'row {number:,} is empty, but "header_row" says that it is the header')
    return header


def _find_header(rows: list[Row]) -> Row:
    """Return the first row that is over half as full as the fullest. Any above it are titles."""
    sample = rows[:HEADER_SEARCH_ROWS]
    fullest = max(row.filled for row in sample)
    index = next(index for index, row in enumerate(sample) if row.filled > fullest / 2)
    above, header, below = sample[:index], sample[index], sample[index + 1 :]
    advice = 'Give the header\'s row as "header_row". If there is none, set it to 0 and list the "columns"'
    for cell in map(to_text, header.cells):
        if DATA.fullmatch(cell) and not YEAR.fullmatch(cell):
            raise UnreadableError(
                f'row {header.number} has "{cell:.60}", so it seems not to be a header. {advice}'
            )
    # The rows above may be the real table, and this one only a row with stray separators.
    if above and _follows(above[-1], header):
        usual = median_low(row.filled for row in below) if below else 0
        if usual <= max(row.filled for row in above):
            raise UnreadableError(f"the header could be row {above[0].number} or {header.number}. {advice}")
    # A first row that stands apart may be a title that is as wide as the table.
    if len(below) > 1 and not _follows(header, below[0]) and _follows(below[0], below[1]):
        could_be_names = not any(DATA.fullmatch(to_text(cell)) for cell in below[0].cells)
        if could_be_names and header.filled <= min(2, below[0].filled):
            raise UnreadableError(f"the header could be row {header.number} or {below[0].number}. {advice}")
    return header


def _follows(earlier: Row, later: Row) -> bool:
    return later.number == earlier.number + 1


def _without_repeats(body: list[Row], header: Row, note: Note) -> list[Row]:
    # Files that were joined end to end also repeat their byte order mark.
    def is_header(row: Row) -> bool:
        first = row.cells[0]
        return row.cells[1:] == header.cells[1:] and [to_text(first).strip('\ufeff"')] == header.cells[:1]

    if repeats := [row.number for row in body if is_header(row)]:
        note(f"Rows that repeat the header were left out: {', '.join(map(str, repeats)):.200}.")
    return [row for row in body if not is_header(row)] if repeats else body


def _without_footnotes(body: list[Row], note: Note) -> list[Row]:
    """Leave out lone cells below the table and an empty row, if no row of the table is like them."""
    end = len(body)
    while end and body[end - 1].filled == 1:
        end -= 1
    if not 0 < end < len(body) or _follows(body[end - 1], body[end]):
        return body
    if any(row.filled == 1 for row in body[:end]):
        return body
    note(f'The note below the table was left out, from row {body[end].number:,}: "{_label(body[end]):.100}".')
    return body[:end]


def _without_totals(body: list[Row], note: Note) -> list[Row]:
    """Leave out each row that is called a total and has a column's sum. Total is also a company."""
    labelled = {row.number for row in body if TOTAL.fullmatch(_label(row))}
    if not labelled:
        return body
    kept, totals = [], []
    overall, since_last_total = Counter[tuple[int, str]](), Counter[tuple[int, str]]()
    for row in body:
        numbers = {
            (index, mark): number
            for index, cell in enumerate(row.cells)
            for mark, number in number_readings(cell).items()
        }
        has_only_numbers = len({index for index, _ in numbers}) == row.filled - 1
        if row.number in labelled and has_only_numbers and _has_a_sum(numbers, overall, since_last_total):
            totals.append(row.number)
            since_last_total.clear()
        else:
            kept.append(row)
            overall.update(numbers)
            since_last_total.update(numbers)
    if totals:
        note(f"Rows of totals were left out: {', '.join(map(str, totals)):.200}.")
    return kept


def _has_a_sum(numbers: dict[tuple[int, str], Json], *sums: Counter[tuple[int, str]]) -> bool:
    """The keys are a column and a decimal mark. The cells may have been rounded after they were summed."""
    return any(
        number and math.isclose(number, each[key], rel_tol=1e-3)
        for key, number in numbers.items()
        for each in sums
    )


def _require_one_table(body: list[Row]) -> None:
    """Refuse a row of words, after an empty row, below columns that have only numbers or dates."""
    numeric = (
        {index for index, cell in enumerate(body[0].cells) if DATA.fullmatch(to_text(cell))}
        if body
        else set()
    )
    gaps = {later.number for earlier, later in pairwise(body) if not _follows(earlier, later)}
    for row in body if gaps else ():
        words = {
            index for index, cell in enumerate(row.cells) if cell != "" and not DATA.fullmatch(to_text(cell))
        }
        if row.number in gaps and len(words) == row.filled > 1 and words & numeric:
            raise UnreadableError(
                f"a second table seems to begin in row {row.number:,}. Give each table its own sheet, "
                'or set "header_row" to read all the rows below it as one'
            )
        numeric -= words


def _label(row: Row) -> str:
    return next(to_text(cell) for cell in row.cells if cell != "")


def _name_columns(header: Row, body: list[Row], reading: Reading) -> dict[int, str]:
    """Return the name of each column that is in use, by its index."""
    names = {index: " ".join(to_text(cell).split()) for index, cell in enumerate(header.cells) if cell != ""}
    nameless: dict[int, Row] = {}
    for row in body:
        for index, cell in enumerate(row.cells):
            if index not in names and cell != "":
                nameless.setdefault(index, row)
    if reading.columns:
        used = sorted(names.keys() | nameless.keys())
        span = range(used[0], used[-1] + 1)
        if len(reading.columns) not in (len(used), len(span)):
            raise UnreadableError(f'it has {len(used)} columns, but "columns" names {len(reading.columns)}')
        names = dict(zip(used if len(used) == len(reading.columns) else span, reading.columns, strict=True))
    elif nameless.keys() == {0} and len(names) > 1:
        # pandas and R leave the column of row labels without a name.
        names = {0: "column_1"} | names
    elif nameless:
        index, row = min(nameless.items())
        raise UnreadableError(
            f'cell {column_letter(index)}{row.number} has "{row.cells[index]!s:.60}", but its column has no '
            f"name in row {header.number}. In a CSV, a cell that contains the separator must be in quotes. "
            'If the header is elsewhere or incomplete, set "header_row" or "columns"'
        )
    spellings = _spellings(list(names.values()), reading)
    seen: dict[str, int] = {}
    for index, name in names.items():
        if (first := seen.setdefault(name, index)) != index:
            raise UnreadableError(
                f'columns {column_letter(first)} and {column_letter(index)} are both called "{name:.100}". '
                'Rename one, or list all the names as "columns"'
            )
    return {index: spellings.get(name, name) for index, name in names.items()}


def _spellings(names: list[str], reading: Reading) -> dict[str, str]:
    """Match each name in `types` to a column, so that "E-Mail" in one export is "email" as in the last."""
    spellings = {}
    for wanted in reading.types:
        alike = [name for name in names if _folded(name) == _folded(wanted) and name not in reading.types]
        if wanted in names:
            continue
        if len(set(alike)) != 1 or alike[0] in spellings:
            listed = ", ".join(f'"{name:.60}"' for name in names[:30])
            raise UnreadableError(
                f'"types" names the column "{wanted:.100}", which it does not have.'
                f"{did_you_mean(wanted, names)} Its columns are {listed}"
            )
        spellings[alike[0]] = wanted
    return spellings


def _folded(name: str) -> str:
    return re.sub(r"[\s_-]", "", to_nfc(name).casefold())


def _read_json(text: str, reading: Reading) -> dict[int, dict[str, Json]]:
    """Read JSON Lines, or one JSON list. Return the objects by their line, or their place in the list."""
    records = {}
    for number, value in _json_values(text):
        if not isinstance(value, dict):
            raise UnreadableError(f"row {number:,} is not an object: {to_text(value):.60}")
        records[number] = value
    names = list(dict.fromkeys(name for record in records.values() for name in record))
    if records and (spellings := _spellings(names, reading)):
        for number, record in records.items():
            records[number] = {spellings.get(name, name): value for name, value in record.items()}
    return records


def _json_values(text: str) -> Iterator[tuple[int, Json]]:
    number = 0
    try:
        if text.lstrip().startswith("["):
            yield from enumerate(from_external_json(text), 1)
            return
        # Not `splitlines`, which also splits at U+2028 inside a string.
        for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
            if line.strip():
                yield number, from_external_json(line)
    except json.JSONDecodeError as error:
        raise UnreadableError(
            f"line {number or error.lineno:,} is not JSON ({error.msg}). It must have one object on each "
            "line, or one list of objects"
        ) from None


def _convert(records: dict[int, dict[str, Json]], reading: Reading) -> None:
    for name, type in reading.types.items():
        cells = {number: record.get(name) for number, record in records.items()}
        try:
            converted = convert_column(cells, type, reading)
        except BadCellError as error:
            raise UnreadableError(
                f'row {error.row:,} has "{to_text(cells[error.row]):.60}" in the column "{name:.100}", '
                f"{error}"
            ) from None
        for record, value in zip(records.values(), converted, strict=True):
            record[name] = value
