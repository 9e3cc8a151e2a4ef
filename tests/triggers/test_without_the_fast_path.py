"""Real servers, in which Dagster's daemons alone request the runs, at their own pace."""

import time
from contextlib import ExitStack

import pytest

from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from agent_runtime.services.workflows.publishing import check_workflow, store_version
from definitions.reader import Source
from tests.durability.disk import rows
from tests.support.building import output
from tests.support.mail import Dovecot, Inbox, mail, mailbox
from tests.support.server import Server
from tests.support.telegram import Telegram
from tests.support.waiting import until
from tests.triggers.helpers import on, served_runs, served_triggers

YEARLY = {"kind": "cron", "cron": "30 2 L 2 *"}
POLLED = [
    {"kind": "email", "connection": "office", "poll_seconds": 0.2},
    {"kind": "telegram", "connection": "bot"},
    {"kind": "event", "event": "paid"},
]
TAGS = "query($id: ID!) { runOrError(runId: $id) { ... on Run { status tags { key } } } }"


@pytest.mark.kills
@pytest.mark.databases("sqlite", "postgres")
def test_each_kind_starts_one_run_per_occurrence_across_a_kill_and_a_republish(tmp_path, database):
    """On PostgreSQL the server that leads stays dead, and another machine's takes over."""
    settings = database | {"trigger_fast_path": False, "lease_seconds": 3}
    first = Server(tmp_path, **settings)
    with open_app(
        Settings(home=first.command.home, **database), clock=lambda: time.time() - 400 * 86_400
    ) as old:
        checked = check_workflow(old, old.operator(), Source.of(on(YEARLY)), name="flow")
        store_version(old, old.operator(), checked, publish=True)

    def send(server, text):
        inbox.add(mail(text))
        telegram.write(1001, text)
        server.client.post_event("paid", {"text": text})

    with Dovecot() as dovecot, Telegram() as telegram, first, ExitStack() as stack:
        inbox, second = Inbox(dovecot), first
        if database:
            (tmp_path / "second").mkdir()
            second = stack.enter_context(Server(tmp_path / "second", **settings))
        first.http.put("/api/connections/office", json=mailbox(inbox)).raise_for_status()
        first.http.put("/api/connections/bot", json=telegram.connection).raise_for_status()
        first.publish(on(YEARLY, *POLLED))
        until(lambda: {trigger["state"] for trigger in served_triggers(first, "flow")} == {"ok"})

        send(first, "before the kill")
        until(lambda: rows(first.command.home, "SELECT 1 FROM pending_occurrences"))
        first.kill() if database else first.kill_and_restart()
        send(second, "before the republish")
        second.publish(on(YEARLY, *POLLED, do=[output(value="$.input")]))
        send(second, "last")
        until(lambda: len(served_runs(second, "flow")) >= 10, 60)

        ended = [second.client.wait(run["id"]) for run in reversed(served_runs(second, "flow"))]
        for kind, field in (("email", "subject"), ("telegram", "text"), ("event", "text")):
            texts = [run.input[field] for run in ended if run.started_via == kind]
            assert texts == ["before the kill", "before the republish", "last"]
        assert [run.started_via for run in ended].count("cron") == 1
        assert not rows(first.command.home, "SELECT 1 FROM pending_occurrences")
        for run in ended:
            until(lambda run=run: second.dagster_status(run.id) == "SUCCESS")
            assert {"key": "dagster/tick"} in second.graphql(TAGS, id=run.id)["runOrError"]["tags"]
        assert "Traceback" not in second.log.read_text()
