"""Reads CSV text and workbooks into grids of cells. `tables` finds the table in a grid."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, time, timedelta
from io import BytesIO, StringIO
from itertools import islice

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
    PasswordError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from agent_nodes.errors import did_you_mean
from agent_nodes.files import ZIP_SIGNATURE
from agent_nodes.values import to_nfc
from resources.formats.detection import OfficeArchive, UnreadableError, linked_id
from resources.formats.writing import ESCAPED_FORMULA

Cell = str | int | float | bool
"""An empty cell is "". A workbook's dates and times are ISO 8601 text."""
Grid = list[list[Cell]]
"""The row at index 0 is the one that a spreadsheet calls row 1."""

SEPARATORS = "\t;,|"
SEPARATOR_HINT = re.compile(r'"?sep=(.)"?(?:\r\n?|\n)', re.IGNORECASE)
"""A first line that tells Excel the separator. Excel does not show or count it."""
TEXT_AS_FORMULA = re.compile(r'="([^"]*)"')
SAMPLE_ROWS = 50
SAMPLE_CHARACTERS = 200_000

EXCEL_DIGITS = 15
ZERO_PADDING = re.compile(r"0{2,}")
CELL_TAG = re.compile(rb"<c ([^>]*)>")
CELL_ADDRESS = re.compile(rb'\br="([A-Z]+)(\d+)"')
CELL_STYLE = re.compile(rb'\bs="(\d+)"')
FORMULA_WITHOUT_RESULT = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def column_letter(index: int) -> str:
    return (column_letter(index // 26 - 1) if index >= 26 else "") + chr(ord("A") + index % 26)


def read_csv(text: str, separator: str | None) -> Grid:
    if hint := SEPARATOR_HINT.match(text):
        text, separator = text[hint.end() :], separator or hint[1]
    csv.field_size_limit(max(len(text), csv.field_size_limit()))
    separator = separator or _find_separator(text[:SAMPLE_CHARACTERS])
    grid: Grid = []
    try:
        # Without `strict`, a quote that is never closed would swallow the rest of the file.
        for row in _split(text, separator, strict=True):
            grid.append([_unescaped(_tidy(cell)) for cell in row])
    except csv.Error:
        raise UnreadableError(
            f"row {len(grid) + 1:,} has a quote that is not closed at the end of its cell. "
            'Inside a quoted cell, a quote is written as ""'
        ) from None
    return grid


def _split(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=strict)


def _find_separator(sample: str) -> str:
    """Choose the separator that splits the most rows, and then the one that splits them most evenly.

    `csv.Sniffer` is misled by a title, and takes a letter as the separator of a file with one column.
    """

    def score(separator: str) -> tuple[int, int, int]:
        widths = [
            len(row) for row in islice(filter(None, _split(sample, separator, strict=False)), SAMPLE_ROWS)
        ]
        split = [width for width in widths if width > 1]
        if not split or (widths[0] == 1 and len(split) < min(2, len(widths) / 2)):
            return 0, 0, separator == ","
        width, count = Counter(split).most_common(1)[0]
        return len(split), count, width

    return max(SEPARATORS, key=score)


def _tidy(text: str) -> str:
    text = text.strip()
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return text if text.isascii() else to_nfc(text)


def _unescaped(text: str) -> str:
    """Undo the two ways in which a CSV tells Excel that a cell is text: '=1+1 and ="01067", for example."""
    if text.startswith('="') and (quoted := TEXT_AS_FORMULA.fullmatch(text)):
        return quoted[1]
    return text[1:] if text.startswith("'") and ESCAPED_FORMULA.match(text) else text


@dataclass(frozen=True)
class Sheet:
    name: str
    grid: Grid


class Workbook:
    """An .xlsx, .xlsm, .xlsb, .xls or .ods file, with cells as close as possible to what Excel shows."""

    def __init__(self, data: bytes) -> None:
        try:
            self._book = CalamineWorkbook.from_filelike(BytesIO(data))
        except PasswordError:
            raise UnreadableError("it is locked with a password") from None
        self._archive = OfficeArchive(data) if data.startswith(ZIP_SIGNATURE) else None
        self._is_open_document = b"opendocument.spreadsheet" in data[:200]

    def visible_sheets(self) -> Iterator[Sheet]:
        return map(self._read, self._visible())

    def choose_sheet(self, name: str | None) -> Sheet:
        """Return the named sheet. With no name, return the only one that has a table, and so skip notes."""
        if name is not None:
            names = self._book.sheet_names
            same = [each for each in names if _tidy(each).casefold() == _tidy(name).casefold()]
            if not same:
                hint = did_you_mean(name, names).removesuffix("?")
                raise UnreadableError(
                    f'it has no sheet "{name:.100}".{hint and f"{hint}?"} Its sheets are {_listed(names)}'
                )
            return self._read(self._load(name if name in same else same[0]))
        filled = [sheet for sheet in self._visible() if sheet.height]
        tables = [sheet for sheet in filled if sheet.width > 1] or filled
        if not tables:
            raise UnreadableError("it is empty")
        if len(tables) > 1 or any(sheet.height > max(tables[0].height, 10) for sheet in filled):
            raise UnreadableError(
                f'it has several sheets: {_listed([sheet.name for sheet in filled])}. Choose one with "sheet"'
            )
        return self._read(tables[0])

    def _visible(self) -> Iterator[CalamineSheet]:
        for sheet in self._book.sheets_metadata:
            if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible:
                yield self._load(sheet.name)

    def _load(self, name: str) -> CalamineSheet:
        try:
            return self._book.get_sheet_by_name(name, load_merged_cells=not self._is_open_document)
        except CalamineError as error:
            if "Cell limit exceeded" not in str(error):
                raise
            raise UnreadableError(
                f'the sheet "{name:.100}" spans too many cells. Delete any stray cell far from its table'
            ) from None

    def _read(self, sheet: CalamineSheet) -> Sheet:
        rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
        grid = [[_cell(value) for value in row] for row in rows]
        if self._archive and (xml := self._sheet_xml(self._archive, sheet.name)):
            _require_formula_results(xml, sheet.name)
            _restore_leading_zeros(grid, xml, _padded_styles(self._archive))
        with suppress(MergedCellsNotSupported):
            # A cell that is merged over several rows, such as a region's name, belongs to each of them.
            for (top, left), (bottom, right) in sheet.merged_cell_ranges:
                for row in grid[top + 1 : bottom + 1] if left == right else ():
                    if left < len(row) and any(cell != "" for cell in row):
                        row[left] = grid[top][left]
        return Sheet(sheet.name, grid)

    def _sheet_xml(self, archive: OfficeArchive, name: str) -> bytes | None:
        """calamine gives neither number formats nor formulas, so those are looked up in an .xlsx's XML."""
        if self._is_open_document or not archive.main_part.endswith(".xml"):
            return None
        parts = archive.related(archive.main_part, "worksheet")
        listed = archive.parse(archive.main_part).iterfind("{*}sheets/{*}sheet")
        return next(
            (archive.read(parts[linked_id(each)]) for each in listed if each.get("name") == name), None
        )


def _cell(value: object) -> Cell:
    match value:
        case str():
            return _tidy(value)
        case float() if value.is_integer() and abs(value) < 2**53:
            return int(value)
        case float():
            # A formula's stored result has noise that Excel hides: 0.1 + 0.2 is 0.30000000000000004.
            return float(f"{value:.{EXCEL_DIGITS}g}")
        case int():
            return value
        case date() | time():
            return value.isoformat()
        case timedelta():
            minutes, seconds = divmod(round(abs(value).total_seconds()), 60)
            return f"{'-' * (value < timedelta())}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
        case CellError():
            return value.value
    return ""


def _require_formula_results(xml: bytes, sheet: str) -> None:
    """Libraries write formulas without calculating them, and calamine would read those cells as empty."""
    for found in FORMULA_WITHOUT_RESULT.finditer(xml):
        tag = CELL_TAG.match(xml, xml.rfind(b"<c ", 0, found.start()))
        if tag and b't="str"' not in tag[1] and (address := CELL_ADDRESS.search(tag[1])):
            raise UnreadableError(
                f'cell {b"".join(address.groups()).decode()} of "{sheet:.100}" has a formula that was never '
                "calculated. Open the file in a spreadsheet program, and save it"
            )


def _padded_styles(archive: OfficeArchive) -> dict[bytes, int]:
    """Return the styles with a number format such as 00000, and their numbers of digits."""
    padded = {}
    for styles in map(archive.parse, archive.related(archive.main_part, "styles").values()):
        formats = styles.iterfind("{*}numFmts/{*}numFmt")
        codes = {each.get("numFmtId"): each.get("formatCode", "") for each in formats}
        for index, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf")):
            if ZERO_PADDING.fullmatch(code := codes.get(style.get("numFmtId"), "")):
                padded[str(index).encode()] = len(code)
    return padded


def _restore_leading_zeros(grid: Grid, xml: bytes, padded: dict[bytes, int]) -> None:
    """Excel's format for postcodes stores 01067 as the number 1067."""
    for tag in CELL_TAG.finditer(xml) if padded else ():
        style, address = CELL_STYLE.search(tag[1]), CELL_ADDRESS.search(tag[1])
        if style and address and style[1] in padded:
            row = int(address[2]) - 1
            column = sum((letter - ord("@")) * 26**place for place, letter in enumerate(address[1][::-1])) - 1
            if row < len(grid) and column < len(grid[row]) and type(grid[row][column]) is int:
                grid[row][column] = str(grid[row][column]).zfill(padded[style[1]])


def _listed(names: list[str]) -> str:
    return ", ".join(f'"{name}"' for name in names[:20])
