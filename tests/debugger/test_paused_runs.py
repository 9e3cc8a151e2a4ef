import pytest

from tests.debugger.driving import Rest, at, child, debug, mapped, publish, two_steps
from tests.support.building import call, chain, decision, graph, node, output, transform
from tests.support.home import statuses


def beside(waiting):
    """The step `other` runs while the node waits."""
    edges = ["start > waits", "start > other", "waits > end", "other > end"]
    return graph([waiting | {"id": "waits"}, transform("other"), output()], edges)


def test_a_paused_run_and_its_paused_child_hold_no_lease(home):
    home.publish(two_steps(), "child")
    paused = debug(home, chain(child("outer")), at(step="two"))
    assert paused.where() == "before_step outer/two"

    tree = [paused.run, *paused.run.children()]

    assert [run.parked().status for run in tree] == ["paused", "paused"]
    assert [run.record().due_at for run in tree] == [run.record().expires_at for run in tree]
    assert paused.go() == "succeeded"


@pytest.mark.kills
def test_a_paused_run_survives_a_kill_with_its_edits_and_breakpoints(own_server, remote):
    sending = mapped("all", [{"path": "a"}, {"path": "b"}], call(""))
    inner = chain(sending, output(value="$.vars.n"), variables={"n": "old"})
    breakpoints = [at("iteration_item", condition="$.index == 1"), at("sub_workflow_exit")]
    run = Rest(own_server, chain(child("outer", publish(own_server, inner))), {"breakpoints": breakpoints})
    run("POST debug/variables", variables={"n": "new"})

    own_server.kill_and_restart()

    assert run.where() == "iteration_item outer/all[1]"
    run("POST debug/continue")
    assert run.where() == "sub_workflow_exit outer"
    run("POST debug/continue")
    assert (run.read()["output"], remote.paths) == ("new", ["a", "b"])


def test_cancelling_a_paused_run_ends_it_and_its_child(home):
    home.publish(two_steps(), "child")
    paused = debug(home, chain(child("outer")), at(step="two"))
    paused.where()

    paused.run.cancel()

    assert [run.parked().status for run in (paused.run, *paused.run.children())] == ["cancelled"] * 2
    assert not paused.state().paused


def test_a_paused_run_expires(home):
    paused = debug(home, two_steps(expires_after_seconds=3600), at(step="two"))
    assert paused.run.parked().status == "paused"

    home.pass_time(3601)

    assert paused.run.finished().status == "expired"
    assert not paused.state().paused


def test_a_timer_that_runs_out_during_a_pause_waits_for_continue(home):
    paused = debug(home, beside(node("", "wait", seconds=3600)), at("after_step", "other"))
    assert paused.where() == "after_step other"

    home.pass_time(3601)
    # An edit has a worker take the run up, so that it does get the chance to act on the timer.
    paused.edit({"n": 1})

    assert statuses(paused.run.parked())["waits"] == "waiting"
    assert paused.go() == "succeeded"


def test_an_answer_that_comes_during_a_pause_is_kept_for_continue(home):
    paused = debug(home, beside(decision("")), at("after_step", "other"))
    assert paused.where() == "after_step other"

    paused.run.answer("waits", "reject")

    run = paused.run.parked()
    assert (run.status, statuses(run)["waits"]) == ("paused", "waiting")
    assert paused.go() == "succeeded"
    assert paused.run.read().output["waits"]["outcome"] == "reject"
