"""Finds a file's format, and opens it as text or as an archive.

The bytes decide, because names and content types are often wrong: a workbook is renamed to .csv, and many
systems export text as .xls.
"""

import posixpath
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Literal
from xml.etree import ElementTree
from zipfile import ZipFile

from agent_nodes.errors import StepError
from agent_nodes.files import OLE_SIGNATURE, ZIP_SIGNATURE, File
from agent_nodes.limits import Limits
from agent_nodes.text_encodings import decode_text

Format = Literal["PDF", "Word", "PowerPoint", "Excel", "text"]

ARCHIVE_FOLDERS: dict[str, Format] = {"word": "Word", "ppt": "PowerPoint", "xl": "Excel"}
OPEN_DOCUMENT_SHEET = b"application/vnd.oasis.opendocument.spreadsheet"
REPLACEMENT = "\N{REPLACEMENT CHARACTER}"


class UnreadableError(Exception):
    """Its message completes 'The file "x" cannot be read: ', without a final full stop."""


@contextmanager
def explaining_failure(file: File) -> Iterator[None]:
    """Turn whatever reading the file raises into a `StepError` that names it."""
    try:
        yield
    except (StepError, MemoryError):
        raise
    except Exception as error:  # The parsers may raise any exception for a damaged file.
        why = error if isinstance(error, UnreadableError) else f"it is damaged ({error!s:.200})"
        raise StepError("unreadable_file", f'The file "{file.name:.200}" cannot be read: {why}.') from None


def detect_format(file: File, data: bytes, limits: Limits) -> Format:
    """Return the format. Refuse an archive that would unpack past the limit, before unpacking any of it."""
    if data.startswith(ZIP_SIGNATURE):
        archive = ZipFile(BytesIO(data))
        if (size := sum(part.file_size for part in archive.infolist())) > limits.max_unpacked_bytes:
            raise limits.exceeded("max_unpacked_bytes", f'"{file.name:.200}" unpacks to {size:,} bytes')
        names = archive.namelist()
        if folders := ARCHIVE_FOLDERS.keys() & {name.partition("/")[0] for name in names if "/" in name}:
            return ARCHIVE_FOLDERS[min(folders)]
        if "mimetype" in names and archive.read("mimetype") == OPEN_DOCUMENT_SHEET:
            return "Excel"
        raise UnreadableError("it is an archive, but not a Word, PowerPoint or Excel file")
    if data.startswith(OLE_SIGNATURE):
        # Such a file is a small file system, whose directory has the names of its streams in UTF-16.
        if "EncryptedPackage".encode("utf-16-le") in data:
            raise UnreadableError("it is locked with a password")
        if any(name.encode("utf-16-le") in data for name in ("WordDocument", "PowerPoint Document")):
            raise UnreadableError("it is in the format of Office 2003. Save it as .docx or .pptx")
        return "Excel"
    is_named_pdf = file.media_type == "application/pdf" or file.name.lower().endswith(".pdf")
    return "PDF" if data.startswith(b"%PDF-") or is_named_pdf else "text"


def open_text(file: File, data: bytes, encoding: str | None = None) -> str:
    doubts: list[str] = []
    content_type = f"text/plain; charset={encoding}" if encoding else file.content_type_header
    text = decode_text(data, content_type, doubts.append)
    is_utf16 = data.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    if not (encoding or is_utf16 or "charset" in file.content_type_header):
        # One line from another system would make the whole of a UTF-8 file read as "ZoÃ«".
        as_utf8 = data.decode("utf-8-sig", "replace")
        if 0 < 2 * as_utf8.count(REPLACEMENT) < len(as_utf8) - len(as_utf8.encode("ascii", "ignore")):
            text, doubts = as_utf8, []
    # Some exports pad a value with NULs. Text never has one in its first line.
    if "\0" in text[:1_000].partition("\n")[0]:
        raise UnreadableError(
            f"it is not text, or any other format that can be read ({file.media_type:.100})"
        )
    if REPLACEMENT in text and REPLACEMENT.encode() not in data and not is_utf16:
        line = text.count("\n", 0, text.index(REPLACEMENT)) + 1
        raise UnreadableError(
            f'line {line:,} is not valid in its encoding. Save it as UTF-8, or set "encoding"'
        )
    if doubts:
        raise UnreadableError(f'its encoding is unclear: {doubts[0]}. Save it as UTF-8, or set "encoding"')
    return text.replace("\0", "")


class OfficeArchive:
    """A Word, PowerPoint or Excel file: a ZIP archive of XML parts that refer to each other by id."""

    def __init__(self, data: bytes) -> None:
        self._archive = ZipFile(BytesIO(data))

    def read(self, part: str) -> bytes:
        return self._archive.read(part)

    def parse(self, part: str) -> ElementTree.Element:
        return ElementTree.fromstring(self.read(part))

    @property
    def main_part(self) -> str:
        return next(iter(self.related("", "officeDocument").values()))

    def related(self, part: str, kind: str) -> dict[str, str]:
        """Return the parts of one kind, such as "slide", that a part refers to, by id."""
        folder, name = posixpath.split(part)
        try:
            links = self.parse(posixpath.join(folder, "_rels", f"{name}.rels"))
        except KeyError:
            return {}
        return {
            link.attrib["Id"]: posixpath.normpath(posixpath.join(folder, link.attrib["Target"])).lstrip("/")
            for link in links
            if link.attrib["Type"].endswith(f"/{kind}")
        }


def linked_id(element: ElementTree.Element) -> str:
    """Return the element's `r:id`. Its namespace differs between strict and transitional files."""
    return next(value for name, value in element.attrib.items() if name.endswith("}id"))
