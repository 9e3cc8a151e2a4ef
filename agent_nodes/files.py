"""Files in a run, the rules for their content types, and the options for reading them as data.

A run's values contain only a small `File` reference. The bytes are stored once, by hash, outside the journal.
"""

import mimetypes
import re
from collections.abc import Iterator, Sequence
from typing import Literal, Protocol, Self

from pydantic import BaseModel, Field, ValidationError, field_validator, model_validator

from agent_nodes.errors import StepError
from agent_nodes.fields import Strict
from agent_nodes.values import Json, to_text

BINARY = "application/octet-stream"

TEXT_SUBTYPES = frozenset(
    {"json", "jsonl", "ndjson", "xml", "yaml", "toml", "csv", "sql", "sh"}
    | {"javascript", "graphql", "jwt", "urlencoded", "rfc822"}
)

CSV = "text/csv"
EXCEL = "application/vnd.ms-excel"
"""Windows reports this type for every .csv file when Excel is installed."""
UNKNOWN_TYPES = frozenset(
    {"", BINARY, "application/octetstream", "binary/octet-stream", "application/x-www-form-urlencoded"}
)
"""What senders declare when they do not know the type. The last one is curl's default."""
CSV_ALIASES = frozenset(
    {"application/csv", "application/x-csv", "text/x-csv"}
    | {"text/comma-separated-values", "text/x-comma-separated-values"}
)
OLE_SIGNATURE, ZIP_SIGNATURE = WORKBOOK_SIGNATURES = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"

EXCEL_2007 = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
OFFICE_TYPES = {
    "xlsx": EXCEL_2007,
    "xlsm": "application/vnd.ms-excel.sheet.macroenabled.12",
    "xlsb": "application/vnd.ms-excel.sheet.binary.macroenabled.12",
    "xls": EXCEL,
    "ods": "application/vnd.oasis.opendocument.spreadsheet",
    "docx": "application/vnd.openxmlformats-officedocument.wordprocessingml.document",
    "pptx": "application/vnd.openxmlformats-officedocument.presentationml.presentation",
}
TYPES_BY_EXTENSION = OFFICE_TYPES | {"jsonl": "application/jsonl", "ndjson": "application/x-ndjson"}
"""`mimetypes` knows these only if the machine has a list of types, which a container may lack."""

ColumnType = Literal["text", "number", "integer", "boolean", "date"]


class File(BaseModel, frozen=True):
    file: str
    """The SHA-256 of the bytes."""
    name: str
    """The name that the sender chose. It is untrusted: never use it as a path."""
    content_type: str
    size: int
    charset: str | None = Field(default=None, exclude_if=lambda charset: charset is None)
    """The charset of an email attachment. It is separate so that conditions can compare `content_type`."""

    @property
    def media_type(self) -> str:
        return media_type(self.content_type)

    @property
    def content_type_header(self) -> str:
        """The content type with its charset, for decoding the file or sending it on."""
        return f"{self.content_type}; charset={self.charset}" if self.charset else self.content_type


class Files(Protocol):
    """One organisation's files."""

    async def put(self, data: bytes, name: str, content_type: str) -> File: ...

    async def read(self, file: File) -> bytes: ...


class ReadingOptions(Strict):
    """What a `read_file` node and a `Reading` have in common. The node's `sheet` is an expression."""

    as_: Literal["rows", "text"] = Field(
        alias="as",
        description="`rows` reads CSV, TSV, Excel or JSON Lines as a list of objects. `text` reads PDF, "
        "Word, PowerPoint, HTML or plain text.",
    )
    types: dict[str, ColumnType] = Field(
        default_factory=dict,
        description="The columns that the file must have, and the type to convert each to.",
    )
    decimal_mark: Literal[".", ","] | None = Field(
        None, description="How numbers are written. Needed only if a column leaves it open, as 1.234 does."
    )
    date_order: Literal["day_first", "month_first"] | None = Field(
        None, description="How dates are written. Needed only if a column leaves it open, as 01/02/2027 does."
    )
    header_row: int | None = Field(
        None,
        ge=0,
        description="The number of the header's row, or 0 if there is none. By default it is found.",
    )
    columns: list[str] | None = Field(
        None, min_length=1, description="A name for every column, in order, to use in place of the header's."
    )
    separator: Literal[",", ";", "\t", "|"] | None = Field(
        None, description="What separates a CSV's cells. By default it is found."
    )
    encoding: str | None = Field(
        None, description="A text file's encoding, such as `windows-1250`. By default it is found."
    )

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        from w3lib.encoding import resolve_encoding

        if encoding is not None and not resolve_encoding(encoding):
            raise ValueError(f'"{encoding:.100}" is not an encoding. Write one such as "windows-1252".')
        return encoding

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.header_row == 0 and not self.columns:
            raise ValueError('A table with no header needs "columns" to name its columns.')
        for_rows = ("sheet", "types", "decimal_mark", "date_order", "header_row", "columns", "separator")
        if self.as_ == "text" and (given := next((name for name in for_rows if getattr(self, name)), None)):
            raise ValueError(f'"{given}" applies only with "as: rows".')
        return self


class Reading(ReadingOptions):
    """How to read a file: `Reading.model_validate({"as": "rows", "types": {"total": "number"}})`."""

    sheet: str | None = None


class Page(BaseModel, frozen=True):
    """The text of one page or slide of a document."""

    number: int | None = None
    """From 1. It is None for a format whose pages are not fixed, such as Word or HTML."""
    text: str
    may_be_a_scan: bool = False
    """It has no text, or only a little beside a picture."""


def join_pages(pages: Sequence[Page]) -> str:
    """Return a document's text, with a remark on each page that may be a scan, so that no gap is silent."""
    texts = []
    for page in pages:
        remark = page.may_be_a_scan * (
            f"[Page {page.number} has {'little' if page.text else 'no'} text. "
            "It may be a scan or a picture, which is not shown here.]"
        )
        texts.append("\n".join(filter(None, [page.text, remark])))
    return "\n\n".join(filter(None, texts))


def scanned_pages(pages: Sequence[Page]) -> str:
    """List the pages that may be scans for a message, as in "2, 7". Return "" if there are none."""
    return ", ".join(str(page.number) for page in pages if page.may_be_a_scan)[:200]


def media_type(content_type: str) -> str:
    return content_type.partition(";")[0].strip().lower()


def is_text(content_type: str) -> bool:
    main, _, subtype = media_type(content_type).partition("/")
    # Splitting also recognises application/atom+xml and application/x-amz-json-1.1.
    return main == "text" or not TEXT_SUBTYPES.isdisjoint(re.split(r"[+-]", subtype))


def content_type_for(data: bytes, name: str, declared: str) -> str:
    """Return the declared type. Guess from the name if it is generic, and correct mislabelled CSV."""
    label, (_, semicolon, parameters) = media_type(declared), declared.partition(";")
    if label in UNKNOWN_TYPES:
        guessed, compression = mimetypes.guess_type(name)
        guessed = TYPES_BY_EXTENSION.get(name.rpartition(".")[2].lower(), guessed)
        label = guessed if guessed and not compression else BINARY
        declared = label + semicolon + parameters
    named_csv = name.lower().endswith(".csv") and label in (EXCEL, "text/plain")
    nameless_excel = label == EXCEL and "." not in name
    if (named_csv or nameless_excel or label in CSV_ALIASES) and not data.startswith(WORKBOOK_SIGNATURES):
        return CSV + semicolon + parameters
    return declared


def as_file(value: Json) -> File | None:
    """Return the file that a value refers to, or None if it is not a file reference."""
    if not isinstance(value, dict) or "file" not in value:
        return None
    try:
        return File.model_validate(value)
    except ValidationError:
        return None


def files_in(value: Json) -> Iterator[File]:
    """Yield the files that a value refers to, at any depth."""
    if file := as_file(value):
        yield file
    elif isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from files_in(part)


def one_file(value: Json) -> File:
    """Read a `file` field: a file, or a list of one, which is what a filter on attachments gives."""
    files = [as_file(each) for each in (value if isinstance(value, list) else [value])]
    if len(files) == 1 and files[0]:
        return files[0]
    given = f" {len(files)} files." if all(files) else f": {to_text(value):.100}"
    raise StepError("type_mismatch", f'"file" must give one file, but gave{given}')


def as_files(value: Json) -> list[File]:
    """Read an `attachments` field: a file, a list of files, or null."""
    files = []
    for given in value if isinstance(value, list) else [] if value is None else [value]:
        if (file := as_file(given)) is None:
            raise StepError(
                "type_mismatch", f'"attachments" must give files, but gave: {to_text(given):.100}'
            )
        files.append(file)
    return files
