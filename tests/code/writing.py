"""Short ways to write code nodes and tools."""

from textwrap import dedent

from resources.store.runs import read_events
from tests.support.building import node


def source(text):
    return dedent(text).lstrip("\n")


def code(text, id="work", **fields):
    return node(id, "code", code=source(text), **fields)


def code_tool(text, **fields):
    return {"kind": "code", "code": source(text), **fields}


def log_of(run):
    with run.home.app.store.read() as db:
        return [event.data["message"] for event in read_events(db, run.id, 0, 10_000) if event.kind == "log"]
