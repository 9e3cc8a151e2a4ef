"""Pausing a run that was not started for debugging."""

from tests.debugger.driving import Debugged, at, child, mapped
from tests.support.building import call, chain, decision, graph, output
from tests.support.home import statuses
from tests.support.waiting import until


def test_a_running_run_pauses_when_its_step_has_ended(home, remote):
    gate = remote.hold("slow")
    watched = Debugged(home.start(chain(call("slow"), call("later"))))
    until(lambda: remote.paths)

    watched.pause()
    assert (watched.state().paused, watched.state().pause_wanted) == (False, True)
    gate.set()

    assert watched.where() == "after_step slow"
    assert remote.paths == ["slow"]
    assert watched.go() == "succeeded"


def test_a_waiting_run_pauses_when_its_wait_is_over(home, remote):
    watched = Debugged(home.start(chain(decision("ask"), call("later"))))
    watched.run.parked()

    watched.pause()
    assert watched.where() == "waiting"
    watched.run.answer("ask", "approve")

    assert (watched.where(), remote.paths) == ("after_step ask", [])
    assert watched.go() == "succeeded"


def test_continue_withdraws_a_pause_that_has_not_taken_effect(home):
    watched = Debugged(home.start(chain(decision("ask"))))
    watched.where()
    watched.pause()

    watched.go()
    watched.run.answer("ask", "approve")

    assert watched.where() == "succeeded"


def test_branches_under_way_finish_in_a_paused_run_and_nothing_new_begins(home, remote):
    left, right, later = map(remote.hold, ("left", "right", "left2"))
    nodes = [*map(call, ("left", "right", "left2", "right2")), output()]
    edges = ["start > left", "start > right", "left > left2", "right > right2", "left2 > end", "right2 > end"]
    watched = Debugged(home.start(graph(nodes, edges)))
    until(lambda: len(remote.paths) == 2)

    watched.pause()
    left.set()
    assert watched.where() == "after_step left"
    right.set()
    assert statuses(watched.run.parked()) == dict.fromkeys(("start", "left", "right"), "succeeded")

    watched.release()
    until(lambda: {"left2", "right2"} <= set(remote.paths))
    later.set()
    assert watched.where() == "succeeded"


def test_a_paused_map_goes_on_without_waiting_for_a_slow_item(home, remote):
    slow, quick = remote.hold("slow"), remote.hold("quick")
    items = [{"path": path} for path in ("slow", "quick", "last")]
    watched = Debugged(home.start(chain(mapped("all", items, call(""), concurrency=2))))
    until(lambda: len(remote.paths) == 2)
    watched.pause()
    quick.set()
    assert watched.where() == "iteration_item all[2]"

    watched.release()

    until(lambda: "last" in remote.paths, 10)
    slow.set()
    assert watched.where() == "succeeded"


def test_a_pause_reaches_a_child_and_shows_on_the_root(home):
    home.publish(chain(decision("ask")), "child")
    root = Debugged(home.start(chain(child("outer"))))
    assert root.where() == "waiting"

    root.pause()
    root.run.answer("ask", "approve")

    inner = Debugged(root.run.children()[0])
    assert root.where() == inner.where() == "after_step outer/ask"
    inner.release()
    assert root.where() == "succeeded"


def test_parallel_children_each_stop_once_at_a_breakpoint(home):
    home.publish(chain(call("send")), "child")
    watched = Debugged(home.start(chain(decision("ask"), mapped("all", [1, 2, 3, 4], child("")))))
    watched.where()

    watched.break_at(at(step="send"), at("sub_workflow_exit"))
    watched.run.answer("ask", "approve")

    exits = [f"sub_workflow_exit all[{index}]" for index in range(4)]
    assert sorted(watched.stops()) == ["before_step all/send"] * 4 + exits
    assert (watched.where(), home.remote.paths) == ("succeeded", ["send"] * 4)
