import asyncio

import pytest

from tests.email.office import send
from tests.support.building import chain, node
from tests.support.mail import ADDRESS, mail
from tests.support.waiting import until

TO = "buyer@example.com"
RETRIED = {"max_attempts": 3, "retry_delay_seconds": 0.01}


def sending(input=..., *, home, **fields):
    return home.run(chain(send(**{"connection": "office", "to": TO, "text": "Hello."} | fields)), input)


def test_a_reply_goes_to_reply_to_and_stays_in_the_thread(office, inbox, smtp):
    long_id = f"<{'x' * 120}@example.com>"
    office.watch(send(text="Got: {{ input.text }}"))
    headers = {"Reply_To": "billing@example.com", "Message_ID": long_id, "References": "<first@example.com>"}
    inbox.add(mail("Счёт 7", "три", **headers))

    run = office.runs(1)[0].finished()

    (sent,) = smtp.sent
    assert (sent.recipients, sent.text) == (["billing@example.com"], "Got: три")
    assert (sent.mail["Subject"], sent.mail["From"]) == ("Re: Счёт 7", f"Accounts <{ADDRESS}>")
    assert f"In-Reply-To: {long_id}\r\n".encode() in sent.content
    assert f"References: <first@example.com>\r\n {long_id}\r\n".encode() in sent.content
    assert sent.mail["Auto-Submitted"] == "auto-replied"
    assert run.output["message_id"] == sent.mail["Message-ID"]


def test_a_child_run_replies_to_the_mail_that_started_its_root(office, inbox, smtp, home):
    home.publish(chain(send(text="From the child.")), "child")
    office.watch(node("ask", "workflow", workflow="child"))
    inbox.add(mail("RE: Order", Message_ID=None))

    (sent,) = until(lambda: smtp.sent)

    assert (sent.recipients, sent.mail["Subject"]) == (["supplier@example.com"], "RE: Order")
    assert "In-Reply-To" not in sent.mail


def test_a_mail_to_someone_else_is_no_reply_and_can_pass_the_attachments_on(office, inbox, smtp):
    office.watch(send(to=TO, cc=["Copy <copy@example.com>"], attachments="$.input.attachments"))
    inbox.add(mail("Order", files=[("счёт.pdf", "application/pdf", b"%PDF\xff\n")]))

    (sent,) = until(lambda: smtp.sent)

    (file,) = sent.mail.iter_attachments()
    assert (sent.recipients, sent.mail["Cc"]) == ([TO, "copy@example.com"], "Copy <copy@example.com>")
    assert (sent.mail["Subject"], sent.mail["In-Reply-To"]) == ("Order", None)
    assert (file.get_filename(), file.get_content_type()) == ("счёт.pdf", "application/pdf")
    assert file.get_content() == b"%PDF\xff\n"


@pytest.mark.parametrize(
    ("format", "text", "plain", "html"),
    [
        ("markdown", "**Paid** <i>", "**Paid** <i>", "<p><strong>Paid</strong> &lt;i&gt;</p>"),
        ("html", "<b>Paid</b> &amp; done", "Paid & done", "<b>Paid</b> &amp; done"),
        ("html", "<b>{{ input }}</b>", "<i>AT&T", "<b>&lt;i&gt;AT&amp;T</b>"),
    ],
)
def test_markdown_and_html_come_with_a_plain_text(outbox, home, smtp, format, text, plain, html):
    sending("<i>AT&T", home=home, format=format, text=text)

    assert smtp.sent[0].text == plain
    assert smtp.sent[0].mail.get_body(["html"]).get_content().strip() == html


@pytest.mark.parametrize("line_break", ["\r\n", "\n", "\r", "\u2028", "=?utf-8?q?=0D=0A?="])
def test_a_line_break_in_a_subject_or_a_files_name_adds_no_header(outbox, home, smtp, line_break):
    text = f"Hello{line_break}Bcc: other@example.com"
    file = asyncio.run(home.app.files(home.key.organisation_id).put(b"x", text, f"text/csv{text}"))

    input = {"subject": text, "file": file.model_dump()}
    sending(input, home=home, subject="{{ input.subject }}", attachments="$.input.file")

    (sent,) = smtp.sent
    assert sent.recipients == [TO]
    assert sent.mail["Subject"].endswith("Bcc: other@example.com")
    assert not any("Bcc" in part for part in sent.mail.walk())


@pytest.mark.parametrize("to", [f"{TO}\r\nBcc: other@example.com", f"=?utf-8?q?=0A?= <{TO}>", "buyer", "a@"])
def test_what_is_not_an_address_is_refused(outbox, home, smtp, to):
    run = sending({"to": to}, home=home, to="$.input.to")

    assert (run.error.code, smtp.attempts) == ("invalid_address", [])


def test_an_address_in_another_script_is_reached(outbox, home, smtp):
    sending(home=home, to="покупатель@example.com")

    assert smtp.sent[0].recipients == ["покупатель@example.com"]


def test_a_mail_that_was_put_off_is_sent_again_with_the_same_message_id(outbox, home, smtp):
    smtp.replies = ["451 Try again later"]

    run = sending(home=home)

    assert (run.status, len(smtp.sent)) == ("succeeded", 1)
    assert [each.mail["Message-ID"] for each in smtp.attempts] == [run.output["message_id"]] * 2


@pytest.mark.parametrize(("reply", "code"), [(None, "delivery_unknown"), ("554 Not wanted", "mail_refused")])
def test_a_mail_that_may_have_arrived_or_never_will_is_not_sent_again(outbox, home, smtp, reply, code):
    smtp.replies = [reply]

    run = sending(home=home, **RETRIED)

    assert (run.error.code, len(smtp.attempts)) == (code, 1)


def test_nobody_gets_a_mail_if_one_recipient_is_refused(outbox, home, smtp):
    smtp.refused["gone@example.com"] = "550 No such user"

    run = sending(home=home, cc="gone@example.com")

    assert "gone@example.com: 550 No such user" in run.error.message
    assert smtp.attempts == []


def test_a_run_that_no_mail_started_must_say_whom_to_send_to(outbox, home):
    assert home.run(chain(send(connection="office"))).error.code == "nobody_to_reply_to"
