import pytest
from jsonschema import Draft202012Validator

from definitions.format import workflow_schema
from definitions.validation import load_workflow
from tests.definitions.drafts import chain, library_of, only_problem, parse, read

FILE = """
name: test
mode: orchestrator
agents: {lead: {}, helper: {}}
orchestrator:
  agent: lead
  goal: "{{ input.goal }}"
  participants: [helper]
  max_steps: 5
"""
BLOCK = FILE[FILE.index("orchestrator:\n") :]

MISTAKES = [
    ("max_steps: 5", "max_step: 5", 8, 'Did you mean "max_steps"?'),
    ("max_steps: 5", "max_steps: 0", 8, "at least 1"),
    ("max_steps: 5", "id: boss", 8, 'unknown field "id"'),
    ("max_steps: 5", "type: agent", 8, 'unknown field "type"'),
    ("  agent: lead\n", "", 4, 'The orchestrator needs "agent"'),
    ("mode: orchestrator\n", "", 3, 'needs "mode: orchestrator"'),
    ("mode: orchestrator", "mode: orchestrater", 2, 'Did you mean "orchestrator"?'),
    ("mode: orchestrator", "mdoe: orchestrator", 2, 'Did you mean "mode"?'),
    ("orchestrator:\n", "orchestrater:\n", 4, 'Did you mean "orchestrator"?'),
    (BLOCK, "", 2, 'needs an "orchestrator" block'),
    (BLOCK, "orchestrator: lead", 4, "must be an object"),
    ("name: test", "name: test\nnodes: [{id: a}]", 2, 'has no "nodes"'),
    ("name: test", "name: test\nedges: []", 2, 'has no "edges"'),
]


@pytest.fixture(scope="module")
def schema():
    return Draft202012Validator(workflow_schema())


def test_the_block_stands_for_three_nodes_and_is_stored_as_written(schema):
    workflow = parse(FILE)

    assert workflow.document == read(FILE).document
    assert workflow.warnings == ()
    assert schema.is_valid(workflow.document)
    for opened in (workflow, load_workflow(workflow.document)):
        types = {id: node.type.name for id, node in opened.nodes.items()}
        assert types == {"start": "trigger", "orchestrator": "orchestrator", "done": "output"}


def test_the_agents_of_the_library_that_it_names_are_frozen_in():
    workflow = parse(FILE.replace("[helper]", "[shared]"), **library_of(agent={"shared": {"max_turns": 3}}))

    assert workflow.document["agents"]["shared"] == {"max_turns": 3}


@pytest.mark.parametrize(("right", "wrong", "line", "said"), MISTAKES)
def test_a_mistake_is_one_problem_at_its_line_and_the_schema_refuses_it_too(schema, right, wrong, line, said):
    problem = only_problem(FILE.replace(right, wrong))

    assert said in problem.message
    assert problem.line == line
    assert not schema.is_valid(read(FILE.replace(right, wrong)).document)


@pytest.mark.parametrize(
    ("right", "wrong", "line", "field"),
    [
        ("[helper]", "[helpr]", 7, "orchestrator.participants[0]"),
        ("input.goal", "inptu", 6, "orchestrator.goal"),
    ],
)
def test_the_names_in_the_block_are_checked(right, wrong, line, field):
    problem = only_problem(FILE.replace(right, wrong))

    assert (problem.line, problem.field) == (line, field)
    assert "Did you mean" in problem.message


def test_a_graph_may_not_have_the_block(schema):
    definition = chain(orchestrator={"agent": "lead"})

    assert '"mode: orchestrator"' in only_problem(definition).message
    assert not schema.is_valid(definition)
