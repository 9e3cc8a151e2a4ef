import pytest

from agent_nodes.limits import Limits
from tests.definitions.drafts import (
    END,
    START,
    approval,
    branch,
    chain,
    codes,
    edge,
    graph,
    only_problem,
    parse,
    problems,
    step,
)


def test_a_workflow_needs_a_trigger_and_an_output():
    assert codes(problems({"name": "x", "nodes": [step("a")], "edges": []})) == ["no_trigger", "no_output"]


def test_a_second_trigger_is_refused():
    problem = only_problem(graph([START | {"id": "again"}], "start end", "again end"))

    assert (problem.code, problem.node) == ("several_triggers", "again")


def test_nothing_leads_to_the_trigger():
    assert "edge_to_trigger" in codes(problems(graph([step("a")], "start a", "a start", "a end")))


def test_nothing_follows_an_output():
    assert only_problem(chain(END | {"id": "early"})).code == "edge_from_output"


def test_a_repeated_id_names_the_first_line_and_makes_no_false_cycle():
    problem = only_problem("""
        name: x
        nodes:
          - {id: start, type: trigger}
          - {id: a, type: transform, value: 1}
          - {id: a, type: transform, value: 2}
          - {id: end, type: output}
        edges: [{source: start, target: a}, {source: a, target: a}, {source: a, target: end}]
    """)

    assert (problem.code, problem.line) == ("repeated_id", 5)
    assert "line 4" in problem.message


@pytest.mark.parametrize("edges", [("start sumary", "summary end"), ("start summary", "sumary end")])
def test_a_misspelt_end_of_an_edge_is_one_problem(edges):
    problem = only_problem(graph([step("summary", "$.nodes.start.output")], *edges))

    assert problem.code == "unknown_node"
    assert problem.message.endswith('Did you mean "summary"?')


def test_each_cycle_is_named_without_the_nodes_around_it():
    edges = ["start a", "a b", "b c", "c a", "c d", "d e", "e e", "e end"]

    first, second = problems(graph([step(id) for id in "abcde"], *edges))

    assert '"a" → "b" → "c" → "a".' in first.message and '"d"' not in first.message
    assert '"e" → "e".' in second.message


def test_unreachable_nodes_are_named():
    found = problems(graph([step("a"), step("b")], "start end", "a b", "b end"))

    assert [(problem.code, problem.node) for problem in found] == [("unreachable", "a"), ("unreachable", "b")]


def test_two_edges_may_join_the_same_nodes_only_on_different_conditions():
    edges = ["start if", "if end true", "if end false"]

    assert parse(graph([branch("if")], *edges)).warnings == ()
    assert only_problem(graph([branch("if")], *edges, edge("if end", condition=True))).code == "repeated_edge"


@pytest.mark.parametrize(
    "source, condition, words",
    [
        (approval("a"), "Approve", 'Did you mean "approve"?'),
        (branch("a"), "no", '"true" or "false"'),
        (step("a"), "done", "no outcomes"),
        (step("a"), "$.output.ok", "condition node"),
        (step("a", timeout_seconds=1), "timeout", 'takes the "error" edge'),
    ],
)
def test_an_edge_cannot_name_an_outcome_that_its_source_does_not_give(source, condition, words):
    problem = only_problem(graph([source], "start a", f"a end {condition}"))

    assert (problem.code, problem.node, problem.field) == ("unknown_outcome", "a", "edges[1].condition")
    assert words in problem.message


def test_any_node_may_have_an_error_edge_and_a_deadline_a_timeout_edge():
    definition = graph(
        [approval("a", deadline_seconds=1)], "start a", "a end", "a end error", "a end timeout"
    )

    assert parse(definition).warnings == ()


def test_an_outcome_cannot_be_called_error():
    problem = only_problem(
        chain({"id": "a", "type": "condition", "cases": [{"when": "true", "outcome": "error"}]})
    )

    assert (problem.code, problem.field) == ("reserved_outcome", "cases[0].outcome")


def test_a_merge_cannot_wait_for_more_edges_than_it_has():
    def merging(count):
        merge = {"id": "m", "type": "merge", "mode": "count", "count": count}
        return graph([step("a"), merge], "start a", "start m", "a m", "m end")

    assert parse(merging(2)).warnings == ()
    assert only_problem(merging(3)).code == "join_out_of_reach"


@pytest.mark.parametrize("limit", ["max_nodes", "max_definition_bytes", "max_value_depth"])
def test_a_definition_past_a_limit_is_refused_by_its_name(limit):
    problem = only_problem(chain(step("a")), limits=Limits(**{limit: 2}))

    assert problem.code == "limit_exceeded"
    assert f"DAGWRIGHT_{limit.upper()}" in problem.message


def test_the_longest_chain_and_the_longest_cycle_need_no_recursion():
    definition = chain(*(step(f"n{n}", "$.nodes.start.output") for n in range(1_998)))

    assert len(parse(definition).nodes) == 2_000
    definition["edges"].append(edge("n1997 n0"))
    assert only_problem(definition).code == "cycle"
