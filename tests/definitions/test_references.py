import pytest

from tests.definitions.drafts import (
    END,
    URL,
    chain,
    codes,
    edge,
    graph,
    library_of,
    only_problem,
    parse,
    problems,
    step,
)

CALL = {"id": "call", "type": "tool", "tool": "t"}
ASK = {"id": "ask", "type": "agent", "agent": "helper"}


def http(path):
    return {"kind": "http", "url": URL + path}


@pytest.mark.parametrize(
    "reader, field",
    [
        (step("b", {"x": [1, "$.nodes.a.output"]}), "value.x[1]"),
        (step("b", {"x": {"$json": "{{ nodes.a.output }}"}}), "value.x"),
        (step("b", set={"x": "{{ nodes.a.status }}"}), "set.x"),
        (step("b", required_sources=["start", "a"]), "required_sources[1]"),
        ({"id": "b", "type": "condition", "when": "exists($.nodes.a.output)"}, "when"),
        ({"id": "b", "type": "output", "include": ["a"]}, "include[0]"),
    ],
)
def test_a_node_may_name_only_what_is_upstream(reader, field):
    found = problems(graph([step("a"), reader], "start a", "start b", "a end"))

    (problem,) = [problem for problem in found if problem.severity == "error"]
    assert (problem.code, problem.node, problem.field) == ("not_upstream", "b", field)
    assert 'Add an edge from "a" to "b"' in problem.message
    assert "b" in parse(graph([step("a"), reader], "start a", "a b", "a end")).nodes


@pytest.mark.parametrize(
    "id, words", [("a", "the node itself"), ("end", "runs after"), ("zzz", "No node has")]
)
def test_the_message_says_why_a_node_is_not_upstream(id, words):
    assert words in only_problem(chain(step("a", f"$.nodes.{id}.output"))).message


def test_an_edge_may_read_what_is_upstream_of_its_target():
    def reading(id):
        mapped = edge("a end", data_mapping={"x": f"$.nodes.{id}.output"})
        return graph([step("a"), step("b"), step("c")], "start a", "start b", "start c", "b end", mapped)

    assert parse(reading("b")).nodes["end"].reads == {"b"}
    problem = only_problem(reading("c"))
    assert (problem.node, problem.field) == ("end", "edges[4].data_mapping.x")


def test_what_a_tool_reads_must_be_upstream_of_each_node_that_uses_it():
    entries = {"agents": {"helper": {"tools": ["t"]}}, "tools": {"t": http("{{ nodes.a.output }}")}}

    problem = only_problem(chain(ASK, step("a"), CALL, **entries))

    assert (problem.code, problem.node, problem.field) == ("not_upstream", "ask", "agent")
    assert 'tool "t"' in problem.message


def test_a_tool_that_reads_no_node_at_all_is_reported_once():
    problem = only_problem(chain(CALL, CALL | {"id": "again"}, tools={"t": http("{{ nodes.strat.output }}")}))

    assert problem.field == "tools.t.url"
    assert problem.message.endswith('Did you mean "start"?')


@pytest.mark.parametrize(
    "value, words",
    [
        ("{{ inptu.text }}", 'Did you mean "input"?'),
        ("$.text", 'Did you mean "input.text"?'),
        ("{{ start.output }}", 'Did you mean "nodes.start.output"?'),
        ("$.output", "an edge's mapping"),
        ("{{ item }}", "a map"),
        ("{{ secrets.token }}", "a tool"),
        ("$.run.inputs", 'Did you mean "input"?'),
        ("$.run.zzz", '"started_at"'),
    ],
)
def test_a_name_that_the_expression_does_not_see_is_refused(value, words):
    problem = only_problem(chain(step("a", value)))

    assert problem.code == "unknown_name"
    assert words in problem.message


def test_each_extra_name_is_seen_in_its_own_place():
    each = {
        "type": "agent",
        "agent": "helper",
        "message": "{{ item }}",
        "set": {"x": ["$.output", "$.index"]},
    }
    definition = graph(
        [{"id": "all", "type": "map", "items": "$.run.input", "each": each}],
        "start all",
        edge("all end", data_mapping_template="{% for one in output %}{{ one }}{{ input }}{% endfor %}"),
        agents={"helper": {"instructions": "{{ index }}", "tools": ["t"]}},
        tools={"t": http("{{ item }}/{{ secrets.token }}")},
    )

    assert parse(definition).warnings == ()


def test_a_maps_list_cannot_read_its_own_item():
    definition = chain({"id": "a", "type": "map", "items": "$.item", "each": {"type": "wait", "seconds": 1}})

    assert only_problem(definition).field == "items"


def test_a_secret_needs_a_fixed_name_and_a_tool():
    definition = chain(
        agents={"helper": {"instructions": "{{ secrets.token }}"}},
        tools={"t": http("{{ secrets[input.which] }}")},
    )

    assert codes(problems(definition)) == ["unknown_name", "unnamed_secret"]


@pytest.mark.parametrize("kind", ["agent", "prompt", "tool"])
def test_an_unknown_entry_is_refused_with_the_nearest_in_the_library(kind):
    definition = chain({"id": "a", "type": kind, kind: "trige"})

    problem = only_problem(definition, **library_of(**{kind: {"triage": {}}}))

    assert (problem.code, problem.field) == (f"unknown_{kind}", kind)
    assert problem.message.endswith('Did you mean "triage"?')


def test_a_tool_with_a_bad_field_is_not_also_unknown():
    assert only_problem(chain(CALL, tools={"t": {"kind": "http"}})).code == "missing_field"


def test_a_problem_in_a_library_entry_is_shown_where_it_is_used():
    definition = """
        name: x
        nodes:
          - {id: start, type: trigger}
          - {id: ask, type: agent, agent: helper}
          - {id: end, type: output}
        edges: [{source: start, target: ask}, {source: ask, target: end}]
    """

    problem = only_problem(definition, **library_of(agent={"helper": {"tools": ["gone"]}}))

    assert (problem.code, problem.node, problem.field, problem.line) == ("unknown_tool", "ask", "agent", 4)
    assert problem.message.startswith('The library\'s agent "helper"')


def test_models_and_child_workflows_are_left_to_the_run():
    nodes = [
        {"id": "a", "type": "prompt", "message": "Hi", "model": "big"},
        {"id": "b", "type": "workflow", "workflow": "child"},
    ]

    assert parse(chain(*nodes)).links == {("model", "big"), ("workflow", "child")}


def test_names_of_any_script_and_dagsters_own_words_are_ids():
    definition = chain(step("имя"), step("input"), step("my-key"))
    definition["nodes"][-1] = END | {"value": ["$.nodes.имя.output", "{{ nodes.input.output }}"]}

    assert parse(definition).nodes["end"].reads == {"имя", "input"}
