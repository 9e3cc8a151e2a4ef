"""Short ways to write a workflow and to see what validation says of it."""

from textwrap import dedent

import pytest

from agent_nodes.limits import Limits
from definitions.problems import InvalidWorkflowError
from definitions.reader import Source, read_source
from definitions.validation import parse_workflow

START = {"id": "start", "type": "trigger"}
END = {"id": "end", "type": "output"}
URL = "http://127.0.0.1/"


def step(id, value=1, **fields):
    return {"id": id, "type": "transform", "value": value, **fields}


def branch(id, **fields):
    return {"id": id, "type": "condition", "when": "$.input.ok", **fields}


def approval(id, **fields):
    return {"id": id, "type": "decision", "question": "Go?", "outcomes": ["approve", "reject"], **fields}


def edge(words, **fields):
    """`words` is a source, a target and perhaps a condition."""
    return dict(zip(("source", "target", "condition"), words.split(), strict=False)) | fields


def graph(nodes, *edges, **fields):
    """Put the nodes between `start` and `end`."""
    edges = [edge(one) if isinstance(one, str) else one for one in edges]
    return {"name": "test", "nodes": [START, *nodes, END], "edges": edges, **fields}


def chain(*nodes, **fields):
    ids = ["start", *(node["id"] for node in nodes), "end"]
    return graph(nodes, *(f"{ids[at]} {ids[at + 1]}" for at in range(len(ids) - 1)), **fields)


def read(text, **limits):
    return read_source(dedent(text).removeprefix("\n").encode(), Limits(**limits))


def parse(definition, limits=None, **options):
    source = read(definition) if isinstance(definition, str) else Source.of(definition)
    return parse_workflow(source, limits or Limits(), **options)


def problems(definition, **options):
    with pytest.raises(InvalidWorkflowError) as raised:
        parse(definition, **options)
    return raised.value.problems


def only_problem(definition, **options):
    found = problems(definition, **options)
    assert len(found) == 1, [problem.message for problem in found]
    return found[0]


def codes(found):
    return [problem.code for problem in found]


def library_of(**entries):
    """Return the options for a library with entries such as `tool={"find": {...}}`."""
    return {
        "library": lambda kind, name: entries.get(kind, {}).get(name),
        "library_names": lambda kind: entries.get(kind, {}),
    }
