import json
from base64 import b64encode
from types import SimpleNamespace

import pytest

from agent_nodes.errors import StepError
from agent_nodes.files import File
from agent_nodes.models import Message
from tests.files.samples import paragraph, word
from tests.models.pdf import pdf
from tests.models.stand_ins import ask
from tests.support.mail import mail

INVOICE = pdf("Invoice 77", "Total 120 EUR")
IMAGE = b"\x89PNG\r\n\x1a\n and pixels"


def sent(server, data, content_type, name="it", charset=None, **settings):
    """Return the request that the model's server got, as JSON."""

    async def read(_):
        return data

    file = File(file="0", name=name, content_type=content_type, size=len(data), charset=charset)
    message = Message(role="user", text="Read this.", attachments=[file])
    ask(server.config.model_copy(update=settings), messages=[message], files=SimpleNamespace(read=read))
    return json.dumps(server.received[-1].body, ensure_ascii=False)


def test_an_image_goes_as_an_image(provider):
    assert b64encode(IMAGE).decode() in sent(provider, IMAGE, "image/png")


def test_only_a_compatible_server_gets_a_pdfs_text_by_default(provider):
    request, is_compatible = sent(provider, INVOICE, "application/pdf"), bool(provider.config.base_url)

    assert ("Invoice 77\\n\\nTotal 120 EUR" in request) == is_compatible
    assert (b64encode(INVOICE).decode() in request) != is_compatible


def test_a_model_can_be_told_whether_it_reads_pdfs(provider):
    assert "Total 120 EUR" in sent(provider, INVOICE, "application/pdf", reads_pdf=False)
    assert b64encode(INVOICE).decode() in sent(provider, INVOICE, "application/pdf", reads_pdf=True)


def test_a_text_file_goes_as_text_under_its_name(stand_in):
    sent(stand_in, b"caf\xe9;3", "text/csv; charset=latin-1", "menu.csv")

    assert stand_in.received[0].body["messages"] == [
        {"role": "user", "content": 'Attached file "menu.csv":\ncafé;3\n\nRead this.'}
    ]


def test_a_text_file_is_read_in_the_charset_that_its_mail_gave_or_that_its_bom_says(stand_in):
    assert "Šiauliai;ąčę" in sent(
        stand_in, "Šiauliai;ąčę".encode("iso-8859-4"), "text/csv", charset="iso-8859-4"
    )
    assert "Müller;20 €" in sent(stand_in, "Müller;20 €".encode("utf-16"), "text/csv")


def test_an_office_file_goes_as_its_text(stand_in):
    assert "Pay 120" in sent(stand_in, word(paragraph("Pay 120")), "application/octet-stream", "terms.docx")


def test_a_csv_that_windows_calls_a_workbook_goes_as_text(stand_in):
    assert "A1,2" in sent(stand_in, b"sku,count\nA1,2", "application/vnd.ms-excel", "stock.CSV")


def test_an_attached_mail_goes_decoded_with_its_headers_and_text_files(stand_in):
    files = [("bill.pdf", "application/pdf", INVOICE), ("lines.csv", "text/csv", b"tea,900")]
    request = sent(stand_in, mail("Счёт", "Оплатите сегодня.", files=files), "message/rfc822")

    assert all(each in request for each in ("Subject: Счёт", "Оплатите сегодня.", "bill.pdf", "tea,900"))
    assert b64encode(INVOICE).decode()[:40] not in request


@pytest.mark.parametrize("reads_pdf", [False, True])
def test_what_was_typed_into_a_pdf_reaches_the_model(stand_in, reads_pdf):
    widget, plan = {"/Subtype": "/Widget"}, {"/FT": "/Btn", "/T": "plan", "/V": "/Yearly"}
    annotations = [
        widget | {"/FT": "/Tx", "/T": "f1", "/TU": "Amount", "/V": "842,10 €", "/Parent": {"/T": "claim"}},
        widget | {"/FT": "/Btn", "/T": "urgent", "/V": "/Off"},
        widget | {"/FT": "/Ch", "/T": "country", "/V": "2", "/Opt": [["1", "Chad"], ["2", "Peru"]]},
        widget | {"/FT": "/Tx", "/T": "empty"},
        *(2 * [widget | {"/Parent": plan}]),
        {"/Subtype": "/FreeText", "/Contents": "Paid in cash"},
    ]
    lines = [
        'Form field "claim.f1" (Amount): 842,10 €',
        'Form field "urgent": not checked',
        'Form field "country": Peru',
        'Form field "plan": Yearly',
        "Note: Paid in cash",
    ]

    request = sent(stand_in, pdf("Claim", annotations=annotations), "application/pdf", reads_pdf=reads_pdf)

    assert json.dumps("\n".join(lines), ensure_ascii=False).strip('"') in request


def test_the_model_is_told_of_a_page_without_text(stand_in):
    request = sent(stand_in, pdf("Cover", "", "End"), "application/pdf")

    assert "Cover\\n\\n[Page 2 has no text." in request


def test_the_model_is_told_of_a_scan_that_has_only_a_scanners_line(stand_in):
    scan = pdf("Scanned with an app", "A letter under a logo. " * 20, with_pictures=True)

    request = sent(stand_in, scan, "application/pdf")

    assert "Scanned with an app\\n[Page 1 has little text." in request
    assert "[Page 2" not in request


def test_a_file_of_no_stated_type_is_known_by_its_name(stand_in):
    assert "Invoice 77" in sent(stand_in, INVOICE, "application/octet-stream", "Scan.PDF")


@pytest.mark.parametrize(
    ("data", "content_type", "why"),
    [
        (b"%PDF-1.4 and no more", "application/pdf", "damaged"),
        (pdf("Secret", password="pin"), "application/pdf", "password"),
        (pdf(""), "application/pdf", "no text"),
        (b"PK", "application/zip", "takes no application/zip"),
    ],
    ids=["damaged", "locked", "scanned", "zip"],
)
def test_an_unreadable_file_is_named_and_no_turn_is_paid_for(stand_in, data, content_type, why):
    with pytest.raises(StepError, match=f'"odd.bin" cannot be read: .*{why}') as caught:
        sent(stand_in, data, content_type, "odd.bin")

    assert (caught.value.code, caught.value.retryable, stand_in.received) == ("unreadable_file", False, [])
