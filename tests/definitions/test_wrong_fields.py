import copy

import pytest

from definitions.problems import InvalidWorkflowError
from tests.definitions.drafts import (
    END,
    START,
    URL,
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


def node(type, **fields):
    return chain({"id": "a", "type": type, **fields})


def test_every_problem_is_reported_at_once_in_line_order():
    found = problems("""
        name: intake
        nodes:
          - {id: start, type: trigger}
          - {id: summary, type: transform, value: 1, value: 2}
          - id: reply
            type: transform
            max_atempts: 3
            value:
              broken: "{% if %}"
              text: "{{ nodes.sumary.output }}"
          - {id: island, type: transform, value: $.vars.absent}
          - {id: end, type: output}
        edges:
          - {source: start, target: summary}
          - {source: summary, target: reply}
          - {source: reply, target: end}
          - {source: reply, target: nowhere}
    """)

    assert [(p.line, p.code, p.node, p.field) for p in found] == [
        (4, "repeated_key", "summary", "value"),
        (7, "unknown_field", "reply", "max_atempts"),
        (9, "invalid_field", "reply", "value.broken"),
        (10, "not_upstream", "reply", "value.text"),
        (11, "unreachable", "island", None),
        (11, "unknown_variable", "island", "value"),
        (17, "unknown_node", "reply", "edges[3].target"),
    ]
    assert found[3].message == 'Node "reply" reads "sumary", which is not upstream. Did you mean "summary"?'


@pytest.mark.parametrize(
    "definition, field, meant",
    [
        (node("transform", vaule=1), "vaule", "value"),
        (node("transform", Value=1), "Value", "value"),
        (node("transform", value=1, maxAttempts=2), "maxAttempts", "max_attempts"),
        (node("transform", value=1, timeout=2), "timeout", "timeout_seconds"),
        (node("transform", value=1, required_source=[]), "required_source", "required_sources"),
        (node("prompt", mesage="Hi"), "mesage", "message"),
        (node("map", items=[], each={"type": "transform", "valeu": 1}), "each.valeu", "value"),
        (node("condition", cases=[{"when": "true", "outcom": "x"}]), "cases[0].outcom", "outcome"),
        (chain(approval("a", by={"humens": ["ada"]})), "by.humens", "humans"),
        (graph([{"ID": "a", "type": "transform", "value": 1}], "start a", "a end"), "ID", "id"),
        (graph([{"name": "a", "type": "transform", "value": 1}], "start a", "a end"), "name", "id"),
        (chain({"id": "a", "Type": "transform", "value": 1}), "Type", "type"),
        (graph([], {"from": "start", "target": "end"}), "edges[0].from", "source"),
        (chain(tools={"t": {"kind": "http", "URL": URL}}), "tools.t.URL", "url"),
        (chain(agents={"x": {"instruction": "Hi"}}), "agents.x.instruction", "instructions"),
        ({"name": "x", "Nodes": [START, END], "edges": [edge("start end")]}, "Nodes", "nodes"),
    ],
)
def test_a_misspelt_field_is_one_problem_that_offers_the_right_one(definition, field, meant):
    problem = only_problem(definition)

    assert (problem.code, problem.field) == ("unknown_field", field)
    assert problem.message.endswith(f'Did you mean "{meant}"?')


@pytest.mark.parametrize(
    "definition, code, words",
    [
        (node("transform"), "missing_field", 'Node "a" needs "value".'),
        (node("map", items=[], each={"type": "tool"}), "missing_field", 'needs "tool" in "each"'),
        (node("transform", value=1, max_attempts="x"), "invalid_field", 'a whole number, not "x"'),
        (node("transform", value=1, max_attempts=0), "invalid_field", "must be at least 1, not 0"),
        (node("transform", value=1, timeout_seconds=0), "invalid_field", "must be more than 0, not 0"),
        (node("transform", value=1, required_sources="start"), "invalid_field", "square brackets"),
        (node("transform", value=1, set={"a b": 1}), "invalid_field", '"a b" is not a name'),
        (node("merge", mode="Any"), "invalid_field", 'Did you mean "any"?'),
        (node("condition"), "invalid_field", 'either "when" or "cases"'),
        (node("transform", value=1, zzz=1), "unknown_field", '"value"'),
        (node("transfrom", value=1), "unknown_type", 'Did you mean "transform"?'),
        (chain({"id": "a"}), "unknown_type", 'needs a "type"'),
        (node("map", items=[], each={"type": "promt"}), "unknown_type", 'Did you mean "prompt"?'),
        (node("map", items=[], each={"type": "merge"}), "invalid_field", "cannot be nested"),
        (node("map", items=[], each=step("b")), "unknown_field", "A nested node"),
        (chain(approval("a", by="humen")), "invalid_field", 'Did you mean "human"?'),
        (chain(tools={"t": {"kind": "htp", "url": URL}}), "unknown_kind", 'Did you mean "http"?'),
        (chain(tools={"a b": {"kind": "http", "url": URL}}), "invalid_field", '"a b" is not a name'),
        (chain(input_schema={"type": "objet"}), "invalid_field", "not a JSON Schema"),
        (chain(format=2), "invalid_field", '"format" must be 1, not 2'),
        (chain(concurrency={"onbusy": "skip"}), "unknown_field", 'Did you mean "on_busy"?'),
        (chain(edges=None), "invalid_field", '"edges" must be a list, not empty'),
        (graph([], edge("start end"), ["start", "end"]), "invalid_field", "Edge 2 must be an object"),
        (
            graph([], edge("start end", data_mapping=1, data_mapping_template="x")),
            "invalid_field",
            "only one",
        ),
        (graph([], edge("start end", data_mapping_template={})), "invalid_field", "must be text"),
        (graph([], edge("start end", data_mapping_template="{% if %}")), "invalid_field", "data_mapping_t"),
        (graph([], edge("start end", template_format="json")), "invalid_field", "data_mapping_template"),
        ([START], "invalid_field", "The workflow must be an object"),
    ],
)
def test_a_wrong_field_is_one_problem_that_says_what_is_wanted(definition, code, words):
    problem = only_problem(definition)

    assert problem.code == code
    assert words in problem.message


def test_a_numeric_id_asks_for_quotes_and_still_joins_its_edges():
    found = problems(graph([step(1)], edge("start", target=1), {"source": 1, "target": "end"}))

    assert [problem.field for problem in found] == ["id", "edges[0].target", "edges[1].source"]
    assert all(problem.message.endswith("Put it in quotes.") for problem in found)


def test_a_bad_field_does_not_hide_a_rule_between_the_others():
    found = problems(node("wait", max_attempts=0))

    assert len(found) == 2
    assert 'one of "seconds", "until" and "event"' in found[1].message


def test_a_bad_field_does_not_hide_the_references_of_a_nested_node():
    each = {"type": "tool", "tool": "absent", "max_attempts": 0, "set": {"x": "$.nodes.nobody.output"}}

    found = problems(node("map", items="{% if %}", each=each))

    assert {(problem.code, problem.field) for problem in found} == {
        ("invalid_field", "items"),
        ("invalid_field", "each.max_attempts"),
        ("unknown_tool", "each.tool"),
        ("not_upstream", "each.set.x"),
    }


def test_a_bad_field_does_not_hide_a_wrong_condition_on_an_edge():
    found = problems(graph([approval("ask", question="{% if %}")], "start ask", "ask end aprove"))

    assert codes(found) == ["invalid_field", "unknown_outcome"]


@pytest.mark.parametrize("fields", [{"when": "1 +"}, {"wehn": "true"}, {"expression": "true"}])
def test_edges_are_not_blamed_when_their_source_cannot_be_read(fields):
    definition = graph([{"id": "a", "type": "condition", **fields}], "start a", "a end true", "a end false")

    assert only_problem(definition).node == "a"


def test_a_misspelt_trigger_or_output_is_not_also_missing():
    nodes = [{"id": "start", "type": "begin"}, {"id": "end", "type": "ouput"}]

    assert codes(problems(chain() | {"nodes": nodes})) == ["unknown_type", "unknown_type"]


def places(value):
    parts = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, part in list(parts):
        yield value, key
        yield from places(part)


@pytest.mark.parametrize("wrong", [None, True, 1.5, "", "start", "{{", [], [[]], {}, {"type": [], "id": {}}])
def test_any_value_in_any_place_is_accepted_or_reported_but_never_crashes(wrong):
    definition = copy.deepcopy(
        graph(
            [
                branch("if", set={"x": "$.output"}, position={"x": 1, "y": 2}),
                approval("ask", by={"agent": "judge"}, required_sources=["if"]),
                {"id": "all", "type": "map", "items": ["$.vars.x"], "each": {"type": "tool", "tool": "t"}},
                {"id": "one", "type": "merge", "mode": "count", "count": 2},
            ],
            "start if",
            "if ask true",
            edge("if all false", data_mapping={"a": "$.output"}),
            edge("ask one approve", data_mapping_template="[{{ output }}]", template_format="json"),
            "all one",
            "one end",
            "all end error",
            variables={"y": 1},
            agents={"judge": {"tools": ["t"]}},
            tools={"t": {"kind": "http", "url": "{{ vars.y }}"}},
        )
    )
    parse(definition)
    refused = 0
    for container, key in list(places(definition)):
        right, container[key] = container[key], wrong
        try:
            parse(definition)
        except InvalidWorkflowError as error:
            refused += 1
            assert not any("object at 0x" in problem.message for problem in error.problems)
        container[key] = right
    assert refused > 10
