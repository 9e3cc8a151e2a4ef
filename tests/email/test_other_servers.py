"""What providers' servers do, and Dovecot and aiosmtpd by default do not."""

import re

import pytest

from agent_nodes.errors import StepError
from sensors import listeners
from tests.connected.site import Provider, Site
from tests.email.office import LAST, Office, on_mail, send
from tests.support.building import chain
from tests.support.imap_quirks import Quirks
from tests.support.mail import Smtp, mail, mailbox
from tests.support.triggers import listening


def sent_by(home, connection, to="buyer@example.com"):
    Office(home).connect(connection)
    return home.run(chain(send(connection="office", to=to, text="Hello.")))


def subjects_through(quirks, home, inbox):
    office = Office(home)
    inbox.add(mail("First"), mail(LAST))
    with quirks, listening(home):
        office.connect(mailbox(inbox, imap=quirks.imap))
        home.publish(on_mail(include_existing=True))
        return office.subjects()


def test_a_server_that_wants_the_programs_name_gets_it(home, inbox, dovecot):
    def refuse(command, earlier):
        return command.startswith("EXAMINE") and "ID" not in earlier and "NO EXAMINE Unsafe Login."

    assert subjects_through(Quirks(dovecot, refuse), home, inbox) == ["First"]


@pytest.mark.parametrize("date", [b'"1-Jan-2026 10:00:00 +0000"', b"NIL"])
def test_a_mail_with_an_odd_date_of_arrival_is_not_taken_for_removed(home, inbox, dovecot, date):
    quirks = Quirks(dovecot, reword=lambda line: re.sub(rb'(?<=INTERNALDATE )"[^"]*"', date, line))

    assert subjects_through(quirks, home, inbox) == ["First"]


def test_a_busy_server_loses_no_mail(home, inbox, dovecot, monkeypatch):
    monkeypatch.setattr(listeners, "LONGEST_PAUSE_AFTER_ERRORS_SECONDS", 0)
    answers = 3 * [
        "NO [UNAVAILABLE] UID FETCH Server error while fetching messages",
        "BAD Request is throttled. Suggested Backoff Time: 10 milliseconds",
        "NO Server Unavailable. 15",
    ]
    quirks = Quirks(dovecot, lambda command, _: "FETCH" in command and answers and answers.pop())

    assert subjects_through(quirks, home, inbox) == ["First"]


def test_a_missing_folder_is_answered_with_the_servers_name_for_it(office, inbox, home):
    inbox.add(mail("Filed"), folder="INBOX.Invoices")
    home.publish(on_mail(folder="Invoices"))

    error = office.trigger("error").error

    assert error.code == "missing_folder"
    assert error.message.endswith('Did you mean "INBOX.Invoices"?')


def test_a_wrong_password_is_tried_once(home, smtp):
    run = sent_by(home, mailbox(smtp, password="not-this-one"))

    assert (run.error.code, smtp.sign_ins) == ("sign_in_refused", 1)


def test_a_server_that_has_only_the_login_mechanism_is_signed_in_to(home):
    with Smtp(auth_exclude_mechanism=["PLAIN"]) as smtp:
        assert sent_by(home, mailbox(smtp)).status == "succeeded"


def test_a_server_that_takes_no_password_says_what_it_takes(home):
    office = Office(home)
    with Smtp(auth_exclude_mechanism=["PLAIN", "LOGIN"]) as smtp:
        office.connect(mailbox(smtp))

        with pytest.raises(StepError, match="no password, only XOAUTH2") as raised:
            office.test()

    assert (raised.value.code, raised.value.retryable) == ("sign_in_refused", False)


def test_a_sign_in_that_is_too_long_for_a_command_goes_on_its_own_line(home):
    with Site() as site, Smtp(password="access-1") as smtp:
        connection = mailbox(smtp, username="x" * 500, password=None, oauth2=Provider(site).fields)

        assert sent_by(home, connection).status == "succeeded"


def test_a_server_may_take_longer_to_confirm_a_mail_than_to_answer_a_command(home, smtp):
    smtp.seconds_to_confirm = 2.2

    assert sent_by(home, mailbox(smtp, timeout_seconds=2)).status == "succeeded"


def test_a_domain_in_another_script_needs_no_smtputf8(home):
    with Smtp(enable_SMTPUTF8=False) as smtp:
        sent_by(home, mailbox(smtp, address="shop@bücher.example"), to="Jörg <joerg@münchen.example>")
        misread = sent_by(home, mailbox(smtp), to="joerg@straße.example")

    assert [each.recipients for each in smtp.sent] == [["joerg@xn--mnchen-3ya.example"]]
    assert "SMTPUTF8" in misread.error.message
