import json
from base64 import b64encode
from types import SimpleNamespace

import pytest

from agent_nodes.errors import StepError
from agent_nodes.files import File
from agent_nodes.messages import Message
from tests.models.pdf import pdf
from tests.models.stand_ins import ask

INVOICE = pdf("Invoice 77", "Total 120 EUR")
IMAGE = b"\x89PNG\r\n\x1a\n and pixels"


def sent(server, data, content_type, name="it", **settings):
    """Return the request that the model's server got, as JSON."""

    async def read(_):
        return data

    file = File(file="0", name=name, content_type=content_type, size=len(data))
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


def test_a_file_of_no_stated_type_is_known_by_its_name(stand_in):
    assert "Invoice 77" in sent(stand_in, INVOICE, "application/octet-stream", "Scan.PDF")


@pytest.mark.parametrize(
    ("data", "content_type", "why"),
    [
        (b"%PDF-1.4 and no more", "application/pdf", "damaged"),
        (pdf("Secret", password="pin"), "application/pdf", "password"),
        (pdf(""), "application/pdf", "no text"),
        (b"PK", "application/zip", "takes no application/zip"),
        (b"61", "text/plain; charset=hex", "not a text encoding"),
    ],
    ids=["damaged", "locked", "scanned", "zip", "charset"],
)
def test_an_unreadable_file_is_named_and_no_turn_is_paid_for(stand_in, data, content_type, why):
    with pytest.raises(StepError, match=f'"odd.bin" cannot be read: .*{why}') as caught:
        sent(stand_in, data, content_type, "odd.bin")

    assert (caught.value.code, caught.value.retryable, stand_in.received) == ("unreadable_file", False, [])
