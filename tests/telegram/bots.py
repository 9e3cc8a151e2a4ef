"""Workflows on the connection `bot`, and reading what became of them."""

from agent_runtime.services.connections import put_connection
from agent_runtime.services.runs import list_runs
from agent_runtime.services.triggers import list_triggers
from definitions.reader import Source
from tests.support.building import chain
from tests.support.home import Run
from tests.support.waiting import until

CHAT, OTHER_CHAT, GROUP = 1001, 1002, -100_500


def connect(home, telegram, **fields):
    put_connection(home.app, home.key, "bot", Source.of(telegram.connection | fields))


def on_message(*nodes, when=None, **fields):
    definition = chain(*nodes, **fields)
    trigger = {"kind": "telegram", "connection": "bot"} | ({"when": when} if when else {})
    definition["nodes"][0]["starts_on"] = [trigger]
    return definition


def runs(home, workflow="flow"):
    """Oldest first."""
    return [Run(home, run.id) for run in list_runs(home.app, home.key, workflow=workflow).items][::-1]


def finished(home, count, workflow="flow"):
    until(lambda: len(runs(home, workflow)) >= count)
    return [run.finished() for run in runs(home, workflow)]


def trigger(home, state, workflow="flow"):
    """Wait until the workflow's trigger is in this state."""
    return until(
        lambda: next((t for t in list_triggers(home.app, home.key, workflow) if t.state == state), None)
    )
