"""A huge map starves no other work. These tests look at the order of things, not at how long they take."""

import pytest

from agent_runtime.engine import execution
from tests.support.building import call, chain, each, graph, node, output, transform
from tests.support.home import steps
from tests.support.waiting import until


def all_at_once(nested):
    return node("all", "map", items="$.input", each=each(nested), concurrency=10_000)


@pytest.mark.databases("sqlite")
def test_other_steps_go_on_between_the_items_of_a_map_that_only_computes(home):
    nodes = [all_at_once(transform("same")), transform("one", 1), transform("two"), output()]
    edges = ["start > all", "start > one", "one > two", "two > end", "all > end"]

    done = steps(home.run(graph(nodes, edges), list(range(300))))

    assert done["two"].ended_at < done["all[299]"].started_at


@pytest.fixture
def one_request_at_once(monkeypatch):
    monkeypatch.setattr(execution, "MOST_REQUESTS", 1)


@pytest.mark.databases("sqlite")
def test_another_runs_call_does_not_wait_for_all_the_calls_of_a_map(one_request_at_once, home, remote):
    gate = remote.hold("item")
    huge = home.start(chain(all_at_once(call("item", "get"))), [{"path": "item"}] * 30)
    until(lambda: len(steps(huge.read())) == 32 and remote.paths)
    short = home.start("flow", [{"path": "short"}])
    until(lambda: "all[0]" in steps(short.read()))

    gate.set()

    assert huge.finished().status == short.finished().status == "succeeded"
    assert remote.paths.index("short") < 10


@pytest.mark.databases("sqlite")
def test_hung_calls_that_fill_the_slots_do_not_block_another_workflow(one_request_at_once, home, remote):
    remote.hold("item")
    home.start(chain(all_at_once(call("item", "get"))), [{"path": "item"}] * 3)
    until(lambda: remote.paths)
    home.publish(chain(call("first"), call("second")), "other")

    assert home.run("other").status == "succeeded"
    assert remote.paths == ["item", "first", "second"]


@pytest.mark.settings(max_active_runs=10)
def test_the_hung_runs_of_one_workflow_leave_a_place_for_another(home, remote):
    remote.hold("hang")
    home.publish(chain(call("hang")), "hanging")
    home.publish(chain(call("quick")), "other")
    for _ in range(12):
        home.start("hanging")
    until(lambda: len(remote.paths) == 9)

    assert home.run("other").status == "succeeded"
    assert len(remote.calls("hang")) == 9


@pytest.mark.settings(max_active_runs=2)
def test_another_run_does_not_wait_for_all_the_child_runs_of_a_map(home, remote):
    home.publish(chain(call("item")), "child")
    gate = remote.hold("item")
    huge = home.start(chain(all_at_once(node("child", "workflow", workflow="child"))), [{}] * 10)
    until(lambda: len(remote.paths) == 2)
    short = home.start(chain(call("short")))

    gate.set()

    assert huge.finished().status == short.finished().status == "succeeded"
    assert remote.paths.index("short") < 6
