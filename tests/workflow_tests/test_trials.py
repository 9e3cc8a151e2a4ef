"""Trying one node alone, and pins."""

import pytest

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.intake import Start, start_run
from agent_runtime.services.trials import NodeTrial, as_trial, pin_from_run, pin_value, try_node
from tests.support.building import call, chain, decision, each, edge, graph, node, output, prompt, transform
from tests.support.home import Run, statuses, steps


def letter_flow(text="{{ input }} {{ nodes.draft.output }} {{ vars.tone }} {{ run.input.to }}"):
    return chain(
        prompt("draft", "hello", set={"tone": "warm {{ output }}"}),
        transform("count", 3),
        prompt("letter", text),
        call("send", set={"tone": "cold"}),
        input_schema={"type": "object", "required": ["to"]},
    )


def tried(home, version, node, *input, **more):
    return Run(home, try_node(home.app, home.key, NodeTrial(version, node, list(input), **more)))


def trial(home, version, input):
    return Run(home, start_run(home.app, home.key, as_trial(home.app, Start(version, input, "api"))))


@pytest.mark.usefixtures("with_dagster")
def test_only_the_tried_node_works_and_its_output_is_the_runs(home, remote):
    run = tried(home, home.publish(letter_flow()), "send", {"path": "alone"})

    assert run.finished().output == {"path": "alone", "body": {}}
    assert (remote.paths, run.parked().started_via) == (["alone"], "trial")
    assert home.dagster.instance.get_run_by_id(run.id).is_success


def test_an_edited_node_sees_a_past_runs_outputs_and_the_variables_as_they_were(home, remote):
    past = home.run(letter_flow("old"), {"to": "Ada"})

    run = tried(home, home.publish(letter_flow()), "letter", from_run=past.id).finished()

    assert run.output == "3 hello warm hello Ada"
    assert (len(remote.turns), len(remote.calls("send"))) == (3, 1)
    assert (steps(run)["draft"].reused, statuses(run)["send"]) == (True, "skipped")


def test_a_tried_node_sees_pins_upstream_but_not_its_own(home):
    version = home.publish(letter_flow("{{ input }} {{ vars.tone }}"))
    for pinned, value in (("draft", "pinned"), ("count", 9), ("letter", "unused")):
        pin_value(home.app, home.key, version, pinned, value)

    run = tried(home, version, "letter").finished()

    assert run.output == "9 warm pinned"
    assert [step.node for step in run.steps if step.stood_in] == ["draft", "count"]


def test_a_tried_decision_waits_across_a_restart_of_the_worker(home, remote):
    run = tried(home, home.publish(chain(prompt("draft"), decision("review"), call("send"))), "review", None)
    run.decision("review")
    home.stop_worker()
    home.start_worker()
    run.answer("review", "approve")

    assert (run.finished().output["input"], remote.requests) == (None, [])


def test_a_tried_map_works_on_its_items_after_a_reused_map(home):
    double = each(transform("_", "{{ item }}{{ item }}"))
    flow = chain(*(node(id, "map", items="$.input", each=double) for id in ("one", "two")))
    past = home.run(flow, ["a", "b"])

    run = tried(home, home.publish(flow), "two", from_run=past.id)

    assert run.finished().output == ["aaaa", "bbbb"]
    assert run.parked().status == "succeeded"


def test_a_tried_node_that_fails_fails_the_run_and_its_handler_can_be_tried_too(home, remote):
    remote.fail("pay", 402, 402)
    flow = graph(
        [call("pay"), transform("sorry", "$.input.error.status"), output()],
        ["start > pay", edge("pay > sorry ? error"), "sorry > end"],
    )
    past, version = home.run(flow), home.publish(flow)

    assert tried(home, version, "pay", from_run=past.id).finished().error.code == "http_error"
    assert tried(home, version, "sorry", from_run=past.id).finished().output == 402


def test_a_try_that_cannot_begin_says_why(home):
    version, other = home.publish(letter_flow()), home.start(home.publish(chain(), "other").workflow.name)

    with pytest.raises(DagwrightError, match='Did you mean "letter"'):
        tried(home, version, "leter", 1)
    with pytest.raises(DagwrightError, match='pin what comes before it: "count"'):
        tried(home, version, "letter")
    with pytest.raises(DagwrightError, match='not one of "flow"'):
        tried(home, version, "letter", from_run=other.id)


def test_only_a_trial_run_uses_a_pin(home, remote):
    flow = chain(node("drafts", "map", items=[1], each=each(prompt("_", "real"))))
    version = home.publish(flow)
    pin_value(home.app, home.key, version, "drafts", ["pinned"])

    run = trial(home, version, {})

    assert (run.finished().output, steps(run.parked())["drafts"].stood_in) == (["pinned"], True)
    assert remote.turns == []
    assert home.run(flow).output == ["real"]
    assert run.restart("end").finished().output == ["real"]


def test_a_pin_from_a_run_keeps_its_outcome_and_stops_the_trial_once_that_is_gone(home):
    def flow(*outcomes):
        return graph(
            [decision("review", outcomes), output()], ["start > review", f"review > end ? {outcomes[0]}"]
        )

    past = home.start(flow("approve"))
    past.answer("review", "approve", comment="Fine")
    pin_from_run(home.app, home.key, home.publish(flow("approve")), "review", past.finished().id)

    assert trial(home, home.publish(flow("approve", "reject")), {}).finished().output["comment"] == "Fine"
    with pytest.raises(DagwrightError, match='"review" is pinned with an outcome that does not fit'):
        trial(home, home.publish(flow("yes")), {})
