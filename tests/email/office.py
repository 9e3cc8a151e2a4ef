"""A home with a mailbox, and workflows that watch it."""

import asyncio

from agent_runtime.services.connections import put_connection, try_connection
from agent_runtime.services.runs import list_runs
from agent_runtime.services.triggers import list_triggers, set_enabled
from definitions.reader import Source
from tests.support.building import chain, node
from tests.support.home import Run
from tests.support.waiting import until

LAST = "The last mail"
"""Mail is taken in order, so once this subject has its run, all before it has been dealt with."""


def on_mail(*nodes, **fields):
    definition = chain(*nodes)
    trigger = {"kind": "email", "connection": "office", "poll_seconds": 0.1, **fields}
    definition["nodes"][0]["starts_on"] = [trigger]
    return definition


def send(**fields):
    return node("send", "send", **fields)


class Office:
    def __init__(self, home):
        self.home = home
        self._as_operator = home.app, home.key

    def connect(self, fields, name="office"):
        put_connection(*self._as_operator, name, Source.of(fields))

    def test(self):
        return asyncio.run(try_connection(*self._as_operator, "office"))

    def watch(self, *nodes, **fields):
        self.home.publish(on_mail(*nodes, **fields))
        return self.trigger("ok")

    def trigger(self, state):
        """Wait for the trigger to be in this state."""

        def find():
            return [each for each in list_triggers(*self._as_operator, "flow") if each.state == state]

        return until(find)[0]

    def switch(self, trigger, enabled):
        set_enabled(*self._as_operator, "flow", trigger.id, enabled)

    def runs(self, at_least=0):
        """Oldest first."""

        def listed():
            return list_runs(*self._as_operator, workflow="flow", limit=1_000).items

        until(lambda: len(listed()) >= at_least)
        return [Run(self.home, run.id) for run in reversed(listed())]

    def subjects(self):
        """Return the subjects of the runs before that of `LAST`."""

        def read():
            return [run.read().input.get("subject") for run in self.runs()]

        until(lambda: LAST in read())
        return [subject for subject in read() if subject != LAST]
