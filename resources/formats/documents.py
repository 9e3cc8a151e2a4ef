"""Turns a document into text, page by page: PDF, Word, PowerPoint, a workbook, HTML, a mail or plain text.

Word and PowerPoint files are read as the XML that they are. Their text needs a few dozen lines, whereas the
libraries for them bring image and data-frame packages.
"""

import csv
import re
from collections.abc import Iterator
from io import StringIO
from xml.etree.ElementTree import Element

from agent_nodes.files import File, Page, is_text
from agent_nodes.limits import Limits
from agent_nodes.values import to_text
from resources.formats.detection import OfficeArchive, UnreadableError, detect_format, linked_id, open_text
from resources.formats.grids import Workbook

NOT_TEXT = frozenset({"del", "moveFrom", "Fallback", "pPr", "rPr"})
"""Tracked deletions, a second rendering of a text box for older programs, and formatting."""
CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
WORD_EXTRAS = ("footnotes", "endnotes", "header", "footer")
HTML_START = re.compile(r"\s*<(!doctype html|html)", re.IGNORECASE)


def read_pages(file: File, data: bytes, limits: Limits, encoding: str | None = None) -> list[Page]:
    """Return the text of each page or slide. A format without fixed pages gives one page with no number."""
    match detect_format(file, data, limits):
        case "PDF":
            pages = _pdf_pages(data)
        case "PowerPoint":
            pages = _slides(OfficeArchive(data))
        case "Word":
            pages = iter([Page(text=_word_text(OfficeArchive(data)))])
        case "Excel":
            pages = _sheets(Workbook(data))
        case "text":
            return [Page(text=_plain_text(file, data, encoding))]
    found, length = [], 0
    for page in pages:
        found.append(page)
        if (length := length + len(page.text)) > limits.max_value_bytes:
            raise limits.exceeded("max_value_bytes", f'The text of "{file.name:.200}" is too long')
    if not length:
        raise UnreadableError("it has no text, so it may be a scan or only pictures")
    return found


def read_form_values(data: bytes) -> str:
    """Return a PDF's form values and notes. Many forms store a value without drawing it on the page."""
    from resources.formats.pdf import read_pdf

    lines = (line for page in read_pdf(data, only_annotations=True) for line in page.typed)
    return _without_surrogates("".join(f"{line}\n" for line in lines))


def _pdf_pages(data: bytes) -> Iterator[Page]:
    from pypdf.errors import FileNotDecryptedError

    from resources.formats.pdf import read_pdf

    try:
        for number, page in enumerate(read_pdf(data), 1):
            text = _without_surrogates("\n".join(filter(None, [page.printed, *page.typed])))
            yield Page(number=number, text=text, may_be_a_scan=page.may_be_a_scan)
    except FileNotDecryptedError:
        raise UnreadableError("it is locked with a password") from None


def _without_surrogates(text: str) -> str:
    # A font's character map can yield a lone surrogate, which cannot be encoded as UTF-8.
    return text.encode(errors="replace").decode()


def _word_text(archive: OfficeArchive) -> str:
    main = archive.main_part
    extras = (part for kind in WORD_EXTRAS for part in archive.related(main, kind).values())
    texts = (_text_of(archive.parse(part)).strip() for part in (main, *extras))
    return "\n\n".join(dict.fromkeys(filter(None, texts)))


def _slides(archive: OfficeArchive) -> Iterator[Page]:
    # The parts' names keep the order in which the slides were made, not the one in which they are shown.
    parts = archive.related(archive.main_part, "slide")
    for number, slide in enumerate(archive.parse(archive.main_part).iterfind("{*}sldIdLst/{*}sldId"), 1):
        part = parts[linked_id(slide)]
        shown = (part, *archive.related(part, "diagramData").values())
        texts = [_text_of(archive.parse(each)).strip() for each in shown]
        for notes in archive.related(part, "notesSlide").values():
            if text := _text_of(archive.parse(notes)).strip():
                texts.append(f"Notes: {text}")
        yield Page(number=number, text="\n".join(filter(None, texts)))


def _text_of(element: Element) -> str:
    """Return an element's text. Word and PowerPoint use the same names for paragraphs, runs and tables."""
    name = _local_name(element)
    if name in NOT_TEXT or element.get("type") == "slidenum" or (name == "r" and _is_hidden(element)):
        return ""
    if name == "t" and not len(element):
        return element.text or ""
    if name in CHARACTERS:
        return CHARACTERS[name]
    if name == "tr":
        cells = (child for child in element if _local_name(child) in ("tc", "sdt"))
        return " | ".join(" ".join(_text_of(cell).split()) for cell in cells) + "\n"
    text = "".join(map(_text_of, element))
    if name != "p" or not text:
        return text
    return f"- {text}\n" if _is_list_item(element) else f"{text}\n"


def _is_list_item(paragraph: Element) -> bool:
    styles = (name for style in paragraph.iterfind("{*}pPr/{*}pStyle") for name in style.attrib.values())
    is_numbered = paragraph.find("{*}pPr/{*}numPr") is not None
    return is_numbered or any(name.startswith(("ListBullet", "ListNumber")) for name in styles)


def _is_hidden(run: Element) -> bool:
    hidden = run.find("{*}rPr/{*}vanish")
    return hidden is not None and {"0", "false", "off"}.isdisjoint(hidden.attrib.values())


def _local_name(element: Element) -> str:
    return element.tag.rpartition("}")[2]


def _sheets(workbook: Workbook) -> Iterator[Page]:
    for sheet in workbook.visible_sheets():
        if rows := [row for row in sheet.grid if row.count("") < len(row)]:
            csv.writer(lines := StringIO(), lineterminator="\n").writerows(map(to_text, row) for row in rows)
            yield Page(text=f'Sheet "{sheet.name}":\n{lines.getvalue().rstrip()}')


def _plain_text(file: File, data: bytes, encoding: str | None) -> str:
    if file.media_type == "message/rfc822":
        from resources.channels.mail_parser import mail_as_text

        return mail_as_text(data)
    if file.media_type.startswith(("image/", "audio/", "video/")) and not is_text(file.media_type):
        raise UnreadableError(f"it is {file.media_type:.100}, which has no text. Attach it to a prompt")
    text = open_text(file, data, encoding)
    if text.startswith("{\\rtf"):
        raise UnreadableError("it is in Rich Text Format. Save it as .docx")
    if text.strip() and (file.media_type in ("text/html", "application/xhtml+xml") or HTML_START.match(text)):
        from resources.channels.mail_parser import plain_text

        return plain_text(text)
    return text.replace("\r\n", "\n")
