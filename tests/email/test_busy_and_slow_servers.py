"""A mail that a server turned away is sent again. One that it may have taken is not."""

import asyncio
import socket
import socketserver
import threading
from contextlib import suppress

import pytest

from agent_nodes.errors import StepError
from agent_nodes.reach import ANYWHERE
from resources.channels import smtp as smtp_client
from resources.channels.mail_account import Access
from resources.channels.smtp import Envelope, submit
from tests.email.office import Office, send
from tests.support.building import chain, node
from tests.support.mail import HOST, Smtp, mailbox

TRICKLE = object()
USUAL = {"greeting": "220 Hello", "DATA": "354 Go on"}


class TakesThree(Smtp):
    """Refuses a fourth submission as Microsoft 365 does, and holds the first three until it has."""

    def __init__(self):
        super().__init__()
        self.under_way, self.has_refused = 0, asyncio.Event()

    async def handle_DATA(self, server, session, envelope):
        if self.under_way == 3:
            self.has_refused.set()
            return "432 4.3.2 Concurrent connections limit exceeded."
        self.under_way += 1
        try:
            await self.has_refused.wait()
            return await super().handle_DATA(server, session, envelope)
        finally:
            self.under_way -= 1


class Scripted(socketserver.StreamRequestHandler):
    """Agrees to all, but for the answers in its server's `script`. None hangs up."""

    def handle(self):
        with suppress(OSError):
            self.answer("greeting")
            for line in self.rfile:
                if line == b".\r\n" or line[:4].upper() in (b"EHLO", b"MAIL", b"RCPT", b"DATA"):
                    self.answer(line[:4].decode().upper().strip())
        self.server.hung_up.set()

    def answer(self, stage):
        reply = (USUAL | self.server.script).get(stage, "250 OK")
        while reply is TRICKLE:
            self.wfile.write(b"250-One moment\r\n")
            self.server.hung_up.wait(0.02)
        if reply is None:
            raise ConnectionAbortedError
        self.wfile.write(f"{reply}\r\n".encode())


def error_at(port, timeout_seconds=30):
    access = Access("SMTP", HOST, port, ANYWHERE, "none", timeout_seconds, None, "user", None)
    with pytest.raises(StepError) as raised:
        asyncio.run(submit(access, Envelope("a@example.com", ["b@example.com"], b"Hello.\r\n")))
    return raised.value


def error_with(script, **options):
    with socketserver.TCPServer((HOST, 0), Scripted) as server:
        server.script, server.hung_up = script, threading.Event()
        threading.Thread(target=server.handle_request, daemon=True).start()
        error = error_at(server.server_address[1], **options)
        assert server.hung_up.wait(30)
    return error


def test_eight_mails_at_once_each_arrive_once_at_a_server_that_takes_three(home):
    people = [f"person{number}@example.com" for number in range(8)]
    each = {"type": "send", "connection": "office", "to": "$.input", "text": "Hello."}
    with TakesThree() as smtp:
        Office(home).connect(mailbox(smtp))
        run = home.run(chain(node("all", "map", items="$.input", each=each)), people)

    assert run.status == "succeeded"
    assert sorted(sent.recipients[0] for sent in smtp.sent) == people


@pytest.mark.settings(call_timeout_seconds=0.1)
def test_the_default_deadline_does_not_cut_short_the_wait_for_a_confirmation(outbox, home, smtp):
    smtp.seconds_to_confirm = 0.3

    assert home.run(chain(send(connection="office", to="a@example.com"))).status == "succeeded"


def test_a_mail_whose_confirmation_was_lost_is_sent_again_only_if_the_node_is_idempotent(outbox, home, smtp):
    fields = {"connection": "office", "to": "a@example.com", "max_attempts": 2, "retry_delay_seconds": 0}
    smtp.replies = [None, None]

    assert home.run(chain(send(**fields))).status == "failed"
    assert home.run(chain(send(**fields, idempotent=True))).status == "succeeded"
    assert len(smtp.attempts) == 3


@pytest.mark.parametrize(
    "script",
    [
        {"greeting": "421 Too many connections"},
        {"greeting": None},
        {"MAIL": "451 Slow down"},
        {"RCPT": "450 Greylisted"},
        {"DATA": None},
        {".": "432 4.3.2 Concurrent connections limit exceeded."},
    ],
)
def test_a_temporary_refusal_or_a_connection_lost_before_the_mail_is_busy(script):
    error = error_with(script)

    assert (error.busy, error.outcome_unknown) == (True, False)


def test_a_server_that_is_down_is_busy():
    with socket.socket() as closed:
        closed.bind((HOST, 0))

        assert error_at(closed.getsockname()[1]).busy


@pytest.mark.parametrize("reply", [None, "Not a reply"])
def test_a_mail_that_was_not_confirmed_has_an_unknown_outcome(reply):
    error = error_with({".": reply})

    assert (error.code, error.busy, error.outcome_unknown) == ("delivery_unknown", False, True)


@pytest.mark.parametrize(("stage", "may_have_arrived"), [("greeting", False), ("RCPT", False), (".", True)])
def test_a_server_that_trickles_its_answer_is_hung_up_on(monkeypatch, stage, may_have_arrived):
    for name in ("COMMANDS_TIMEOUT_FACTOR", "CONFIRMATION_TIMEOUT_FACTOR"):
        monkeypatch.setattr(smtp_client, name, 1)

    error = error_with({stage: TRICKLE}, timeout_seconds=0.5)

    assert (error.busy, error.outcome_unknown) == (not may_have_arrived, may_have_arrived)
