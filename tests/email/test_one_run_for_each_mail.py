from datetime import UTC, datetime, timedelta

import pytest

from tests.email.office import LAST, Office, on_mail, send
from tests.support.building import transform
from tests.support.mail import Dovecot, Inbox, mail, mailbox
from tests.support.triggers import listening
from tests.support.waiting import until

# With Dagster, its sensors request the runs.
pytestmark = pytest.mark.usefixtures("with_dagster")

HOUR = 3_600


@pytest.fixture
def deaf(home, inbox):
    """An office that listens only when the test says so."""
    office = Office(home)
    office.connect(mailbox(inbox))
    return office


@pytest.mark.kills
def test_fourteen_mails_give_fourteen_runs_across_a_republish_a_reconnect_and_a_kill(own_server):
    def runs():
        return own_server.http.get("/api/runs", params={"workflow": "flow", "limit": 100}).json()["items"]

    def state():
        return own_server.http.get("/api/workflows/flow/triggers").json()["items"][0]["state"]

    with Dovecot() as dovecot:
        inbox = Inbox(dovecot)
        own_server.http.put("/api/connections/office", json=mailbox(inbox)).raise_for_status()
        own_server.publish(on_mail())
        until(lambda: state() == "ok")
        subjects = [f"Mail {number}" for number in range(14)]

        inbox.add(*map(mail, subjects))
        own_server.publish(on_mail(transform("more"), poll_seconds=0.2))
        dovecot.stop()
        until(lambda: state() == "error")
        dovecot.start()
        until(runs)
        own_server.kill_and_restart()
        inbox.add(mail(LAST))

        until(lambda: runs() and own_server.client.get(runs()[0]["id"]).input["subject"] == LAST)
        ended = [own_server.client.wait(run["id"]) for run in reversed(runs())]
    assert [run.input["subject"] for run in ended] == [*subjects, LAST]
    assert {run.status for run in ended} == {"succeeded"}
    assert dovecot.password not in own_server.log.read_text()


def test_mail_from_before_publishing_is_skipped_but_not_mail_from_before_the_first_look(deaf, inbox, home):
    inbox.add(mail("Last week"), seconds_ago=7 * 24 * HOUR)
    inbox.add(mail("Just before"), seconds_ago=5)
    home.publish(on_mail())
    inbox.add(mail("Just after"), mail(LAST))

    with listening(home):
        assert deaf.subjects() == ["Just after"]


def test_mail_that_is_already_there_runs_on_request(office, inbox):
    inbox.add(mail("Last week"), seconds_ago=7 * 24 * HOUR)
    office.watch()
    inbox.add(mail("New"))
    office.runs(1)

    office.watch(include_existing=True)
    office.runs(2)
    inbox.add(mail(LAST))

    assert office.subjects() == ["New", "Last week"]


def test_an_old_mail_that_is_moved_into_the_folder_runs(office, inbox):
    office.watch()
    inbox.add(mail("Moved here"), mail(LAST), seconds_ago=7 * 24 * HOUR)

    assert office.subjects() == ["Moved here"]


def test_mail_from_while_the_trigger_was_off_is_skipped(deaf, inbox, home):
    with listening(home):
        trigger = deaf.watch()
    deaf.switch(trigger, False)
    inbox.add(mail("While off"))
    home.pass_time(60)
    deaf.switch(trigger, True)
    inbox.add(mail(LAST), seconds_ago=-61)

    with listening(home):
        assert deaf.subjects() == []


@pytest.mark.parametrize("keeps_times", [True, False])
def test_a_changed_uidvalidity_runs_nothing_again_and_loses_nothing(deaf, inbox, home, keeps_times):
    old, seen = mail("Old", Date=datetime.now(UTC) - timedelta(days=30)), [mail("One"), mail("Two")]
    inbox.add(old, folder="Bills", seconds_ago=HOUR)
    with listening(home):
        deaf.watch(folder="Bills")
        inbox.add(*seen, folder="Bills")
        deaf.runs(2)

    inbox.remove_folder("Bills")
    inbox.add(mail("New, with a UID that was passed"), folder="Bills")
    inbox.add(old, folder="Bills", seconds_ago=HOUR if keeps_times else 0)
    inbox.add(*seen, mail(LAST), folder="Bills")

    with listening(home):
        assert deaf.subjects() == ["One", "Two", "New, with a UID that was passed"]


def test_a_trigger_published_while_the_clock_was_ahead_loses_no_mail_to_a_renumbering(deaf, inbox, home):
    inbox.add(folder="Bills")
    home.pass_time(24 * HOUR)
    home.publish(on_mail(folder="Bills"))
    home.pass_time(-24 * HOUR)
    with listening(home):
        deaf.trigger("ok")

    inbox.remove_folder("Bills")
    inbox.add(mail("New"), mail(LAST), folder="Bills")

    with listening(home):
        assert deaf.subjects() == ["New"]


def test_old_mail_that_comes_back_slowly_to_a_renumbered_folder_does_not_run(office, inbox):
    old = mail("Old")
    inbox.add(old, folder="Bills", seconds_ago=HOUR)
    office.watch(folder="Bills")
    inbox.remove_folder("Bills")
    assert office.trigger("error").error.code == "missing_folder"
    inbox.add(folder="Bills")
    office.trigger("ok")

    inbox.add(old, folder="Bills", seconds_ago=HOUR)
    inbox.add(mail(LAST), folder="Bills")

    assert office.subjects() == []


def test_mails_with_the_same_message_id_or_with_none_all_run(office, inbox):
    office.watch()
    same = {"Message_ID": "<same@example.com>"}
    inbox.add(mail("A", **same), mail("B", **same), mail("C", Message_ID=None), mail("D", Message_ID=None))
    inbox.add(mail(LAST))

    assert office.subjects() == ["A", "B", "C", "D"]


def test_two_workflows_on_one_folder_each_get_the_mail_and_no_flag_changes(office, inbox, home, smtp):
    home.publish(on_mail(send(text="From the other")), "other")
    office.watch(send(text="From this one"))
    inbox.add(mail("Hello"))

    until(lambda: len(smtp.sent) == 2)

    assert {sent.text for sent in smtp.sent} == {"From the other", "From this one"}
    with inbox.client() as client:
        client.select("INBOX", readonly=True)
        assert client.fetch("1", "FLAGS")[1] == [rb"1 (FLAGS (\Recent))"]


def test_a_filter_chooses_among_the_mails(office, inbox):
    office.watch(when="$.input.from == 'supplier@example.com'")
    inbox.add(mail("Other", From="other@example.com"), mail("Wanted"), mail(LAST))

    assert office.subjects() == ["Wanted"]


AUTOMATIC = {
    "Away": {"Auto_Submitted": "auto-replied"},
    "Away, by Exchange": {
        "Auto_Submitted": "auto-generated",
        "X_Auto_Response_Suppress": "All",
        "X_MS_Exchange_Inbox_Rules_Loop": "pat@example.com",
    },
    "Away, by an older program": {"X_Autoreply": "yes"},
    "Bounce": {"Return_Path": "<>"},
    "From another Dagwright": {"Auto_Submitted": "auto-generated", "X_Mailer": "Dagwright"},
}


@pytest.mark.parametrize("included", [False, True])
def test_automatic_replies_run_only_on_request_but_a_programs_invoice_always_does(office, inbox, included):
    office.watch(include_automatic=included)
    inbox.add(*(mail(subject, **headers) for subject, headers in AUTOMATIC.items()))
    inbox.add(mail("Invoice", Auto_Submitted="auto-generated"), mail(LAST))

    assert office.subjects() == [*(AUTOMATIC if included else []), "Invoice"]


@pytest.mark.parametrize("included", [False, True])
def test_our_own_reply_starts_no_loop(office, inbox, smtp, included):
    office.watch(send(text="Thank you."), include_automatic=included)
    inbox.add(mail("To ourselves", Reply_To="accounts@example.com"))

    inbox.add(until(lambda: smtp.to("accounts@example.com"))[0].content, mail(LAST))

    assert office.subjects() == ["To ourselves"]


@pytest.mark.parametrize("headers", [{}, {"X_MS_Exchange_Inbox_Rules_Loop": "pat@example.com"}])
def test_a_program_that_answers_or_forwards_our_reply_starts_no_loop(office, inbox, smtp, headers):
    office.watch(send(text="Thank you."))
    headers = headers | {"Auto_Submitted": "auto-generated"}
    inbox.add(mail("FW: Bill", In_Reply_To="<bill@example.com>", **headers))

    ours = until(lambda: smtp.sent)[0].mail["Message-ID"]
    inbox.add(mail("FW: Re: FW: Bill", In_Reply_To=ours, **headers), mail(LAST))

    assert office.subjects() == ["FW: Bill"]
