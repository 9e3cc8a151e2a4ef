import asyncio
import json
from pathlib import Path

import pytest

from agent_nodes.files import File
from tests.email.office import LAST, send
from tests.support.mail import ADDRESS, mail

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "data" / "eml"


def input_for(office, inbox, content):
    office.watch()
    inbox.add(content)
    return office.runs(1)[0].finished().input


def test_a_mail_becomes_the_input_and_its_attachments_become_files(office, inbox, home):
    office.watch()
    headers = {"From": "Supplier <supplier@example.com>", "Cc": "a@example.com, b@example.com"}
    headers |= {"Date": "Tue, 03 Mar 2026 09:30:00 +0100", "Message_ID": "<one@example.com>"}
    headers |= {"Reply_To": "Sam <sam@example.net>"}
    subject = "Счёт " + "for a long order " * 20 + "of paper"
    inbox.add(mail(subject, "Two\nlines.", files=[("one.pdf", "application/pdf", b"%PDF\xff")], **headers))

    run = office.runs(1)[0].finished()

    (file,) = run.input.pop("attachments")
    assert (run.status, run.started_via) == ("succeeded", "email")
    assert run.input == {
        "from": "supplier@example.com",
        "to": [ADDRESS],
        "cc": ["a@example.com", "b@example.com"],
        "reply_to": ["sam@example.net"],
        "subject": subject,
        "date": "2026-03-03T09:30:00+01:00",
        "text": "Two\nlines.\n",
        "html": "",
        "message_id": "<one@example.com>",
    }
    assert (file["name"], file["content_type"], file["size"]) == ("one.pdf", "application/pdf", 5)
    assert asyncio.run(home.app.files(home.key.organisation_id).read(File(**file))) == b"%PDF\xff"


def test_a_mail_with_only_html_has_a_readable_text(office, inbox):
    html = "<style>p {color: red}</style><h1>Order</h1><p>Tea &amp; <b>cake</b></p><script>track()</script>"
    html += '<p style="display: none">Preview</p><table style="padding-left: 9999em">'
    html += "<tr><th>Item</th><th>Price</th></tr><tr><td>A very long name</td><td>2</td></tr></table>"

    input = input_for(office, inbox, mail("Order", html, "html"))

    assert input["text"] == "Order\n\nTea & cake\n\nItem Price\nA very long name 2"
    assert input["html"].strip() == html


def test_the_name_of_an_attachment_is_never_a_path(office, inbox, tmp_path):
    names = ["../../up.txt", "..\\up.txt", "C:\\up.txt", "..", str(tmp_path / "up.txt")]

    input = input_for(office, inbox, mail("Files", files=[(name, "text/csv", b"x") for name in names]))

    given = [file["name"] for file in input["attachments"]]
    assert given == ["_.._up.txt", "_up.txt", "C__up.txt", "", names[-1].replace("/", "_")]
    assert not list(tmp_path.rglob("*up.txt"))


def test_a_pdf_without_a_name_is_still_an_attachment(office, inbox):
    input = input_for(office, inbox, mail("Scan", files=[(None, "application/pdf", b"%PDF")]))

    assert [file["content_type"] for file in input["attachments"]] == ["application/pdf"]


def test_a_csv_from_windows_is_a_csv_and_keeps_its_charset_when_sent_on(office, inbox, smtp):
    office.watch(
        send(to="buyer@example.com", attachments="$.input.attachments[?@.content_type == 'text/csv']")
    )
    head = b"Content-Type: application/vnd.ms-excel; charset=windows-1250; name=stock.csv\r\n\r\n"
    inbox.add(head + "Łódź;20 €".encode("cp1250"))

    (file,) = office.runs(1)[0].finished().input["attachments"]

    assert (file["content_type"], file["charset"]) == ("text/csv", "windows-1250")
    assert [each.get_content() for each in smtp.sent[0].mail.iter_attachments()] == ["Łódź;20 €"]


def test_ordinary_mails_give_the_expected_subject_text_and_attachments(office, inbox):
    if not CORPUS.exists():
        pytest.skip(f"The mails are another project's test data, and are not in {CORPUS}")
    expected = json.loads((CORPUS / "expected.json").read_text(encoding="utf-8"))
    # One of them is a bounce. The workflow sends nothing: their addresses may be real.
    office.watch(include_automatic=True)
    inbox.add(*((CORPUS / name).read_bytes() for name in expected))

    runs = [run.finished() for run in office.runs(26)]

    for run, (name, wanted) in zip(runs, expected.items(), strict=True):
        assert run.status == "succeeded", name
        assert run.input["subject"] == wanted["subject"].replace("\r\n", ""), name
        assert (run.input["from"], run.input["date"]) == (wanted["from"], wanted["date"]), name
        assert run.input["reply_to"] == wanted["reply_to"], name
        if any(file["content_type"] == "message/rfc822" for file in wanted["attachments"]):
            # The corpus runs an attached mail's text into the sender's.
            whole = wanted["text"].replace("\r\n", "\n")
            assert whole.startswith(run.input["text"]) and whole != run.input["text"], name
        elif wanted["text"] or not wanted["html"]:
            assert run.input["text"] == wanted["text"].replace("\r\n", "\n"), name
        else:
            assert run.input["text"] and "</" not in run.input["text"], name
        files = [(file["name"], file["file"]) for file in run.input["attachments"]]
        assert files == [(file["filename"], file["sha256"]) for file in wanted["attachments"]], name


def test_a_mail_that_cannot_be_parsed_fails_its_run_and_blocks_no_other(office, inbox):
    office.watch()
    inbox.add(mail("Before"), b"Subject: =?utf-8?b?x?=\r\n\r\nHalf a character.\r\n", mail(LAST))

    before, broken, last = (run.finished() for run in office.runs(3))

    assert (before.status, broken.status, last.status) == ("succeeded", "failed", "succeeded")
    assert broken.error.code == "unreadable_input"
    assert "UID 2" in broken.error.message


def test_a_mail_that_the_server_cannot_read_blocks_no_other(office, inbox, dovecot):
    inbox.add(mail("Locked"), mail(LAST))
    files = (dovecot.folder / "homes" / inbox.user).glob("Maildir/[cn][ue][rw]/*")
    next(file for file in files if b"Locked" in file.read_bytes()).chmod(0)
    office.watch(include_existing=True)

    locked, last = (run.finished() for run in office.runs(2))

    assert (locked.error.code, locked.input) == ("unreadable_input", {"uid": 1})
    assert last.input["subject"] == LAST


@pytest.mark.settings(max_file_bytes=5_000)
def test_a_mail_past_the_limit_fails_its_run_and_blocks_no_other(office, inbox):
    office.watch()
    inbox.add(mail("Large", files=[("scan.pdf", "application/pdf", bytes(10_000))]), mail(LAST))

    large, last = (run.finished() for run in office.runs(2))

    assert (large.status, large.input["subject"], last.status) == ("failed", "Large", "succeeded")
    assert "DAGWRIGHT_MAX_FILE_BYTES" in large.error.message
