import pytest

from definitions.problems import InvalidWorkflowError
from tests.runtime.helpers import broken, failure, reached, refused
from tests.support.building import call, chain, decision, edge, graph, node, output, transform
from tests.support.home import statuses, steps
from tests.support.waiting import until


def condition(id, when):
    return node(id, "condition", when=when)


def test_the_trigger_gives_the_input_and_an_output_passes_it_on(home):
    run = home.run(chain(), {"order": 7})

    assert (run.status, run.output) == ("succeeded", {"order": 7})
    assert [(step.node, step.attempts, step.output) for step in run.steps] == [
        ("start", 1, {"order": 7}),
        ("end", 1, {"order": 7}),
    ]


def test_a_join_after_a_condition_runs_once_with_the_branch_that_was_taken(home):
    nodes = [
        condition("heavy", "$.input.kilos > 30"),
        transform("freight", "lorry"),
        transform("mail", "van"),
    ]
    edges = ["start > heavy", "heavy > freight ? true", "heavy > mail ? false"]
    edges += ["freight > join", "mail > join", "join > output"]
    home.publish(graph([*nodes, node("join", "merge"), output("output")], edges))

    heavy, light = home.run("flow", {"kilos": 80}), home.run("flow", {"kilos": 2})

    assert (heavy.output, light.output) == ({"freight": "lorry"}, {"mail": "van"})
    assert (statuses(heavy)["mail"], statuses(light)["freight"]) == ("skipped", "skipped")
    assert steps(heavy)["join"].attempts == 1


def test_branches_of_uneven_length_join_once(home, remote):
    nodes = [transform("short", 1), transform("long", 5), transform("longer", ["$.input"]), call("send")]
    edges = ["start > short", "start > long", "long > longer", "send > end"]
    edges += [edge("short > send", data_mapping={"path": "joined"})]
    edges += [edge("longer > send", data_mapping={"body": {"got": "$.output"}})]

    run = home.run(graph([*nodes, output(value="$.input.body")], edges))

    assert run.output == {"got": [5]}
    assert remote.paths == ["joined"]


def test_a_fast_branch_does_not_wait_for_a_slow_one(home, remote):
    gate = remote.hold("slow")
    nodes = [call("slow"), call("after_slow"), call("fast"), call("after_fast"), output(value="done")]
    edges = ["start > slow", "slow > after_slow", "start > fast", "fast > after_fast"]
    run = home.start(graph(nodes, [*edges, "after_slow > end", "after_fast > end"]))

    reached(run, "after_fast", "succeeded")
    assert statuses(run.read())["slow"] == "running"
    gate.set()

    assert run.finished().output == "done"
    assert sorted(remote.paths) == ["after_fast", "after_slow", "fast", "slow"]


def test_an_edge_without_a_condition_is_taken_on_any_outcome_and_true_may_be_unquoted(home):
    nodes = [condition("check", "1 < 2"), output("always"), output("yes"), output("no")]
    edges = ["start > check", "check > always", edge("check > yes", condition=True), "check > no ? false"]

    assert home.run(graph(nodes, edges), 4).output == {"always": 4, "yes": 4}


def test_the_first_case_that_holds_gives_the_outcome_or_else_default(home):
    cases = [{"when": "$.input > 100", "outcome": "huge"}, {"when": "$.input > 10", "outcome": "big"}]
    outcomes = ["huge", "big", "default"]
    nodes = [node("size", "condition", cases=cases), *(output(name, value=name) for name in outcomes)]
    home.publish(graph(nodes, ["start > size", *(f"size > {name} ? {name}" for name in outcomes)]))

    assert [home.run("flow", size).output for size in (500, 50, 5)] == outcomes


def test_a_skip_spreads_downstream_and_a_run_without_an_output_gives_null(home):
    nodes = [condition("check", "1 > 2"), transform("a"), transform("b"), output()]

    run = home.run(graph(nodes, ["start > check", "check > a ? true", "a > b", "b > end"]))

    assert (run.status, run.output) == ("succeeded", None)
    assert [statuses(run)[id] for id in ("a", "b", "end")] == ["skipped"] * 3


def test_a_node_is_skipped_if_a_required_source_was(home):
    nodes = [condition("check", "1 > 2"), transform("a"), transform("b"), output(required_sources=["a"])]

    run = home.run(graph(nodes, ["start > check", "check > a ? true", "start > b", "a > end", "b > end"]))

    assert (run.status, run.output, statuses(run)["end"]) == ("succeeded", None, "skipped")


def test_a_node_is_skipped_if_a_required_source_further_up_failed(home):
    nodes = [broken("fetch"), transform("fallback"), output(required_sources=["fetch"])]

    run = home.run(graph(nodes, ["start > fetch", "fetch > fallback ? error", "fallback > end"]))

    assert (run.status, statuses(run)["fallback"], statuses(run)["end"]) == (
        "succeeded",
        "succeeded",
        "skipped",
    )


@pytest.mark.parametrize(
    ("outcome", "result", "calls"), [("reject", "kept", []), ("approve", "sent", ["iban"])]
)
def test_a_data_edge_does_not_get_round_an_approval(home, remote, outcome, result, calls):
    nodes = [transform("account", "iban"), decision("ask"), call("refund", required_sources=["ask"])]
    nodes += [output("sent", value="sent"), output("kept", value="kept")]
    edges = ["start > account", "account > ask", edge("account > refund", data_mapping={"path": "$.output"})]
    edges += [edge("ask > refund ? approve", data_mapping={}), "ask > kept ? reject", "refund > sent"]
    run = home.start(graph(nodes, edges))

    run.answer("ask", outcome)

    assert run.finished().output == result
    assert remote.paths == calls


def test_a_node_behind_a_skipped_one_still_sees_what_is_upstream_of_that(home, remote):
    gate = remote.hold("slow")
    nodes = [call("slow"), condition("check", "1 > 2"), transform("optional")]
    nodes += [transform("gated", required_sources=["optional"]), output(value="$.nodes.slow.output.path")]
    edges = ["start > slow", "start > check", "check > optional ? true", "optional > gated", "slow > gated"]
    run = home.start(graph(nodes, [*edges, "gated > end", "start > end"]))

    reached(run, "optional", "skipped")
    gate.set()

    assert run.finished().output == "slow"


def test_several_edges_add_their_keys_or_their_value_under_the_sources_id(home):
    nodes = [
        transform("plain", {"a": 1}),
        transform("keys", 2),
        transform("path", {"c": 3}),
        transform("text", 4),
    ]
    edges = [f"start > {each['id']}" for each in nodes] + ["plain > end"]
    edges += [edge("keys > end", data_mapping={"b": "$.output"}), edge("path > end", data_mapping="$.output")]
    edges += [edge("text > end", data_mapping_template="n={{ output }}")]

    run = home.run(graph([*nodes, output()], edges))

    assert run.output == {"plain": {"a": 1}, "b": 2, "path": {"c": 3}, "text": "n=4"}


@pytest.mark.parametrize("key", ["total", ""])
def test_two_taken_edges_that_write_one_key_fail_the_step(home, key):
    edges = ["start > a", "start > b", *(edge(f"{id} > end", data_mapping={key: id}) for id in "ab")]

    run = home.run(graph([transform("a"), transform("b"), output()], edges))

    assert failure(run) == ("failed", "key_conflict", "end")


def test_edges_of_which_only_one_is_taken_may_write_one_key(home):
    edges = [
        edge(f"check > end ? {outcome}", data_mapping={"said": outcome}) for outcome in ("true", "false")
    ]

    run = home.run(graph([condition("check", "1 > 2"), output()], ["start > check", *edges]))

    assert run.output == {"said": "false"}


def test_an_edges_mapping_that_fails_fails_its_target(home):
    edges = ["start > a", edge("a > b", data_mapping="$.output.absent"), "b > end"]

    run = home.run(graph([transform("a"), transform("b"), output()], edges))

    assert failure(run) == ("failed", "missing_value", "b")
    assert statuses(run)["a"] == "succeeded"


def test_an_output_can_include_the_nodes_that_succeeded(home):
    nodes = [
        condition("check", "1 < 2"),
        transform("a", None),
        transform("b"),
        output(include=["a", "b", "start"]),
    ]
    edges = ["start > check", "check > a ? true", "check > b ? false", "a > end", "b > end"]

    assert home.run(graph(nodes, edges), 3).output == {"a": None, "start": 3}


def test_an_output_can_fail_the_run(home):
    run = home.run(chain(output(fail={"code": "no_stock", "message": "No {{ input }} left."})), "tea")

    assert failure(run) == ("failed", "no_stock", "end")
    assert (run.error.message, run.output) == ("No tea left.", None)


def test_steps_are_listed_in_the_order_in_which_they_began(home, remote):
    gate = remote.hold("slow")
    nodes = [call("slow"), transform("late"), transform("a"), transform("b"), output()]
    run = home.start(
        graph(nodes, ["start > slow", "slow > late", "start > a", "a > b", "late > end", "b > end"])
    )
    reached(run, "b", "succeeded")
    gate.set()

    assert [step.node for step in run.finished().steps][-3:] == ["b", "late", "end"]


def test_an_input_that_breaks_the_schema_starts_no_run(home):
    home.publish(chain(input_schema={"type": "object", "required": ["order"]}))

    with refused("invalid_input") as refusal:
        home.start("flow", {})

    assert "order" in refusal.value.message


def test_publishing_reports_every_problem_at_once(home):
    nodes = [transform("total"), transform("bill", "{{ nodes.totl.output }}"), transform("orphan"), output()]

    with pytest.raises(InvalidWorkflowError) as refusal:
        home.publish(graph(nodes, ["start > total", "total > bill", "bill > end", "bill > void"]))

    said = " ".join(problem.message for problem in refusal.value.problems)
    assert all(word in said for word in ("totl", "orphan", "void"))


def test_many_runs_at_once_keep_their_own_values(home, remote):
    gate = remote.hold("meet")
    home.publish(chain(transform("keep", set={"mine": "$.input"}), call("meet"), output(value="$.vars.mine")))
    runs = [home.start("flow", number) for number in range(10)]

    until(lambda: len(remote.calls("meet")) == 10)
    gate.set()

    assert [run.finished().output for run in runs] == list(range(10))
