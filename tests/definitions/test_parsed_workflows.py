import copy
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from agent_nodes.limits import Limits
from definitions.validation import load_workflow
from tests.definitions.drafts import URL, branch, chain, edge, graph, library_of, only_problem, parse, step

ASK = {"id": "ask", "type": "agent", "agent": "helper"}
FIND = {"kind": "http", "url": URL + "{{ nodes.a.output }}", "headers": {"key": "{{ secrets.token }}"}}
SCRIPT = {"kind": "python", "function": "tools.py:run"}
HELPER = {"model": "big", "tools": ["find", "script"]}
LIBRARY = library_of(agent={"helper": HELPER, "unused": {}}, tool={"find": FIND, "script": SCRIPT})


def test_nodes_come_after_their_sources_and_otherwise_as_written():
    workflow = parse(graph([step("c"), step("b"), step("a")], "start a", "start b", "a c", "b end", "c end"))

    assert list(workflow.nodes) == ["start", "b", "a", "c", "end"]
    assert (workflow.trigger, workflow.outputs) == ("start", ("end",))
    assert [one.source for one in workflow.incoming["end"]] == ["b", "c"]
    assert workflow.incoming["start"] == workflow.outgoing["end"] == []
    assert workflow.expires_after_seconds == 30 * 86_400


def test_an_edge_has_its_condition_as_text_and_its_value_as_an_expression():
    edges = parse(
        graph(
            [branch("if"), step("a")],
            edge("start if", condition=""),
            edge("if a", condition=True, data_mapping={"n": "$.output"}),
            edge("if a", condition=False, data_mapping_template="[{{ output }}]"),
            edge("a end", data_mapping_template="[{{ output }}]", template_format="json"),
        )
    ).edges

    assert [one.condition for one in edges] == [None, "true", "false", None]
    assert [one.keys for one in edges] == [None, ("n",), None, None]
    assert edges[0].value is None
    assert [one.value.evaluate({"output": 7}, Limits()) for one in edges[1:]] == [{"n": 7}, "[7]", [7]]


@pytest.mark.parametrize("value", ["$.nodes", "$.nodes.*.output", "$", "{{ nodes[input.which].output }}"])
def test_a_reference_that_is_not_fixed_reads_everything_upstream(value):
    workflow = parse(
        graph([step("a"), step("b", value), step("aside")], "start a", "a b", "b end", "start aside")
    )

    assert workflow.nodes["b"].reads == {"start", "a"}


def test_a_node_reads_and_links_what_its_agents_tools_do():
    workflow = parse(chain(step("a"), ASK), **LIBRARY)

    assert workflow.nodes["ask"].reads == {"a"}
    assert workflow.nodes["a"].links == frozenset()
    expected = {
        ("agent", "helper"),
        ("model", "big"),
        ("tool", "find"),
        ("tool", "script"),
        ("secret", "token"),
    }
    assert workflow.nodes["ask"].links == workflow.links == expected


def test_the_library_entries_in_use_are_frozen_into_a_copy_of_the_document():
    own = {"kind": "http", "url": URL}
    definition = chain(ASK, tools={"find": own})
    before = copy.deepcopy(definition)

    document = parse(definition, **LIBRARY).document

    assert document == before | {"agents": {"helper": HELPER}, "tools": {"find": own, "script": SCRIPT}}
    assert definition == before


def test_only_tools_written_in_the_file_need_the_operator():
    assert parse(chain(step("a"), ASK, tools={"own": SCRIPT}), **LIBRARY).operator_tools == ("own",)


def test_a_stored_version_opens_as_it_was_without_the_library():
    published = parse(chain(step("a"), ASK | {"required_sources": ["a"]}), **LIBRARY)

    loaded = load_workflow(json.loads(json.dumps(published.document)))

    assert repr(replace(loaded, operator_tools=(), links=None, nodes=None)) == repr(
        replace(published, links=None, nodes=None)
    )
    ask = loaded.nodes["ask"]
    assert (ask.reads, ask.links, ask.required_sources) == ({"a"}, published.links, ("a",))


def test_a_stored_version_opens_although_it_would_now_be_refused():
    stored = chain(*(step(f"n{n}", "$.run.retired") for n in range(Limits().max_nodes)))

    assert len(load_workflow(stored).nodes) == Limits().max_nodes + 2


@pytest.mark.parametrize(
    "own, options, expected",
    [
        ({"name": "own"}, {"default_name": "file"}, "own"),
        ({"name": "own"}, {"name": "own"}, "own"),
        ({}, {"name": "url", "default_name": "file"}, "url"),
        ({}, {"default_name": "my flow (2)"}, "my-flow-2"),
    ],
)
def test_the_name_comes_from_the_document_the_url_or_the_file(own, options, expected):
    definition = {key: value for key, value in chain().items() if key != "name"} | own

    workflow = parse(definition, **options)

    assert workflow.name == workflow.document["name"] == expected


@pytest.mark.parametrize(
    "own, url, code",
    [("own", "other", "name_mismatch"), (None, None, "missing_field"), (None, "a b", "invalid_field")],
)
def test_a_name_that_is_missing_wrong_or_contradicted_is_refused(own, url, code):
    problem = only_problem(chain(name=own), name=url)

    assert (problem.code, problem.field) == (code, "name")


def test_what_belongs_to_editors_is_kept_but_is_not_part_of_a_nodes_work():
    definition = chain(step("a", position={"x": 1, "y": 2}), viewport={"zoom": 2}) | {
        "$schema": "schema.json"
    }

    workflow = parse(definition)

    assert workflow.document == definition
    assert "position" not in workflow.nodes["a"].config.model_dump()


def test_validation_imports_nothing_slow():
    program = (
        "import sys, definitions.validation, definitions.format\n"
        "definitions.format.workflow_schema()\n"
        "print(sorted({'dagster', 'sqlalchemy', 'pydantic_ai', 'mcp'} & sys.modules.keys()))"
    )

    done = subprocess.run(
        [sys.executable, "-c", program],
        capture_output=True,
        text=True,
        check=True,
        cwd=Path(__file__).parents[2],
    )

    assert done.stdout.strip() == "[]"
