"""Reads the text of a PDF, with the values of its form fields and its typed notes."""

from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import Any

from pypdf import PageObject, PdfReader
from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NullObject, StreamObject

from agent_nodes.text_encodings import decode_text

MAX_FIELD_DEPTH = 32
"""A damaged file can make a field its own ancestor."""
MAX_STAMP_CHARACTERS = 200
"""A page with this little text may be a scan, since scanners and signing services stamp a line on it."""


@dataclass(frozen=True)
class PdfPage:
    printed: str
    typed: list[str]
    """A line for each form field and note. A PDF keeps these apart from the page's own text."""
    may_be_a_scan: bool
    """It has no text, or only a little beside a picture."""


def read_pdf(data: bytes, *, only_annotations: bool = False) -> Iterator[PdfPage]:
    """Yield each page's text. pypdf may raise any exception for a damaged file."""
    reader = PdfReader(BytesIO(data))
    for number, page in enumerate(reader.pages):
        typed = list(dict.fromkeys(_annotation_lines(page)))
        # A dynamic XFA form has no fields on its pages. Its values are in one XML document.
        if number == 0 and not reader.get_fields() and (values := (reader.xfa or {}).get("datasets")):
            typed.append(f"Form data: {decode_text(values).strip()}")
        printed = "" if only_annotations else page.extract_text().strip()
        yield PdfPage(
            printed, typed, not printed or (len(printed) <= MAX_STAMP_CHARACTERS and _has_picture(page))
        )


def _has_picture(page: PageObject) -> bool:
    """Say whether the page has an XObject, as a scan does. `page.images` would decode it, and may fail."""
    resources = page.get_inherited("/Resources")
    return isinstance(resources, DictionaryObject) and "/XObject" in resources and bool(resources["/XObject"])


def _annotation_lines(page: PageObject) -> Iterator[str]:
    for reference in page.annotations or ():
        if not isinstance(annotation := reference.get_object(), DictionaryObject):
            continue
        kind = annotation.get("/Subtype")
        if kind == "/Widget" and (line := _field_line(annotation)):
            yield line
        elif kind in ("/FreeText", "/Text") and (note := _value_text(annotation.get("/Contents"))):
            yield f"Note: {note}"


def _field_line(widget: DictionaryObject) -> str | None:
    """Describe a filled-in form field. Its name and value may be on a parent, as in a radio group."""
    ancestry: list[Any] = [widget]
    while "/Parent" in ancestry[-1] and len(ancestry) < MAX_FIELD_DEPTH:
        ancestry.append(ancestry[-1]["/Parent"])

    def inherited(key: str) -> Any:
        return next((field[key] for field in ancestry if key in field), None)

    if not (value := _value_text(inherited("/V"))):
        return None
    name = ".".join(_value_text(field["/T"]) for field in reversed(ancestry) if "/T" in field)
    # A list's value may be a code, for which the form shows a label.
    options = (option.get_object() for option in inherited("/Opt") or ())
    labels = {
        _value_text(option[0]): _value_text(option[-1])
        for option in options
        if isinstance(option, ArrayObject)
    }
    shown = "not checked" if inherited("/FT") == "/Btn" and value == "Off" else labels.get(value, value)
    tooltip = _value_text(inherited("/TU"))
    return f'Form field "{name}"{f" ({tooltip})" if tooltip else ""}: {shown}'


def _value_text(value: Any) -> str:
    match value := value and value.get_object():
        case None | NullObject():
            return ""
        case ArrayObject():
            return ", ".join(map(_value_text, value))
        case StreamObject():
            return decode_text(value.get_data()).strip()
        case DictionaryObject():
            return "signed"
        case NameObject():
            return value.removeprefix("/")
        case bytes():
            return decode_text(value).strip()
    return "\n".join(str(value).strip().splitlines())
