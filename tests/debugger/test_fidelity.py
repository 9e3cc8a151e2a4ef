"""Debugging changes when things happen, and nothing else."""

import pytest

from tests.agents.cast import agents, play
from tests.debugger.driving import at, child, debug, machine, mapped
from tests.durability.dagster_record import dagster_disagreements, dagster_logs
from tests.support.building import call, chain, graph, node, output, prompt, transform
from tests.support.home import statuses, steps

BROKEN = transform("broken", "$.input.absent")

WORKFLOWS = {
    "branches": graph(
        [
            node("if", "condition", when=True),
            transform("yes", 1, set={"n": 2}),
            transform("no"),
            prompt("ask"),
            output(value=["$.input", "$.vars.n"]),
        ],
        [
            "start > if",
            "start > ask",
            "if > yes ? true",
            "if > no ? false",
            "yes > end",
            "no > end",
            "ask > end",
        ],
    ),
    "handled error": graph([BROKEN, output()], ["start > broken", "broken > end ? error"]),
    "failure": chain(BROKEN),
    "race": graph(
        [
            node("slow", "wait", seconds=3600),
            transform("quick", 1),
            node("first", "merge", mode="any"),
            output(),
        ],
        ["start > slow", "start > quick", "slow > first", "quick > first", "first > end"],
    ),
    "map": chain(
        mapped("all", [{"n": 1}, {}, {"n": 3}], transform("", "$.item.n"), on_item_error="continue")
    ),
    "children": chain(mapped("all", [1, 2], machine("", call=child(""), say=prompt("", "{{ input }}")))),
}


@pytest.mark.parametrize("name", WORKFLOWS)
def test_a_run_that_is_stepped_through_ends_as_an_undebugged_one_does(home, name):
    home.publish(chain(transform("wrap", ["$.input"])), "child")
    plain = home.run(WORKFLOWS[name])

    paused = debug(home, WORKFLOWS[name], pause_on_entry=True)
    paused.stops(one_step=True)

    stepped = paused.run.read()
    fields = {"status", "output", "error", "usage"}
    assert stepped.model_dump(include=fields) == plain.model_dump(include=fields)
    assert statuses(stepped) == statuses(plain)


def test_a_debugged_run_does_one_thing_at_a_time(home):
    home.publish(chain(call("inner")), "child")
    items = [{"path": path} for path in "abc"]
    nodes = [child("outer"), mapped("all", items, call("")), call("left"), call("right"), output()]
    ids = ("outer", "all", "left", "right")
    edges = [link for id in ids for link in (f"start > {id}", f"{id} > end")]

    run = debug(home, graph(nodes, edges)).run
    done = steps(run.finished()) | {"inner": steps(run.children()[0].read())["inner"]}

    in_order = [done[label] for label in ("inner", "all[0]", "all[1]", "all[2]", "left", "right")]
    instants = [instant for step in in_order for instant in (step.started_at, step.ended_at)]
    assert instants == sorted(instants)


def test_a_debugged_orchestrator_runs_its_children_one_after_another(home, remote):
    home.publish(chain(call("send")), "child")
    play(remote, lead=[[("start_child", {"n": 1}), ("start_child", {"n": 2})], "done"])
    leading = node("lead", "orchestrator", agent="lead", workflows=["child"])

    paused = debug(
        home, chain(leading, agents=agents("lead")), at("sub_workflow_entry"), at("sub_workflow_exit")
    )

    assert paused.stops() == ["sub_workflow_entry lead", "sub_workflow_exit lead"] * 2


@pytest.mark.parametrize("retried", ["send", "all"])
@pytest.mark.usefixtures("with_dagster")
def test_dagster_has_a_retried_step_as_one_that_succeeded(home, remote, retried):
    remote.fail(retried, 404)
    paused = debug(home, chain(call("send"), mapped("all", [{"path": "all"}], call(""))), break_on_error=True)
    assert paused.run.parked().status == "paused"

    assert paused.go(retry=True) == "succeeded"

    paused.run.parked()
    assert list(dagster_disagreements(home.app.folder)) == []


@pytest.mark.parametrize(("point", "step"), [("after_step", "start"), ("step_error", "broken")])
@pytest.mark.usefixtures("with_dagster")
def test_dagster_has_the_end_of_the_step_at_which_a_paused_run_was_cancelled(home, point, step):
    paused = debug(home, chain(BROKEN), at(point, step))
    paused.run.parked()

    paused.run.cancel()

    paused.run.parked()
    assert list(dagster_disagreements(home.app.folder)) == []
    assert len(dagster_logs(home.app.folder)[paused.run.id][step]) == 2
