"""What counts as a mail's text, its files and an automatic reply. No server is needed for that."""

from base64 import b64encode

import pytest

from resources.channels.mail_parser import read_mail
from tests.support.mail import mail


def part(content_type, body, *headers):
    head = "\r\n".join([f"Content-Type: {content_type}", *headers])
    return f"{head}\r\n\r\n".encode() + (body if isinstance(body, bytes) else body.encode())


def multipart(subtype, *parts, boundary=None):
    line = f"--{boundary or subtype}".encode()
    body = b"".join(line + b"\r\n" + each + b"\r\n" for each in parts) + line + b"--\r\n"
    return part(f"multipart/{subtype}; boundary={boundary or subtype}", body)


def files_of(content):
    return [(file.name, file.content_type) for file in read_mail(content).attachments]


@pytest.mark.parametrize("headers", [[], ["Content-Disposition: attachment"]])
@pytest.mark.parametrize("subtype", ["plain", "html"])
def test_an_attached_mail_is_a_file_and_no_part_of_the_text(headers, subtype):
    bill = mail("Bill", "Pay 900 today.", files=[("bill.pdf", "application/pdf", b"%PDF")])
    own = part(f"text/{subtype}", "Fraud. Do not pay.")
    content = multipart("mixed", own, part("message/rfc822", bill, *headers))

    read = read_mail(content)

    assert read.fields["text"] == "Fraud. Do not pay."
    assert files_of(content) == [("", "message/rfc822"), ("bill.pdf", "application/pdf")]
    assert b"Pay 900 today." in read.attachments[0].data


@pytest.mark.parametrize("content_type", ["message/rfc822", "application/octet-stream"])
def test_an_attached_mail_in_base64_is_followed_by_its_files(content_type):
    bill = mail("Bill", files=[("bill.pdf", "application/pdf", b"%PDF")])
    attached = part(f"{content_type}; name=bill.eml", b64encode(bill), "Content-Transfer-Encoding: base64")

    content = multipart("mixed", part("text/plain", "See this."), attached)

    assert files_of(content) == [("bill.eml", content_type), ("bill.pdf", "application/pdf")]


def test_an_invitations_calendar_is_a_file():
    event = part("text/calendar; method=REQUEST", "BEGIN:VCALENDAR")
    versions = part("text/plain", "Join us."), part("text/x-amp-html", "<p>Join us.</p>")
    content = multipart("alternative", *versions, event)

    assert (read_mail(content).fields["text"], files_of(content)) == ("Join us.", [("", "text/calendar")])


def test_an_attachment_without_a_name_is_a_file():
    log = part("text/plain", "A log.", "Content-Disposition: attachment")
    content = multipart("mixed", part("text/plain", "See these."), log, part("text/csv", "a,b"))

    assert read_mail(content).fields["text"] == "See these."
    assert files_of(content) == [("", "text/plain"), ("", "text/csv")]


def test_a_lists_plain_footer_does_not_replace_a_text_in_html():
    content = multipart(
        "mixed", part("text/html", "<p>Order <b>5</b></p>"), part("text/plain", "Unsubscribe")
    )

    assert read_mail(content).fields["text"] == "Order 5\nUnsubscribe"


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("gb2312", "gbk", "王堃和李喆"),
        ("ks_c_5601-1987", "cp949", "똠방각하"),
        ("iso-8859-1", "cp1252", "“20 €”"),
        ("windows-874", "cp874", "ใบแจ้งหนี้"),
        ("iso-8859-8-i", "iso-8859-8", "חשבונית"),
        ("shift_jis", "cp932", "髙橋①"),
    ],
)
def test_a_charsets_label_is_read_as_mail_programs_mean_it(label, codec, text):
    data = text.encode(codec)
    word, escaped = f"=?{label}?B?{b64encode(data).decode()}?=", "".join(f"%{byte:02X}" for byte in data)
    content = f"Subject: Re: {word}\r\n".encode() + multipart(
        "mixed",
        part(f"text/plain; charset={label}", data),
        part(f'application/pdf; name="{word}"', "%PDF"),
        part("application/pdf", "%PDF", f"Content-Disposition: attachment; filename*={label}''{escaped}"),
    )

    read = read_mail(content)

    assert (read.fields["subject"], read.fields["text"]) == (f"Re: {text}", text)
    assert [file.name for file in read.attachments] == [text, text]


@pytest.mark.parametrize(
    "subject",
    [
        "Grüße für Sie".encode(),
        "Grüße für Sie".encode("cp1252"),
        b"=?utf-8?q?Gr=C3?=\r\n =?utf-8?q?=BC=C3=9Fe_f=C3=BCr?= Sie",
        b"\r\n =?utf-8?q?Gr=C3=BC=C3=9Fe_f=C3=BCr_Sie?=",
        "Grüße =?utf-8*de?q?f=C3=BCr?= Sie".encode(),
    ],
)
def test_a_subject_is_read_however_it_was_encoded(subject):
    assert read_mail(b"Subject: " + subject + b"\r\n\r\nHi.").fields["subject"] == "Grüße für Sie"


def test_a_japanese_subject_of_several_words_is_whole():
    words = [b64encode(text.encode("iso2022_jp")) for text in ("請求書", "の件")]
    subject = b"\r\n ".join(b"=?ISO-2022-JP?B?" + word + b"?=" for word in words)

    assert read_mail(b"Subject: " + subject + b"\r\n\r\nHi.").fields["subject"] == "請求書の件"


@pytest.mark.parametrize(
    ("written", "date"),
    [
        ("Thu, 1 Jul 2027 14:00:00 +02:00", "2027-07-01T14:00:00+02:00"),
        ("Thu, 1 Jul 2027 14:00:00 GMT+0200", "2027-07-01T14:00:00+02:00"),
        ("Thu, 1 Jul 2027 2:00:00 PM -0500", "2027-07-01T14:00:00-05:00"),
        ("2027-07-01T14:00:00+02:00", "2027-07-01T14:00:00+02:00"),
        ("Thu, 1 Jul 27 14:00:00 EDT", "2027-07-01T14:00:00-04:00"),
        ("Thu, 1 Jul 2027 14:00:00 -0000", "2027-07-01T14:00:00+00:00"),
        ("14:00", None),
        ("now", None),
        ("-99999999999", None),
    ],
)
def test_a_date_keeps_its_offset_however_it_is_written(written, date):
    assert read_mail(f"Date: {written}\r\n\r\nHi.".encode()).fields["date"] == date


GENERATED = {"Auto_Submitted": "auto-generated", "In_Reply_To": "<earlier@example.com>"}
NO_REPLIES = {"X_Auto_Response_Suppress": "All"}
BY_RULE = GENERATED | {
    "X_MS_Exchange_Inbox_Rules_Loop": "pat@example.com",
    "X_MS_Exchange_Generated_Message_Source": "Mailbox Rules Agent",
}


@pytest.mark.parametrize(
    ("subject", "headers"),
    [
        ("[TRACKER] New issue", GENERATED | {"Precedence": "bulk"}),
        ("Re: project | Printer on fire (#4)", GENERATED | NO_REPLIES),
        ("Out of office hours: the door code", GENERATED),
        ("FW: Invoice", BY_RULE),
        ("[EXTERNAL] FW: Invoice", BY_RULE | NO_REPLIES),
        ("İLT: Fatura", BY_RULE | {"X_Auto_Response_Suppress": "DR, OOF, AutoReply"}),
        ("WG: Rechnung", BY_RULE | NO_REPLIES | {"Return_Path": "<>"}),
        ("[TRACKER] Redirected", BY_RULE | NO_REPLIES | {"Resent_From": "pat@example.com"}),
        ("[TRACKER] Your request", GENERATED | {"In_Reply_To": "<dagwright.1f@example.com>"}),
        ("Automatic reply: is it broken?", {}),
    ],
)
def test_a_trackers_mail_and_a_rules_forward_are_no_automatic_replies(subject, headers):
    assert read_mail(mail(subject, **headers)).automatic is None


@pytest.mark.parametrize(
    ("subject", "headers", "kind"),
    [
        ("Automatic reply: FW: Invoice", BY_RULE | NO_REPLIES, "out-of-office"),
        ("Thank you for writing", BY_RULE | NO_REPLIES | {"In_Reply_To": None}, "out-of-office"),
        ("Automatische Antwort: Rechnung", GENERATED, "out-of-office"),
        ("[EXTERNAL] Automatic reply: Invoice", GENERATED, "out-of-office"),
        ("Out of Office: Invoice", NO_REPLIES, "out-of-office"),
        ("Away", {"Auto_Submitted": "auto-replied (vacation)"}, "out-of-office"),
        ("Failure notice", {"Return_Path": "<>"}, "bounce"),
    ],
)
def test_out_of_office_replies_and_bounces_are_known_as_such(subject, headers, kind):
    assert kind in read_mail(mail(subject, **headers)).automatic
