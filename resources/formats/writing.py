"""Makes a file from a value, in the format that its name's extension says.

The same value always gives the same bytes, so a step that runs again stores no second file.
"""

import codecs
import csv
import re
from datetime import UTC, datetime
from io import BytesIO, StringIO
from pathlib import PurePosixPath
from typing import Any

from agent_nodes.errors import StepError
from agent_nodes.files import BINARY, EXCEL_2007, content_type_for, is_text
from agent_nodes.values import Json, to_json_text, to_text

# A spreadsheet program takes a CSV's cell as a formula if it begins with one of these, even in quotes.
_FORMULA = r"'*(?![-+]\d[\d.,]*\Z)\s*[-=+@＝＋－＠]"
FORMULA = re.compile(_FORMULA)
ESCAPED_FORMULA = re.compile(f"'{_FORMULA}")

MAX_ROWS, MAX_COLUMNS, MAX_CELL_CHARACTERS, MAX_SHEET_NAME_CHARACTERS = 1_048_576, 16_384, 32_767, 31
MAX_EXACT_INTEGER = 10**15 - 1
NOT_IN_SHEET_NAMES = re.compile(r"[\[\]:*?/\\\x00-\x1f]")
MAX_COLUMN_WIDTH = 60
WIDTH_SAMPLE_ROWS = 200
CREATED_AT = datetime(2000, 1, 1, tzinfo=UTC)

Table = list[list[Json]]


def encode_file(name: str, value: Json, columns: list[str] | None = None) -> tuple[bytes, str]:
    """Return the file's bytes and content type. `columns` chooses and orders a table's columns."""
    extension = PurePosixPath(name).suffix.lower()
    if extension == ".xlsx":
        sheets = value if isinstance(value, dict) and value else {"Sheet1": value or []}
        return _workbook(
            name, {title: _table(name, rows, columns) for title, rows in sheets.items()}
        ), EXCEL_2007
    content_type = content_type_for(b"", name, "")
    if extension in (".csv", ".tsv"):
        return _csv(_table(name, value, columns), "," if extension == ".csv" else "\t"), content_type
    if extension == ".json":
        text = to_json_text(value, indent=2) + "\n"
    elif extension in (".jsonl", ".ndjson"):
        text = "".join(f"{to_json_text(item)}\n" for item in _list(name, value))
    elif content_type == BINARY or is_text(content_type):
        text = to_text(value)
    else:
        raise _unwritable(
            name, f"{extension} is not a format that can be made. Use .xlsx, .csv, .json or .txt"
        )
    return text.encode(), "text/plain" if content_type == BINARY else content_type


def _list(name: str, value: Json) -> list[Json]:
    if not isinstance(value, list):
        raise _unwritable(name, f"it needs a list of rows, but got: {to_text(value):.100}")
    return value


def _table(name: str, value: Json, columns: list[str] | None) -> Table:
    """Return the header and the rows. Rows that are lists have a header only if `columns` gives one."""
    rows = _list(name, value)
    if rows and all(isinstance(row, list) for row in rows):
        return [list(columns), *rows] if columns else rows
    for index, row in enumerate(rows):
        if not isinstance(row, dict):
            raise _unwritable(name, f"each row must be an object, but item {index} is: {to_text(row):.100}")
    keys = dict.fromkeys(key for row in rows for key in row)
    if rows and (unknown := next((column for column in columns or () if column not in keys), None)):
        raise _unwritable(name, f'"columns" names "{unknown:.100}", which no row has')
    header = list(columns or keys)
    return [header, *([row.get(key) for key in header] for row in rows)] if header else []


def _csv(table: Table, separator: str) -> bytes:
    written = StringIO()
    csv.writer(written, delimiter=separator).writerows(map(_csv_cell, row) for row in table)
    text = written.getvalue()
    # Without a byte order mark, Excel reads UTF-8 as the local code page. Other programs prefer to have none.
    return (b"" if text.isascii() else codecs.BOM_UTF8) + text.encode()


def _csv_cell(value: Json) -> str:
    if isinstance(value, str):
        return f"'{value}" if FORMULA.match(value) else value
    return "" if value is None else to_json_text(value)


def _workbook(name: str, sheets: dict[str, Table]) -> bytes:
    from xlsxwriter import Workbook

    book = Workbook(written := BytesIO(), {"in_memory": True})
    book.set_properties({"created": CREATED_AT})
    bold = book.add_format({"bold": True})
    for title, table in zip(_sheet_names(list(sheets)), sheets.values(), strict=True):
        # XlsxWriter would leave out what does not fit, and only return an error code.
        if len(table) > MAX_ROWS or any(len(row) > MAX_COLUMNS for row in table):
            raise _unwritable(name, f"a sheet has room for {MAX_ROWS:,} rows and {MAX_COLUMNS:,} columns")
        sheet, widths = book.add_worksheet(title), dict[int, int]()
        sheet.freeze_panes(1, 0)
        for row, cells in enumerate(table):
            for column, value in enumerate(cells):
                if not isinstance(value, int | float | None) and len(to_text(value)) > MAX_CELL_CHARACTERS:
                    raise _unwritable(
                        name, f"a cell in row {row + 1:,} is over Excel's {MAX_CELL_CHARACTERS:,} characters"
                    )
                _write_cell(sheet, row, column, value, None if row else bold)
                if row < WIDTH_SAMPLE_ROWS:
                    widths[column] = max(widths.get(column, 0), len(to_text(value)))
        for column, width in widths.items():
            sheet.set_column(column, column, min(width + 2, MAX_COLUMN_WIDTH))
    book.close()
    return written.getvalue()


def _write_cell(sheet: Any, row: int, column: int, value: Json, style: Any) -> None:
    """Never call `sheet.write`, which makes formulas and links of text that looks like them."""
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value, style)
    elif isinstance(value, float) or (isinstance(value, int) and abs(value) <= MAX_EXACT_INTEGER):
        sheet.write_number(row, column, value, style)
    elif value is not None and (text := to_text(value)):
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter takes such text for its own rich-text XML, and would not escape it.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text, style)


def _sheet_names(titles: list[str]) -> list[str]:
    """Fit titles to Excel's rules. They often come from data, such as the region "Asia/Pacific"."""
    names: dict[str, str] = {}
    for title in titles:
        name = stem = NOT_IN_SHEET_NAMES.sub("-", title)[:MAX_SHEET_NAME_CHARACTERS].strip("' ") or "Sheet"
        count = 1
        while name.lower() in names:
            suffix = f" ({(count := count + 1)})"
            name = stem[: MAX_SHEET_NAME_CHARACTERS - len(suffix)] + suffix
        names[name.lower()] = name
    return list(names.values())


def _unwritable(name: str, why: str) -> StepError:
    return StepError("unwritable_file", f'The file "{name:.200}" cannot be made: {why}.')
