"""examples/connected/invoices.yaml, from the mail that comes in to the reply that goes out."""

import json
import re
from pathlib import Path

import pytest

from agent_nodes.limits import Limits
from definitions.reader import read_source
from tests.connected.site import Reply, Site
from tests.email.office import Office
from tests.models.pdf import pdf
from tests.support.mail import mail, mailbox
from tests.support.triggers import listening
from tests.support.waiting import until

EXAMPLE = Path(__file__).parents[2] / "examples" / "connected" / "invoices.yaml"
SUPPLIER, APPROVER, MANAGER = "supplier@example.com", "approver@example.com", "manager@example.com"
DAY = 86_400


def extract(request):
    """The stand-in model knows only what it was shown of the PDF."""
    number, order, total = re.search(r"Invoice (\S+) for order (\S+): (\d+)", json.dumps(request)).groups()
    return json.dumps({"number": number, "order": order, "total": int(total)})


def invoice(order, total):
    files = [("invoice.pdf", "application/pdf", pdf(f"Invoice A-7 for order {order}: {total}"))]
    return mail("Our invoice", files=files, Message_ID="<invoice@example.com>")


@pytest.fixture
def accounts(home, remote, inbox, smtp):
    remote.model = extract
    definition = read_source(EXAMPLE.read_bytes(), Limits()).checked()
    definition["nodes"][0]["starts_on"][0]["poll_seconds"] = 0.1
    office = Office(home)
    office.connect(mailbox(inbox, smtp), "accounts")
    with Site() as shop, listening(home):
        shop.routes["/orders/small"] = lambda _: Reply({"total": 200})
        shop.routes["/orders/large"] = lambda _: Reply({"total": 5_000})
        shop.routes["/orders/none"] = lambda _: Reply({}, 404)
        definition["variables"]["shop"] = shop.url
        assert home.publish(definition | {"name": "flow"}).workflow.warnings == ()
        yield office


def reply_of(run, smtp):
    assert run.finished().status == "succeeded"
    (sent,) = smtp.to(SUPPLIER)
    assert (sent.mail["Subject"], sent.mail["In-Reply-To"]) == ("Re: Our invoice", "<invoice@example.com>")
    return sent.text


def test_a_large_invoice_is_approved_after_a_reminder_and_escalation(accounts, home, inbox, smtp, visitor):
    inbox.add(invoice("large", 5_000))
    (run,) = accounts.runs(1)

    assert "It asks 5000" in until(lambda: smtp.to(APPROVER))[0].text
    run.parked()
    home.pass_time(DAY)
    assert until(lambda: smtp.to(APPROVER)[1:])[0].mail["Subject"].startswith("Reminder: Pay invoice A-7")
    assert smtp.to(MANAGER) == smtp.to(SUPPLIER) == []
    home.pass_time(2 * DAY)
    visitor.post(until(lambda: smtp.to(MANAGER))[0].link, data={"outcome": "approve"})

    assert reply_of(run, smtp) == "Invoice A-7 is accepted for payment."


def test_a_small_invoice_needs_nobody_and_a_mail_without_one_starts_nothing(accounts, inbox, smtp):
    inbox.add(mail("Season's greetings"), invoice("small", 200))
    (run,) = accounts.runs(1)

    assert reply_of(run, smtp) == "Invoice A-7 is accepted for payment."
    assert len(smtp.sent) == 1


def test_an_invoice_above_its_order_can_be_rejected_with_a_reason(accounts, inbox, smtp, visitor):
    inbox.add(invoice("small", 300))

    link = until(lambda: smtp.to(APPROVER))[0].link
    visitor.post(link, data={"outcome": "reject", "comment": "We agreed on 200."})

    assert reply_of(accounts.runs(1)[0], smtp) == "Invoice A-7 is not accepted. We agreed on 200."


def test_the_sender_is_told_of_an_order_that_does_not_exist(accounts, inbox, smtp):
    inbox.add(invoice("none", 200))

    assert reply_of(accounts.runs(1)[0], smtp).startswith("We have no order none.")
