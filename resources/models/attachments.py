"""Turns the files attached to a request into content that the model can read.

Images and PDFs are sent as they are if the model accepts them. Mails and text files are sent as text, and so
is a PDF for any other model. Nothing is dropped silently: a file that cannot be read fails the step, and a
page that seems to be a scan gives a warning.
"""

import asyncio
import json
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Any

from pydantic_ai.messages import BinaryContent
from pydantic_ai.profiles import ModelProfile

from agent_nodes.errors import StepError
from agent_nodes.files import File, Files, content_type_for, decode_text, is_text, media_type
from agent_nodes.limits import Limits
from agent_nodes.models import ModelRequest
from resources.models.config import ModelConfig

if TYPE_CHECKING:
    # Most turns have no PDF, so pypdf is imported where it is used.
    from pypdf import PageObject
    from pypdf.generic import DictionaryObject

PDF = "application/pdf"
MAIL = "message/rfc822"

Attached = dict[File, list[str | BinaryContent]]

MAX_FIELD_DEPTH = 32
"""A damaged file can make a field its own ancestor."""
MAX_STAMP_CHARACTERS = 200
"""A page with this little text may be a scan, since scanners and signing services stamp a line on it."""


async def read_attachments(
    request: ModelRequest,
    files: Files,
    config: ModelConfig,
    profile: ModelProfile,
    limits: Limits,
    warn: Callable[[str], None],
) -> Attached:
    """Return the content of each attached file. `warn` is told of what the model will not see."""
    attached: Attached = {}
    for file in dict.fromkeys(file for message in request.messages for file in message.attachments):
        data = await files.read(file)
        kind, label = (
            _media_type_of(file, data),
            f"Attached file {json.dumps(file.name, ensure_ascii=False)}:",
        )
        if kind == MAIL:
            attached[file] = [f"{label}\n{await asyncio.to_thread(_mail_text, file, data)}"]
        elif is_text(kind):
            text = await asyncio.to_thread(decode_text, data, file.content_type_header)
            attached[file] = [f"{label}\n{text}"]
        elif kind == PDF and not _reads_pdf(config, profile):
            text, scanned_pages = await asyncio.to_thread(_pdf_text, file, data, limits)
            attached[file] = [f"{label}\n{text}"]
            if scanned_pages:
                warn(
                    f'The attachment "{file.name:.200}" has little or no text on page '
                    f"{', '.join(scanned_pages):.200}, so the model did not see all that is there. "
                    "For scans, use a model that reads PDFs."
                )
        elif kind == PDF:
            typed = await asyncio.to_thread(_pdf_annotations, data, limits)
            attached[file] = [label, BinaryContent(data, media_type=kind), *([typed] if typed else [])]
        elif _reads_image(kind, profile):
            attached[file] = [label, BinaryContent(data, media_type=kind)]
        else:
            raise _unreadable(
                file, f'the model "{config.model}" takes no {kind:.100}. Leave such files out with a filter'
            )
    return attached


def _media_type_of(file: File, data: bytes) -> str:
    # A workflow can write a file value itself, so its type may not have been checked against the bytes.
    kind = media_type(content_type_for(data, file.name, file.content_type))
    return "image/jpeg" if kind == "image/jpg" else kind


def _reads_pdf(config: ModelConfig, profile: ModelProfile) -> bool:
    if config.reads_pdf is not None:
        return config.reads_pdf
    return (
        config.base_url is None
        and profile.get("supports_document_input", True)
        and PDF in profile.get("supported_document_media_types", {PDF})
    )


def _reads_image(kind: str, profile: ModelProfile) -> bool:
    return (
        kind.startswith("image/")
        and profile.get("supports_image_input", True)
        and kind in profile.get("supported_image_media_types", {kind})
    )


def _mail_text(file: File, data: bytes) -> str:
    from resources.channels.mail_parser import mail_as_text

    try:
        return mail_as_text(data)
    except Exception as error:  # The parsers may raise any exception for a damaged mail.
        raise _unreadable(file, f"the mail is damaged ({error!s:.200})") from None


def _pdf_text(file: File, data: bytes, limits: Limits) -> tuple[str, list[str]]:
    """Return the text, and the numbers of the pages that may be scans."""
    from pypdf.errors import FileNotDecryptedError

    texts, scanned_pages, length, has_text = [], [], 0, False
    try:
        for number, page in enumerate(_read_pages(data), 1):
            lines = [page.printed] if page.printed else []
            if page.may_be_a_scan:
                scanned_pages.append(str(number))
                lines.append(
                    f"[Page {number} has {'little' if page.printed else 'no'} text. "
                    "It may be a scan or a picture, which is not shown here.]"
                )
            has_text = has_text or bool(page.printed or page.typed)
            texts.append("\n".join([*lines, *page.typed]))
            if (length := length + len(texts[-1])) > limits.max_value_bytes:
                break
    except FileNotDecryptedError:
        raise _unreadable(file, "the PDF is locked with a password") from None
    except Exception as error:  # pypdf may raise any exception for a damaged file.
        raise _unreadable(file, f"it is not a PDF, or is damaged ({error!s:.200})") from None
    if length > limits.max_value_bytes:
        raise limits.exceeded("max_value_bytes", f'The text of "{file.name:.200}" is too long')
    if not has_text:
        raise _unreadable(file, "the PDF has no text, so it may be a scan. Use a model that reads PDFs")
    return _without_surrogates("\n\n".join(texts)), scanned_pages


def _pdf_annotations(data: bytes, limits: Limits) -> str:
    """Return the PDF's form values and notes. Many forms store a value without drawing it on the page."""
    text = ""
    # The model gets the PDF itself too, and may be able to read one that pypdf cannot.
    with suppress(Exception):
        for page in _read_pages(data, only_annotations=True):
            text += "".join(f"{line}\n" for line in page.typed)
            if len(text) > limits.max_value_bytes:
                break
    if len(text) > limits.max_value_bytes:
        raise limits.exceeded("max_value_bytes", "The values in the PDF's form are too long")
    return _without_surrogates(text)


def _without_surrogates(text: str) -> str:
    # A font's character map can yield a lone surrogate, which cannot be encoded in a request.
    return text.encode(errors="replace").decode()


def _unreadable(file: File, why: str) -> StepError:
    return StepError("unreadable_file", f'The attachment "{file.name:.200}" cannot be read: {why}.')


@dataclass(frozen=True)
class _PdfPage:
    printed: str
    typed: list[str]
    """A line for each form field and note. A PDF keeps these apart from the page's own text."""
    may_be_a_scan: bool
    """It has no text, or only a little beside a picture."""


def _read_pages(data: bytes, *, only_annotations: bool = False) -> Iterator[_PdfPage]:
    """Yield each page's text. pypdf may raise any exception for a damaged file."""
    from pypdf import PdfReader

    reader = PdfReader(BytesIO(data))
    for number, page in enumerate(reader.pages):
        typed = list(dict.fromkeys(_annotation_lines(page)))
        # A dynamic XFA form has no fields on its pages. Its values are in one XML document.
        if number == 0 and not reader.get_fields() and (values := (reader.xfa or {}).get("datasets")):
            typed.append(f"Form data: {decode_text(values).strip()}")
        printed = "" if only_annotations else page.extract_text().strip()
        yield _PdfPage(
            printed, typed, not printed or (len(printed) <= MAX_STAMP_CHARACTERS and _has_picture(page))
        )


def _has_picture(page: "PageObject") -> bool:
    """Say whether the page has an XObject, as a scan does. `page.images` would decode it, and may fail."""
    from pypdf.generic import DictionaryObject

    resources = page.get_inherited("/Resources")
    return isinstance(resources, DictionaryObject) and "/XObject" in resources and bool(resources["/XObject"])


def _annotation_lines(page: "PageObject") -> Iterator[str]:
    from pypdf.generic import DictionaryObject

    for reference in page.annotations or ():
        if not isinstance(annotation := reference.get_object(), DictionaryObject):
            continue
        kind = annotation.get("/Subtype")
        if kind == "/Widget" and (line := _field_line(annotation)):
            yield line
        elif kind in ("/FreeText", "/Text") and (note := _value_text(annotation.get("/Contents"))):
            yield f"Note: {note}"


def _field_line(widget: "DictionaryObject") -> str | None:
    """Describe a filled-in form field. Its name and value may be on a parent, as in a radio group."""
    from pypdf.generic import ArrayObject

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
    from pypdf.generic import ArrayObject, DictionaryObject, NameObject, NullObject, StreamObject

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
