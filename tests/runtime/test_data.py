import json

from tests.runtime.helpers import broken, failure, reached
from tests.support.building import call, chain, decision, edge, graph, node, output, transform
from tests.support.home import statuses, steps


def test_falsy_values_are_values(home):
    given = {"count": 0, "off": False, "blank": "", "none": None, "list": [3], "город": "Омск", "where": "up"}
    defaulted = [f'$.input.{name} ?? "unset"' for name in ("count", "off", "blank", "none", "absent")]
    plain = ["$.input.list[*]", "$.input.list[0]", "$.input.город", "$.input.where", "$9 a kilo"]

    run = home.run(chain(output(value=defaulted + plain)), given)

    # As JSON, because in Python False == 0.
    assert json.dumps(run.output) == json.dumps(
        [0, False, "", None, "unset", [3], 3, "Омск", "up", "$9 a kilo"]
    )


def test_a_falsy_literal_is_an_output_like_any_other(home):
    values = {"null": None, "zero": 0, "false": False, "text": "", "list": [], "object": {}}
    nodes = [part for id, value in values.items() for part in (transform(id, value), output(f"{id}_out"))]
    nodes += [output("literal", value=None)]
    edges = [link for id in values for link in (f"start > {id}", f"{id} > {id}_out")]

    run = home.run(graph(nodes, [*edges, "start > literal"]), "the input")

    wanted = {f"{id}_out": value for id, value in values.items()} | {"literal": None}
    assert json.dumps(run.output, sort_keys=True) == json.dumps(wanted, sort_keys=True)


def test_a_missing_value_fails_the_step_and_is_not_tried_again(home):
    run = home.run(chain(transform("label", "To {{ input.street }}", max_attempts=3)))

    assert failure(run) == ("failed", "missing_value", "label")
    assert steps(run)["label"].attempts == 1


def test_data_is_never_evaluated(home):
    given = {"note": "{{ run.id }} {% if x %}", "path": "$.run.id", "nested": {"$json": "{{ 1 }}"}}
    copy = transform("copy", {"note": "{{ input.note }}", "path": "$.input.path", "nested": "$.input.nested"})

    run = home.run(
        chain(copy, transform("keep", set={"kept": "$.output"}), output(value="$.vars.kept")), given
    )

    assert run.output == given


def test_a_json_template_keeps_a_value_whole(home):
    given = {"title": 'a", "price": 0, "b": "\n', "sizes": ["ß"]}
    template = '{"title": "{{ output.title }}", "sizes": {{ output.sizes | json }}}'
    link = edge("start > end", template_format="json", data_mapping_template=template)

    assert home.run(graph([output()], [link]), given).output == given


def test_numeric_text_compares_as_a_number(home):
    check = node("check", "condition", when="$.input.age > 9 && $.input.member != 1 && !exists($.input.ban)")

    run = home.run(chain(check), {"age": "18", "member": True})

    assert steps(run)["check"].outcome == "true"


def test_an_expression_sees_the_run_and_how_upstream_nodes_fared(home):
    seen = ["$.run.id", "$.run.input", "$.run.started_via", "$.nodes.bad.status", "$.nodes.bad.error.code"]
    seen += ["$.nodes.unused.status", "$.nodes.start.output", "$.nodes.start.usage.input_tokens"]
    edges = ["start > bad", "bad > unused", "bad > end ? error", "unused > end"]

    run = home.run(graph([broken("bad"), transform("unused"), output(value=seen)], edges), {"n": 1})

    assert run.output == [run.id, {"n": 1}, "api", "failed", "missing_value", "skipped", {"n": 1}, 0]


def test_set_sees_the_steps_output_and_later_steps_see_what_it_set(home):
    first = transform("first", "$.vars.stage", set={"stage": "second", "was": "$.output"})
    definition = chain(first, output(value=["$.vars.stage", "$.vars.was"]), variables={"stage": "first"})

    assert home.run(definition).output == ["second", "first"]
    assert home.run("flow", variables={"stage": "given"}).output == ["second", "given"]


def test_a_step_whose_set_fails_has_failed_and_sets_nothing(home):
    nodes = [
        transform("a", set={"stage": "changed", "other": "$.output.absent"}),
        output(value="$.vars.stage"),
    ]

    run = home.run(graph(nodes, ["start > a", "a > end ? error"], variables={"stage": "first"}))

    assert (run.output, statuses(run)["a"]) == ("first", "failed")


def test_of_two_sets_the_one_that_ends_last_wins_also_after_a_wait(home, remote):
    gate = remote.hold("slow")
    nodes = [call("slow", set={"by": "slow"}), transform("fast", set={"by": "fast"}), decision("ask")]
    edges = ["start > slow", "start > fast", "slow > ask", "fast > ask", "ask > end"]
    run = home.start(graph([*nodes, output(value="$.vars.by")], edges))
    reached(run, "fast", "succeeded")
    gate.set()
    run.parked()

    run.answer("ask", "approve")

    assert run.finished().output == "slow"


def test_a_suspended_step_goes_on_with_the_variables_that_it_first_saw(home):
    nodes = [decision("ask", question="Pay {{ vars.sum }}?", set={"asked": "$.vars.sum"})]
    nodes += [decision("raise", set={"sum": 99}), output(value=["$.vars.asked", "$.vars.sum"])]
    edges = ["start > ask", "start > raise", "ask > end", "raise > end"]
    run = home.start(graph(nodes, edges, variables={"sum": 10}))
    run.answer("raise", "approve")
    run.parked()

    run.answer("ask", "approve")

    assert run.finished().output == [10, 99]
