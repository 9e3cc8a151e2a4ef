"""Files in a run, and the rules for their content types.

A run's values contain only a small `File` reference. The bytes are stored once, by hash, outside the journal.
"""

import mimetypes
import re
from typing import Protocol

from pydantic import BaseModel, Field, ValidationError

from agent_nodes.errors import StepError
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
WORKBOOK_SIGNATURES = (b"\xd0\xcf\x11\xe0", b"PK\x03\x04")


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
    def content_type_header(self) -> str:
        """The content type with its charset, for decoding the file or sending it on."""
        return f"{self.content_type}; charset={self.charset}" if self.charset else self.content_type


class Files(Protocol):
    """One organisation's files."""

    async def put(self, data: bytes, name: str, content_type: str) -> File: ...

    async def read(self, file: File) -> bytes: ...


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
        label = guessed if guessed and not compression else BINARY
        declared = label + semicolon + parameters
    named_csv = name.lower().endswith(".csv") and label in (EXCEL, "text/plain")
    nameless_excel = label == EXCEL and "." not in name
    if (named_csv or nameless_excel or label in CSV_ALIASES) and not data.startswith(WORKBOOK_SIGNATURES):
        return CSV + semicolon + parameters
    return declared


def decode_text(data: bytes, content_type: str | None = None) -> str:
    """Decode bytes as a browser would. This never fails: an invalid byte becomes U+FFFD.

    The encoding comes from a BOM, the content type's charset, or an HTML or XML declaration, in that order.
    Failing those, it is UTF-8 if the bytes are valid UTF-8, and is otherwise guessed.
    """
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(content_type, data)[1]


def as_file(value: Json) -> File | None:
    """Return the file that a value refers to, or None if it is not a file reference."""
    if not isinstance(value, dict) or "file" not in value:
        return None
    try:
        return File.model_validate(value)
    except ValidationError:
        return None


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
