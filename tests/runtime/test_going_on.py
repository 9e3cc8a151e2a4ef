"""A retry, or a restart that names no step, repeats nothing that was finished inside the failed step."""

import pytest

from agent_runtime.engine.stand_ins import StandIn
from tests.support.building import call, chain, decision, each, graph, node, output, transform
from tests.support.home import statuses


def state(tool, to=None):
    return {"do": {"type": "tool", "tool": tool}} | ({"transitions": [{"to": to}]} if to else {"final": True})


PAY_THEN_CHECK = {
    "pay": {"kind": "http", "method": "POST", "url": "{{ vars.remote }}/pay"},
    "check": {"kind": "http", "url": "{{ vars.remote }}/check"},
}
MACHINE = node("work", "state_machine", initial="a", states={"a": state("pay", "b"), "b": state("check")})
CHILD = node("work", "workflow", workflow="payment")


@pytest.fixture
def payment(home, remote):
    home.publish(chain(call("pay"), call("check", "get")), "payment")
    remote.fail("check", 500)


@pytest.mark.parametrize("work", [MACHINE, CHILD], ids=["machine", "child"])
def test_going_on_repeats_no_finished_call_inside_the_failed_step(home, remote, payment, work):
    run = home.start(chain(work, tools=PAY_THEN_CHECK))
    assert run.finished().status == "failed"

    assert run.restart().finished().status == "succeeded"
    assert remote.paths == ["pay", "check", "check"]


@pytest.mark.parametrize("work", [MACHINE, CHILD], ids=["machine", "child"])
def test_a_step_that_is_named_begins_anew(home, remote, payment, work):
    run = home.start(chain(work, tools=PAY_THEN_CHECK))
    run.finished()

    assert run.restart("work").finished().status == "succeeded"
    assert remote.paths == ["pay", "check", "pay", "check"]


def test_a_retry_goes_on_from_where_its_child_failed(home, remote, payment):
    run = home.run(chain(CHILD | {"max_attempts": 2, "retry_delay_seconds": 0}))

    assert (run.status, len(run.children)) == ("succeeded", 2)
    assert remote.paths == ["pay", "check", "check"]


def test_correcting_how_a_map_takes_errors_keeps_its_finished_items(home, remote):
    items = node("all", "map", items=[{"path": "a"}, {"path": "b"}], concurrency=1, each=each(call("x")))
    remote.fail("b", 404, 404)
    run = home.start(chain(items))
    run.finished()
    home.publish(chain(items | {"on_item_error": "continue"}))

    assert run.restart(version="latest").finished().status == "succeeded"
    assert remote.paths == ["a", "b", "b"]


def test_a_failure_is_tried_again_although_the_new_version_would_handle_it(home, remote):
    remote.fail("pay", 404)
    run = home.start(chain(call("pay")))
    run.finished()
    nodes = [call("pay"), output(), output("rescue")]
    home.publish(graph(nodes, ["start > pay", "pay > end", "pay > rescue ? error"]))

    assert statuses(run.restart(version="latest").finished())["pay"] == "succeeded"


def test_a_restarted_step_does_not_see_what_another_branch_set_after_it(home):
    nodes = [
        transform("read", "$.vars.v"),
        transform("first"),
        transform("write", set={"v": "new"}),
        output(),
    ]
    edges = ["start > read", "start > first", "first > write", "read > end", "write > end"]
    run = home.start(graph(nodes, edges, variables={"v": "old"}))

    assert run.finished().output["read"] == "old"
    assert run.restart("read").finished().output["read"] == "old"


def test_a_restarted_race_has_the_same_winner(home):
    nodes = [
        transform("a", 1),
        transform("b", 2),
        node("race", "merge", mode="any", cancel_rest=False),
        output(),
    ]
    run = home.start(graph(nodes, ["start > a", "start > b", "a > race", "b > race", "race > end"]))

    assert run.finished().output == {"a": 1}
    assert run.restart("race").finished().output == {"a": 1}


def test_going_on_after_a_deadline_asks_again(home):
    run = home.start(chain(decision("review", deadline_seconds=60)))
    run.decision("review")
    home.pass_time(61)
    assert run.finished().error.code == "deadline_passed"

    again = run.restart()
    again.answer("review", "approve")

    assert again.finished().status == "succeeded"


@pytest.mark.parametrize(
    "work",
    [
        MACHINE,
        node("work", "map", items=[{"path": "pay"}, {"path": "check"}], concurrency=1, each=each(call("x"))),
    ],
    ids=["machine", "map"],
)
def test_a_restart_that_never_began_hands_on_what_it_had_taken_over(home, remote, payment, work):
    run = home.start(chain(work, tools=PAY_THEN_CHECK))
    run.finished()
    home.stop_worker()
    second = run.restart()
    second.cancel()
    third = second.restart()
    home.start_worker()

    assert third.finished().status == "succeeded"
    assert remote.paths == ["pay", "check", "check"]


def test_raising_a_limit_keeps_the_steps_finished_calls(home, remote, payment):
    run = home.start(chain(MACHINE, tools=PAY_THEN_CHECK))
    run.finished()
    home.publish(chain(MACHINE | {"max_transitions": 100, "timeout_seconds": 60}, tools=PAY_THEN_CHECK))

    assert run.restart(version="latest").finished().status == "succeeded"
    assert remote.paths == ["pay", "check", "check"]


def test_a_corrected_item_keeps_nothing_of_the_old_one(home, remote, payment):
    states = {
        "a": {"do": each(transform("x", "ready")), "transitions": [{"to": "b"}]},
        "b": {"do": each(transform("x", {"path": "$.item"})), "transitions": [{"to": "c"}]},
        "c": state("post"),
    }
    items = node(
        "all", "map", items=["check"], each=each(node("x", "state_machine", initial="a", states=states))
    )
    run = home.start(chain(items))
    run.finished()
    home.publish(chain(items | {"items": ["corrected"]}))

    assert run.restart(version="latest").finished().status == "succeeded"
    assert remote.paths == ["check", "corrected"]


def test_going_on_really_does_what_a_child_had_a_stand_in_for(home, remote, payment):
    run = home.start(chain(CHILD), stand_ins={"work/pay": StandIn(output={})})
    run.finished()

    assert run.restart().finished().status == "succeeded"
    assert remote.paths == ["check", "pay", "check"]
