import pytest

from tests.definitions.drafts import approval, branch, chain, codes, edge, graph, parse, step


def warnings(definition, code):
    return [warning for warning in parse(definition).warnings if warning.code == code]


def test_an_outcome_that_leads_nowhere_is_a_warning():
    (warning,) = parse(graph([approval("ask")], "start ask", "ask end approve")).warnings

    assert (warning.code, warning.severity, warning.field) == ("unused_outcome", "warning", "outcomes[1]")
    assert '"reject"' in warning.message


def test_an_edge_without_a_condition_serves_every_outcome_and_a_deadline_needs_none():
    assert parse(chain(approval("ask", deadline_seconds=60))).warnings == ()


PAYMENT = ["start lookup", "lookup ask", "lookup pay", "ask pay approve", "ask end reject", "pay end"]


def test_a_data_edge_that_gets_round_an_approval_is_a_warning():
    (warning,) = parse(graph([step("lookup"), approval("ask"), step("pay")], *PAYMENT)).warnings

    assert (warning.code, warning.node) == ("bypassed_condition", "pay")
    assert "required_sources: [ask]" in warning.message and '"lookup"' in warning.message


@pytest.mark.parametrize("pay", [step("pay", required_sources=["ask"]), {"id": "pay", "type": "merge"}])
def test_a_required_source_or_a_merge_says_what_is_meant(pay):
    assert parse(graph([step("lookup"), approval("ask"), pay], *PAYMENT)).warnings == ()


@pytest.mark.parametrize(
    "edges, is_warned",
    [
        (["if x true", "if a false", "a b", "b x", "a ask"], False),
        (["if x true", "if a true", "a b", "b x", "a ask"], False),
        (["if ask true", "ask x approve", "if a false", "a b", "b x"], False),
        (["if x false", "if ask true", "ask x approve", "ask a reject", "a b"], False),
        (["if x true", "if x false", "start a", "a b", "b x", "a ask"], False),
        (["start a", "start b", "a x error", "b x error", "a ask"], False),
        (["if x true", "if a true", "if b false", "a ask", "b ask", "ask x"], True),
        (["if x true", "start ask", "ask x approve", "ask a reject", "a b"], True),
        (["start a", "start b", "a x error", "b x", "a ask"], True),
    ],
    ids=[
        "the other branch",
        "the same branch",
        "an earlier condition parts them",
        "a chain of conditions",
        "every outcome leads there",
        "a shared error handler",
        "after the branches have joined",
        "two unrelated conditions",
        "a data edge to an error handler",
    ],
)
def test_a_condition_is_bypassed_only_by_an_edge_that_is_independent_of_it(edges, is_warned):
    definition = graph([branch("if"), approval("ask"), *map(step, "abx")], "start if", *edges, "x end")

    assert bool(warnings(definition, "bypassed_condition")) == is_warned


def writing(words, key="k"):
    return edge(words, data_mapping={key: 1})


@pytest.mark.parametrize(
    "edges, is_warned",
    [
        (["start a", "start b", writing("a end"), writing("b end")], True),
        (["start a", "start b", "a end", writing("b end", "a")], True),
        (["if a true", "if b true", writing("a end"), writing("b end")], True),
        (["start a", "a b", "if end", "if end true"], True),
        (["start a", "start b", writing("a end"), writing("b end", "other")], False),
        (["if a true", "if b false", writing("a end"), writing("b end")], False),
        (["start a", "a b error", writing("a end"), writing("b end")], False),
    ],
)
def test_two_edges_that_are_taken_together_should_not_write_one_key(edges, is_warned):
    definition = graph([branch("if"), step("a"), step("b")], "start if", *edges)

    assert bool(warnings(definition, "shared_key")) == is_warned


def test_the_edges_of_a_race_may_write_one_key():
    nodes = [step("a"), step("b"), {"id": "race", "type": "merge", "mode": "any"}]

    assert (
        parse(graph(nodes, "start a", "start b", writing("a race"), writing("b race"), "race end")).warnings
        == ()
    )


def test_a_variable_that_nothing_gives_a_value_is_a_warning():
    each = {"type": "transform", "value": 1, "set": {"last": "$.item"}}
    reader = step("b", ["$.vars.limit", "$.vars.last", "$.vars.limti"])

    found = parse(
        chain({"id": "a", "type": "map", "items": [], "each": each}, reader, variables={"limit": 1})
    ).warnings

    assert codes(found) == ["unknown_variable"]
    assert found[0].message.endswith('Did you mean "limit"?')
