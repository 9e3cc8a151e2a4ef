"""Shapes and probes that several of these files use."""

import json
from contextlib import contextmanager

import pytest

from agent_nodes.errors import DagwrightError
from agent_runtime.services.library import put_library_entry
from definitions.reader import Source
from tests.support.building import call, each, node, transform
from tests.support.home import statuses, steps
from tests.support.waiting import until

HOUR = 3_600
DAY = 24 * HOUR


def broken(id, **fields):
    """A step that fails with `missing_value`."""
    return transform(id, "$.run.input.absent", **fields)


def mapped(id, nested, items="$.input", **fields):
    return node(id, "map", items=items, each=each(nested), **fields)


def calling_each(id, paths, item=None, **fields):
    """A map that posts to each of the remote's paths. `item` holds further fields of the nested node."""
    return mapped(id, call("item", **(item or {})), [{"path": path} for path in paths], **fields)


def child(id, workflow=None, **fields):
    return node(id, "workflow", workflow=workflow or id, **fields)


def agent(id="helper", **fields):
    return node(id, "agent", **{"agent": "helper", "message": "Help.", **fields})


def helper(*tools, **fields):
    """The `agents` of a workflow whose one agent has these tools."""
    return {"helper": {"tools": list(tools), **fields}}


def saying(*replies):
    """A model that gives these replies in turn."""
    remaining = list(replies)
    return lambda request: remaining.pop(0)


def tool_results(turn):
    return [json.loads(message["content"]) for message in turn["messages"] if message["role"] == "tool"]


def idempotency_keys(remote, path):
    return [request.headers["idempotency-key"] for request in remote.calls(path)]


def put_in_library(home, kind, name, /, **entry):
    put_library_entry(home.app, home.key, kind, name, Source.of(entry))


def reached(run, step, status):
    until(lambda: statuses(run.read()).get(step) == status)


def failure(document):
    return document.status, document.error and document.error.code, document.error and document.error.node


def reused(document):
    return {label for label, step in steps(document).items() if step.reused}


def seconds_until_due(run):
    """Wait until the run is parked with nothing due, and return for how long, to the nearest minute."""

    def parked_for():
        assert run.record().is_open, run.read()
        record = run.released()
        return record and record.is_open and max(record.due_at - run.home.app.clock(), 0)

    return round(until(parked_for) / 60) * 60


def cut_off(home, path):
    """Stop the worker during a held call of the path. Then let the remote answer, and start another."""
    until(lambda: home.remote.calls(path))
    home.stop_worker()
    home.remote.hold(path).set()
    home.start_worker()


@contextmanager
def refused(code):
    with pytest.raises(DagwrightError) as refusal:
        yield refusal
    assert refusal.value.code == code, refusal.value.message
