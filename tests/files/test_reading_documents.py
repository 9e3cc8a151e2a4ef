import pytest

from agent_nodes.errors import StepError
from agent_nodes.files import OLE_SIGNATURE
from tests.files.samples import archive, pages, paragraph, slides, word, workbook
from tests.models.pdf import pdf


def test_pdf_pages_and_slides_have_their_numbers():
    assert pages(pdf("One", "Two"), "a.pdf") == [(1, "One"), (2, "Two")]
    assert pages(slides("One", "Two", notes="Smile"), "a.pptx") == [(1, "One\nNotes: Smile"), (2, "Two")]


def test_a_word_file_reads_as_it_is_shown_with_its_changes_accepted():
    body = (
        "<w:p><w:pPr><w:numPr/><w:tabs><w:tab/></w:tabs></w:pPr><w:r><w:t>Pay </w:t></w:r>"
        "<w:del><w:r><w:delText>90</w:delText></w:r></w:del><w:ins><w:r><w:t>120</w:t></w:r></w:ins>"
        "<w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r></w:p>"
        f"<w:tbl><w:tr><w:tc>{paragraph('Tea')}</w:tc><w:tc>{paragraph('3 &amp; 4')}</w:tc></w:tr></w:tbl>"
    )

    assert pages(word(body, "In euros"), "misnamed.txt") == [(None, "- Pay 120\nTea | 3 & 4\n\nIn euros")]


def test_html_workbooks_and_plain_text_read_as_text():
    html = '<meta charset="windows-1252"><script>x()</script><h1>Café</h1><p>Tea &amp; cake'.encode("cp1252")

    assert pages(html, "a.html") == [(None, "Café\n\nTea & cake")]
    assert pages(workbook(May=[["tea", 3]]), "a.xlsx") == [(None, 'Sheet "May":\ntea,3')]
    assert pages("Zoë\r\n<b>".encode("utf-16"), "a.md") == [(None, "Zoë\n<b>")]


@pytest.mark.parametrize(
    ("data", "name", "why"),
    [
        (pdf(""), "a.pdf", "no text"),
        (pdf("Secret", password="pin"), "a.pdf", "password"),
        (OLE_SIGNATURE + "EncryptedPackage".encode("utf-16-le"), "a.docx", "password"),
        (OLE_SIGNATURE + "WordDocument".encode("utf-16-le"), "a.doc", "Save it as .docx"),
        (word("<w:p>"), "a.docx", "damaged"),
        (archive({"a.txt": "Hi"}), "a.zip", "it is an archive"),
        (b"\x89PNG\r\n", "a.png", "image/png"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_document_without_readable_text_fails_with_the_cause(data, name, why):
    with pytest.raises(StepError, match=f'"{name}" cannot be read: .*{why}'):
        pages(data, name)
