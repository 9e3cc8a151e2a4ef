"""Validation of the workflows that a file defines under `workflows`."""

import pytest

from agent_nodes.limits import Limits
from definitions.editing import child_rewrites
from definitions.problems import InvalidWorkflowError
from definitions.reader import read_source
from definitions.validation import parse_workflow

FILE = """\
name: leads
tools:
  crm: {kind: http, url: "https://crm.example/{{ nodes.clean.output }}/{{ vars.own }}"}
nodes:
  - {id: start, type: trigger}
  - {id: all, type: map, items: $.input, each: {type: workflow, workflow: enrich}}
  - {id: done, type: output}
edges: [{source: start, target: all}, {source: all, target: done}]
workflows:
  enrich:
    variables: {own: 1}
    nodes:
      - {id: begin, type: trigger}
      - {id: clean, type: transform, value: $.input.name}
      - {id: look, type: tool, tool: crm}
      - {id: end, type: output}
    edges: [{source: begin, target: clean}, {source: clean, target: look}, {source: look, target: end}]
"""


def parsed(text, limits=None, **options):
    return parse_workflow(read_source(text.encode(), Limits()), limits or Limits(), **options)


def problems(text, limits=None):
    try:
        return parsed(text, limits).warnings
    except InvalidWorkflowError as error:
        return error.problems


def test_a_shared_tool_may_read_the_nodes_and_variables_of_the_child_that_uses_it():
    assert problems(FILE) == ()


@pytest.mark.parametrize(
    ("old", "new", "line", "field", "said"),
    [
        ("tool: crm}", "tool: crn}", 15, "workflows.enrich.nodes[2].tool", 'In "enrich": Node "look" uses'),
        ("$.input.name", "$.nodes.start.output", 14, "workflows.enrich.nodes[1].value", "another workflow"),
        ("$.input.name", "$.item.name", 14, "workflows.enrich.nodes[1].value", '"run.input"'),
        ("target: end", "target: edn", 17, "workflows.enrich.edges[2].target", 'Did you mean "end"?'),
        ("begin, type: trigger", "begin, type: trigger, starts_on: [{kind: webhook}]", 13,
         "workflows.enrich.nodes[0].starts_on", "only its own file"),
        ("{own: 1}", "{own: 1}\n    workflows: {}", 12, "workflows.enrich.workflows", "beside it"),
        ("{own: 1}", "{own: 1}\n    concurrency: {}", 12, "workflows.enrich.concurrency", "unknown field"),
        ("workflow: enrich}", "workflow: enrich, version: 2}", 6, "each.version", 'Remove "version"'),
        ("workflow: enrich}", "workflow: enrcih}", 6, "each.workflow", 'Did you mean "enrich"?'),
        ("workflows:\n", "workflows:\n  empty:\n", 10, "workflows.empty", "must be an object"),
        ("{type: workflow, workflow: enrich}", "{type: tool, tool: crm}", 6, "each.tool", 'reads "clean"'),
    ],
)  # fmt: skip
def test_a_mistake_is_reported_once_at_its_place_in_the_file(old, new, line, field, said):
    [problem] = problems(FILE.replace(old, new))

    assert (problem.line, problem.field) == (line, field)
    assert said in problem.message


def test_reading_a_variable_that_only_a_child_sets_is_warned_of():
    text = FILE.replace("$.input.name", "1, set: {total: 1}").replace(
        "done, type: output", "done, type: output, value: $.vars.total"
    )

    assert [(problem.code, problem.node) for problem in problems(text)] == [("unknown_variable", "done")]


def test_the_limit_on_nodes_counts_the_whole_file():
    assert [problem.code for problem in problems(FILE, Limits(max_nodes=6))] == ["limit_exceeded"]


def test_a_library_entry_that_only_a_child_uses_is_stored_in_the_version():
    stored = {"kind": "http", "url": "https://library.example"}

    workflow = parsed(FILE.replace("tool: crm", "tool: shared"), library=lambda kind, name: stored)

    assert workflow.document["tools"]["shared"] == stored


def test_renaming_a_child_rewrites_every_call_of_it():
    program = 'async def main(input):\n    return await run_workflow("old")  # old\n'
    document = {
        "tools": {"a": {"kind": "workflow", "workflow": "old"}, "b": {"kind": "workflow", "workflow": "b"}},
        "workflows": {"old": {"nodes": [{"id": "again", "type": "code", "code": program}]}},
    }

    assert [(each.path, each.text) for each in child_rewrites(document, {"old": "new"})] == [
        (["tools", "a", "workflow"], "new"),
        (["workflows", "old", "nodes", 0, "code"], program.replace('"old"', "'new'")),
    ]
