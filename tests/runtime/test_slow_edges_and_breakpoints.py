import threading
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_nodes.expressions import offload
from agent_runtime.engine import execution
from tests.debugger.driving import Debugged, at, debug, machine, mapped
from tests.runtime.dagster_log import assert_dagster_agrees
from tests.support.building import call, chain, edge, graph, node, output, transform
from tests.support.home import statuses, steps
from tests.support.waiting import until

LOOP = "{% for n in (1..3) %}{{ n }}{% endfor %}"
COUNTING = graph([output()], [edge("start > end", data_mapping=LOOP)])
FINDS_BB = "$.run.input[?match(@, 'b+')] == ['bb']"


@pytest.fixture
def slow(home, monkeypatch):
    """Each loop or pattern of an edge or a breakpoint counts as slow, and takes until `finish` is set."""

    class Held(ThreadPoolExecutor):
        begun, finish = threading.Event(), threading.Event()

        def submit(self, work, *arguments):
            if not {"input_for", "holds"} & {frame.name for frame in traceback.extract_stack()}:
                return super().submit(work, *arguments)
            self.begun.set()
            return super().submit(lambda: self.finish.wait() and work(*arguments))

    monkeypatch.setattr(offload, "ON_THE_LOOP_SECONDS", 1e-9)
    monkeypatch.setattr(execution, "ThreadPoolExecutor", Held)
    home.stop_worker()
    home.start_worker()
    yield Held
    Held.finish.set()


def reads(run, step, status):
    until(lambda: statuses(run.read()).get(step) == status)


@pytest.mark.usefixtures("with_dagster")
def test_other_steps_and_runs_go_on_during_a_slow_edge(home, slow):
    edges = [edge("start > end", data_mapping=LOOP), "start > quick", "quick > also"]
    run = home.start(graph([output(), transform("quick"), output("also")], edges))

    reads(run, "also", "succeeded")
    assert statuses(run.read())["end"] == "running"
    assert home.run(chain(), "other").output == "other"
    slow.finish.set()
    assert run.finished().output == {"end": "123", "also": {}}
    assert_dagster_agrees(run)


def test_a_step_that_was_cut_off_on_its_edge_gets_its_input_afterwards(home, slow):
    run = home.start(COUNTING)
    reads(run, "end", "running")
    home.stop_worker()
    slow.finish.set()
    home.start_worker()

    end = steps(run.finished())["end"]
    assert (end.input, end.output, end.attempts) == ("123", "123", 1)


def test_a_slow_edge_that_fails_is_not_tried_again(home, slow):
    slow.finish.set()
    edges = [edge("start > end", data_mapping=LOOP + "{{ output.absent }}")]

    run = home.run(graph([output(max_attempts=3)], edges))

    assert (run.error.code, steps(run)["end"].attempts) == ("missing_value", 1)


@pytest.mark.usefixtures("with_dagster")
def test_a_run_that_is_cancelled_during_a_slow_edge_calls_nothing(home, remote, slow):
    edges = [edge("start > pay", data_mapping={"path": "pay", "body": LOOP}), "pay > end"]
    run = home.start(graph([call("pay"), output()], edges))
    reads(run, "pay", "running")

    run.cancel()
    slow.finish.set()

    assert (statuses(run.parked())["pay"], remote.paths) == ("cancelled", [])
    assert_dagster_agrees(run)


def test_a_merge_cancels_the_rest_before_its_slow_edge(home, remote, slow):
    nodes = [call("loser"), node("first", "merge", mode="any"), output()]
    edges = ["start > loser", edge("start > first", data_mapping={"n": LOOP}), "loser > first", "first > end"]
    run = home.start(graph(nodes, edges))

    reads(run, "loser", "cancelled")
    slow.finish.set()

    assert (run.finished().output, remote.paths) == ({"n": "123"}, [])


def test_other_runs_go_on_during_a_slow_breakpoint(home, slow):
    paused = debug(home, chain(), at(step="end", condition=FINDS_BB), input=["bb"])
    until(slow.begun.is_set)

    assert home.run(chain(), "other").output == "other"
    slow.finish.set()
    assert paused.stops() == ["before_step end"]
    assert [snapshot.at.point for snapshot in paused.snapshots()] == ["before_step", "after_step"] * 2


def test_a_step_sees_an_edit_that_was_made_while_the_debugger_worked_its_input_out(home, remote, slow):
    first, inner = remote.hold("first"), remote.hold("loop")
    nodes = [call("first"), machine("loop", one=call(""), two=transform("")), transform("use", "$.vars.n")]
    edges = ["start > first", edge("first > use", data_mapping=LOOP), "use > end", "loop > end"]
    edges += [edge("start > loop", data_mapping={"path": "loop"})]
    run = home.start(graph([*nodes, output(include=["use"])], edges, variables={"n": 0}))
    until(lambda: len(remote.paths) == 2)
    watched = Debugged(run)
    watched.break_at(at("state_machine_state", "loop", once=True))
    first.set()
    until(slow.begun.is_set)
    inner.set()

    watched.edit({"n": 7})
    watched.release()
    slow.finish.set()

    assert run.finished().output == {"use": 7}


def test_no_item_starts_after_a_failure_that_came_during_its_breakpoint(home, remote, slow):
    first, bad = remote.hold("first"), remote.hold("bad")
    remote.fail("bad", 400)
    nodes = [call("first"), call("bad"), mapped("all", [{"path": "pay"}], call("")), output()]
    run = home.start(
        graph(nodes, ["start > first", "start > bad", "first > all", "all > end", "bad > end"]), []
    )
    until(lambda: len(remote.paths) == 2)
    watched = Debugged(run)
    watched.break_at(at("iteration_item", condition="$.item.path matches '^x'"))
    first.set()
    until(slow.begun.is_set)
    bad.set()
    until(lambda: any(snapshot.at.point == "step_error" for snapshot in watched.snapshots()))
    slow.finish.set()

    assert (run.finished().error.node, remote.calls("pay")) == ("bad", [])
