from tests.agents.test_approvals import AGENT, OVER_100, asks_for, flow, paid, refund
from tests.support.waiting import until


def test_the_mail_has_the_whole_input_and_its_form_the_conversation_and_limits(
    outbox, home, smtp, remote, visitor
):
    asks_for(remote, refund(101, "<b>A7</b>"))
    notify = [{"connection": "office", "to": "ada@example.com", "text": "Please look."}]
    run = home.start(flow(AGENT, OVER_100 | {"notify": notify, "deadline_seconds": 3_600}))
    sent = until(lambda: smtp.sent)[0]
    for text in ('"order": "<b>A7</b>"', '"amount": 101', "the call is not made."):
        assert text in sent.text

    page = visitor.get(sent.link).text
    assert "Please refund my orders." in page and "At most 101." in page and "<b>A7" not in page
    refused = visitor.post(sent.link, data={"outcome": "approve", "field.amount": "99999"})
    assert (refused.status_code, paid(remote)) == (422, [])

    visitor.post(sent.link, data={"outcome": "approve", "field.amount": "90"})
    run.finished()
    assert paid(remote) == [refund(90, "<b>A7</b>")]
