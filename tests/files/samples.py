"""Small Office files for tests, and a way to read a file without a run."""

from io import BytesIO
from zipfile import ZIP_DEFLATED, ZipFile

from xlsxwriter import Workbook

from agent_nodes.files import File, Reading, content_type_for
from agent_nodes.limits import Limits
from resources.formats.detection import explaining_failure
from resources.formats.documents import read_pages
from resources.formats.tables import read_rows

LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"


def file_of(data, name):
    return File(file="0", name=name, content_type=content_type_for(data, name, ""), size=len(data))


def rows(data, name="leads.csv", notes=None, **options):
    data = data.encode() if isinstance(data, str) else data
    reading, notes = Reading.model_validate({"as": "rows", **options}), [] if notes is None else notes
    with explaining_failure(file := file_of(data, name)):
        return read_rows(file, data, reading, Limits(), notes.append)


def pages(data, name):
    with explaining_failure(file := file_of(data, name)):
        return [(page.number, page.text) for page in read_pages(file, data, Limits())]


def workbook(fill=None, **sheets):
    """Return an .xlsx with these rows on each sheet. `fill(book, first_sheet)` may add more."""
    book = Workbook(written := BytesIO(), {"in_memory": True, "default_date_format": "dd/mm/yyyy"})
    for name, table in sheets.items():
        sheet = book.add_worksheet(name)
        for number, row in enumerate(table):
            sheet.write_row(number, 0, row)
    if fill:
        fill(book, book.worksheets()[0])
    book.close()
    return written.getvalue()


def archive(parts):
    with ZipFile(written := BytesIO(), "w", ZIP_DEFLATED) as zipped:
        for name, content in parts.items():
            zipped.writestr(name, content)
    return written.getvalue()


def word(body, footnote=""):
    def part(content):
        return f'<w:document xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">{content}</w:document>'

    return archive(
        {
            "_rels/.rels": _links(("officeDocument", "word/document.xml")),
            "word/document.xml": part(f"<w:body>{body}</w:body>"),
            "word/_rels/document.xml.rels": _links(("footnotes", "footnotes.xml")),
            "word/footnotes.xml": part(paragraph(footnote)),
        }
    )


def paragraph(text):
    return f"<w:p><w:r><w:t>{text}</w:t></w:r></w:p>"


def slides(*texts, notes):
    """Return a presentation whose slides were made in the reverse of their order. The first has the notes."""

    def part(text):
        return f'<sld xmlns="urn:slide"><p><r><t>{text}</t></r><fld type="slidenum"><t>9</t></fld></p></sld>'

    names = [f"slide{len(texts) - index}.xml" for index in range(len(texts))]
    listed = "".join(f'<sldId id="{256 + index}" r:id="r{index}"/>' for index in range(len(texts)))
    return archive(
        {
            "_rels/.rels": _links(("officeDocument", "/ppt/presentation.xml")),
            "ppt/presentation.xml": f'<root xmlns:r="{LINKS}"><sldIdLst>{listed}</sldIdLst></root>',
            "ppt/_rels/presentation.xml.rels": _links(*(("slide", f"slides/{name}") for name in names)),
            f"ppt/slides/_rels/{names[0]}.rels": _links(("notesSlide", "../notesSlides/notes1.xml")),
            "ppt/notesSlides/notes1.xml": part(notes),
        }
        | {f"ppt/slides/{name}": part(text) for name, text in zip(names, texts, strict=True)}
    )


def _links(*links):
    listed = (
        f'<Relationship Id="r{index}" Type="{LINKS}/{kind}" Target="{target}"/>'
        for index, (kind, target) in enumerate(links)
    )
    return f"<Relationships>{''.join(listed)}</Relationships>"
