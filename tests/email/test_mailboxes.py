import logging
import socket

import pytest

from agent_nodes.errors import DagwrightError, StepError
from agent_runtime.services.connections import describe_connection
from tests.connected.site import Provider, Site
from tests.email.office import LAST, Office, on_mail, send
from tests.support.building import chain
from tests.support.mail import HOST, PASSWORD, Dovecot, Inbox, Smtp, mail, mailbox
from tests.support.on_disk import bytes_on_disk
from tests.support.server import free_port
from tests.support.triggers import listening


def failure_of(office):
    with pytest.raises(StepError) as failure:
        office.test()
    return failure.value


def secured(inbox, security):
    port = inbox.dovecot.tls_port if security == "tls" else inbox.dovecot.port
    return {"host": HOST, "port": port, "security": security}


@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_only_a_trusted_certificate_is_accepted(home, inbox, dovecot, security):
    office, imap = Office(home), secured(inbox, security)
    with Smtp(security, dovecot.certificate) as smtp:
        office.connect(mailbox(inbox, smtp, imap=imap, ca_certificate=dovecot.certificate.text))
        assert office.test().count("Signed in") == 2

        for untrusting in (mailbox(inbox, imap=imap), mailbox(smtp)):
            office.connect(untrusting)
            assert failure_of(office).code == "untrusted_certificate"


def test_a_certificate_for_another_name_is_refused(home, inbox, dovecot):
    office, imap = Office(home), secured(inbox, "tls") | {"host": "localhost"}
    office.connect(mailbox(inbox, imap=imap, ca_certificate=dovecot.certificate.text))

    assert "mismatch" in failure_of(office).message


@pytest.mark.parametrize("security", [None, "starttls"])
def test_the_password_goes_unencrypted_only_on_request(outbox, smtp, security):
    outbox.connect(mailbox(smtp, smtp={"host": HOST, "port": smtp.port, "security": security}))

    message = failure_of(outbox).message

    assert ("STARTTLS" if security else '"port" and "security"') in message


def test_each_server_may_have_a_password_of_its_own_in_any_script(home):
    office = Office(home)
    with Dovecot("пароль-1") as dovecot, Smtp(password="пароль-2") as smtp:
        office.connect(mailbox(Inbox(dovecot), smtp=smtp.fields()["smtp"] | {"password": "пароль-2"}))

        assert office.test().count("Signed in") == 2


def test_oauth2_signs_in_to_both_servers_and_replaces_a_token_that_is_refused(home):
    office = Office(home)
    with Site() as site, Dovecot("access-2") as dovecot, Smtp(password="access-3") as smtp:
        provider = Provider(site)
        office.connect(mailbox(Inbox(dovecot), smtp, password=None, oauth2=provider.fields))

        assert (office.test().count("Signed in"), provider.issued) == (2, 3)
        assert failure_of(office).code == "sign_in_refused"


def test_a_wrong_password_for_sending_is_named_as_the_cause(outbox, smtp):
    outbox.connect(mailbox(smtp, password="not-this-one"))

    failure = failure_of(outbox)

    assert (failure.code, failure.retryable) == ("sign_in_refused", False)


@pytest.mark.parametrize("protocol", ["imap", "smtp"])
def test_a_silent_server_is_given_up_on(home, protocol):
    office = Office(home)
    with socket.create_server((HOST, 0)) as silent:
        server = {"host": HOST, "port": silent.getsockname()[1], "security": "none"}
        office.connect(mailbox(password=PASSWORD, timeout_seconds=0.1, **{protocol: server}))

        assert "timed out" in failure_of(office).message


def test_sending_to_a_dead_server_is_tried_again(outbox, home):
    outbox.connect(mailbox(smtp={"host": HOST, "port": free_port()}))

    run = home.start(chain(send(connection="office", to="buyer@example.com", max_busy_retries=1)))

    assert run.finished().error.code == "connection_error"
    assert [call.name for call in run.calls("send")].count("retry") == 1


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({}, '"imap" to read mail'),
        ({"imap": {"host": HOST}}, 'needs a "password"'),
        ({"smtp": {"host": HOST}, "address": "accounts"}, "Give one address"),
    ],
)
def test_a_mailbox_that_cannot_work_is_refused(home, fields, said):
    with pytest.raises(DagwrightError, match=said):
        Office(home).connect(mailbox(**fields))


@pytest.mark.usefixtures("with_dagster")
def test_a_wrong_password_is_the_triggers_state_until_it_is_put_right(office, inbox, smtp, home, caplog):
    caplog.set_level(logging.DEBUG)
    wrong = "wrong-horse-3Zk"
    home.set_secret("mail", wrong)
    office.connect(mailbox(inbox, smtp, password="{{ secrets.mail }}"))
    home.publish(on_mail(send(text="Thank you.")))
    inbox.add(mail("Meanwhile"))

    failing = office.trigger("error")
    home.set_secret("mail", PASSWORD)

    assert failing.error.code == "sign_in_refused"
    assert "Authentication failed" in failing.error.message
    run = office.runs(1)[0].finished()
    assert (run.status, office.trigger("ok").error) == ("succeeded", None)
    office.connect(mailbox(inbox, smtp))
    shown = [caplog.text, failing, run, office.test(), describe_connection(home.app, home.key, "office")]
    stored = bytes_on_disk(home.app.folder.rglob("*"))
    for password in (wrong, PASSWORD):
        assert password not in repr(shown)
        assert password.encode() not in stored


def test_a_dead_server_is_the_triggers_state_until_it_is_back(home):
    office = Office(home)
    with Dovecot() as dovecot, listening(home):
        inbox = Inbox(dovecot)
        office.connect(mailbox(inbox))
        office.watch()

        dovecot.stop()
        failing = office.trigger("error")
        dovecot.start()
        inbox.add(mail("Afterwards"), mail(LAST))

        assert failing.error.code == "connection_error"
        assert f"IMAP server {HOST}:{dovecot.port}" in failing.error.message
        assert office.subjects() == ["Afterwards"]
        assert office.trigger("ok").error is None


def test_a_trigger_on_a_mailbox_that_only_sends_says_so(office, smtp, home):
    office.connect(mailbox(smtp))
    home.publish(on_mail())

    assert 'has no "imap" server' in office.trigger("error").error.message
