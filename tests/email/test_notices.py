import socket

import pytest

from tests.support.building import chain, decision
from tests.support.mail import mailbox
from tests.support.waiting import until

FIRST, SECOND = "approver@example.com", "manager@example.com"
HOUR, DAY = 3_600, 86_400


def notice(to=FIRST, **fields):
    return {"connection": "office", "to": to, **fields}


def asking(home, *notify, **fields):
    run = home.start(chain(decision("review", question="Pay it?", notify=list(notify), **fields)))
    run.decision("review")
    return run


def received(smtp, count):
    until(lambda: len(smtp.sent) >= count)
    return [(*sent.recipients, sent.mail["Subject"]) for sent in smtp.sent]


def rests(run):
    """Wait until the run has nothing to do for now."""
    until(lambda: (now := run.record()).lease_holder is None and now.due_at > run.home.app.clock())


@pytest.fixture
def asked(outbox, home, smtp):
    """A run that waits for `FIRST`, and the link that they were sent."""
    form = {"type": "object", "properties": {"amount": {"type": "number"}}}
    run = asking(home, notice(), fields=form, values={"amount": 5}, by={"humans": ["treasurer"]})
    link = until(lambda: smtp.sent)[0].link
    rests(run)
    return run, link


def test_the_recipient_answers_on_the_form_behind_the_link(asked, visitor):
    run, link = asked
    assert "Pay it?" in visitor.get(link).text

    assert visitor.post(link, data={"outcome": "approve", "field.amount": "many"}).status_code == 422
    page = visitor.post(link, data={"outcome": "approve", "comment": "Fine.", "field.amount": "7"})

    assert "closed: answered" in page.text
    output = run.finished().output
    assert output["by"] == {"kind": "human", "name": FIRST}
    assert (output["outcome"], output["comment"], output["fields"]) == ("approve", "Fine.", {"amount": 7})


def test_get_and_head_decide_nothing(asked, visitor):
    run, link = asked

    for method in ("GET", "HEAD"):
        assert visitor.request(method, link, params={"outcome": "approve"}).status_code == 200

    assert run.decision("review").answers == []


def test_a_second_answer_is_told_that_it_is_already_decided(asked, visitor):
    run, link = asked
    visitor.post(link, data={"outcome": "reject"})

    second = visitor.post(link, data={"outcome": "approve"})

    assert (second.status_code, "already decided" in second.text) == (409, True)
    assert run.finished().output["outcome"] == "reject"


def test_an_altered_link_is_refused(asked, visitor):
    run, link = asked
    start = link.rindex("/") + 1
    changed = [link[:n] + chr(ord(link[n]) + 1) + link[n + 1 :] for n in (start, start + 60, len(link) - 1)]

    for altered in (*changed, link[:-1], f"{link}A", f"{link}.", f"{link}é", link[: start + 1]):
        assert visitor.get(altered).status_code == 403
        assert visitor.post(altered, data={"outcome": "approve"}).status_code == 403

    assert run.decision("review").answers == []


def test_an_expired_link_is_refused_while_a_reminders_link_works(outbox, home, smtp, visitor):
    definition = chain(decision("review", notify=[notice(every_seconds=30 * DAY)]))
    run = home.start(definition | {"expires_after_seconds": 90 * DAY})
    received(smtp, 1)
    rests(run)
    home.pass_time(31 * DAY)
    received(smtp, 2)

    old, new = (visitor.post(sent.link, data={"outcome": "approve"}) for sent in smtp.sent)

    assert (old.status_code, "expired" in old.text, new.status_code) == (403, True, 200)


def test_a_link_answers_nothing_once_its_run_is_cancelled(asked, visitor):
    run, link = asked
    run.cancel()

    assert visitor.post(link, data={"outcome": "approve"}).status_code == 409


def test_reminders_repeat_then_escalate_and_stop_at_the_answer(outbox, home, smtp, visitor):
    notify = [notice(every_seconds=HOUR), notice(SECOND, subject="Overdue", after_seconds=1.5 * HOUR)]
    run = home.start(chain(decision("review", question="Pay it?", notify=notify), decision("next")))
    for count, seconds in ((1, HOUR), (2, HOUR / 2), (3, 0)):
        received(smtp, count)
        rests(run)
        home.pass_time(seconds)

    visitor.post(smtp.to(SECOND)[0].link, data={"outcome": "approve"})
    run.decision("next")
    home.pass_time(DAY)
    run.answer("next", "approve")

    assert run.finished().output["input"]["by"]["name"] == SECOND
    assert received(smtp, 3) == [(FIRST, "Pay it?"), (FIRST, "Reminder: Pay it?"), (SECOND, "Overdue")]
    assert len({sent.mail["Message-ID"] for sent in smtp.sent}) == 3


def test_after_downtime_one_reminder_stands_for_all_that_were_missed(outbox, home, smtp):
    run = asking(home, notice(every_seconds=HOUR))
    received(smtp, 1)
    rests(run)

    home.stop_worker()
    home.pass_time(10 * HOUR)
    home.start_worker()
    rests(run)

    assert received(smtp, 2) == [(FIRST, "Pay it?"), (FIRST, "Reminder: Pay it?")]


def test_a_notice_that_fails_is_tried_again_and_holds_no_other_up(outbox, home, smtp):
    smtp.replies = ["554 Not now"]
    run = asking(home, notice([FIRST, SECOND]))
    received(smtp, 1)
    rests(run)
    assert run.read().status == "waiting"

    home.pass_time(60)

    assert sorted(received(smtp, 2)) == [(FIRST, "Pay it?"), (SECOND, "Pay it?")]
    assert smtp.attempts[0].mail["Message-ID"] == smtp.attempts[2].mail["Message-ID"]


@pytest.mark.parametrize(
    ("fields", "subject"), [({}, "Reminder: Pay it?"), ({"idempotent": True}, "Pay it?")]
)
def test_a_notice_that_may_have_arrived_is_repeated_only_if_idempotent(outbox, home, smtp, fields, subject):
    smtp.replies = [None]
    run = asking(home, notice(every_seconds=HOUR), **fields)
    until(lambda: smtp.attempts)
    rests(run)

    home.pass_time(HOUR)

    assert received(smtp, 1) == [(FIRST, subject)]


def test_a_decision_can_be_answered_although_no_notice_can_be_sent(outbox, home, smtp):
    outbox.connect(mailbox(smtp, password="not-this-one"))
    run = asking(home, notice(), notice(connection="missing"))
    rests(run)

    run.answer("review", "approve")

    assert (run.finished().status, smtp.sent) == ("succeeded", [])


def test_a_quorum_counts_each_recipient_once(outbox, home, smtp, visitor):
    run = asking(home, notice([FIRST, SECOND]), notice(FIRST), quorum=2)
    received(smtp, 3)

    once, twice = (visitor.post(sent.link, data={"outcome": "approve"}) for sent in smtp.to(FIRST))
    assert (once.status_code, twice.status_code) == (200, 409)
    visitor.post(smtp.to(SECOND)[0].link, data={"outcome": "approve"})

    assert run.finished().output["by"]["name"] == SECOND


def test_reminders_stop_for_whoever_has_answered_and_a_split_ends_the_decision(outbox, home, smtp, visitor):
    both = notice([FIRST, SECOND], every_seconds=HOUR)
    run = asking(home, both, quorum=2, by={"humans": ["approver", "manager"]})
    received(smtp, 2)
    links = {sent.recipients[0]: sent.link for sent in smtp.sent}
    visitor.post(links[FIRST], data={"outcome": "approve"})
    rests(run)

    home.pass_time(HOUR + 1)
    received(smtp, 3)
    rests(run)
    assert received(smtp, 3)[2:] == [(SECOND, "Reminder: Pay it?")]

    visitor.post(links[SECOND], data={"outcome": "reject"})
    assert run.finished().error.code == "no_quorum"


def test_a_mail_server_that_says_nothing_does_not_hold_an_answer_up(outbox, home, smtp):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        office = mailbox(smtp, timeout_seconds=120)
        office["smtp"]["port"] = silent.getsockname()[1]
        outbox.connect(office)
        run = asking(home, notice())
        with silent.accept()[0]:
            run.answer("review", "approve")

            assert run.finished().status == "succeeded"
