import json
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from agent_nodes import plugins
from definitions.format import MARKERS, workflow_schema
from tests.definitions.drafts import URL, chain, graph, parse, read, step

PUBLISHED = Path(__file__).parents[2] / "docs" / "workflow.schema.json"
SAMPLE = Path(__file__).with_name("support_desk.yaml")


@pytest.fixture(scope="module")
def validator():
    schema = workflow_schema()
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


def test_the_published_schema_is_current(validator):
    assert json.loads(PUBLISHED.read_bytes()) == validator.schema, "Write it again with: make reference"


def test_it_covers_every_installed_node_type_and_tool_kind(validator):
    names = [f"node_{name}" for name in plugins.installed(plugins.NODE_TYPES)]
    names += [f"tool_{name}" for name in plugins.installed(plugins.TOOL_KINDS)]

    assert all(validator.schema["$defs"][name]["description"] for name in names)
    assert [marker for marker in MARKERS if f'"{marker}"' in json.dumps(validator.schema)] == []


def test_a_workflow_that_validation_accepts_is_valid_under_it(validator):
    workflow = parse(SAMPLE.read_text(encoding="utf-8"))

    assert workflow.warnings == ()
    assert list(validator.iter_errors(workflow.document)) == []


@pytest.mark.parametrize(
    "definition",
    [
        chain(step("a", vaule=1)),
        chain(step("a", max_attempts=0)),
        chain({"id": "a", "type": "transfrom"}),
        graph([{"type": "transform", "value": 1}]),
        chain({"id": "a", "type": "map", "items": [], "each": step("b")}),
        chain({"id": "a", "type": "map", "items": [], "each": {"type": "merge"}}),
        chain({"id": "a", "type": "map", "items": [], "each": {"type": "tool"}}),
        chain(tools={"t": {"kind": "http", "uri": URL}}),
        graph([], {"source": "start"}),
        read("nodes: []\nedges: []\nmode: orchestrator").document,
    ],
)
def test_a_wrong_field_is_invalid_under_it(validator, definition):
    assert not validator.is_valid(definition)
