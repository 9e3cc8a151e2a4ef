from tests.runtime.helpers import HOUR, calling_each, child, failure, refused
from tests.support.building import call, chain, decision, graph, node, output
from tests.support.home import statuses
from tests.support.waiting import until


def test_cancelling_stops_children_items_timers_and_decisions(home, remote):
    gate = remote.hold("a")
    home.publish(chain(decision("deep")), "inner")
    home.publish(chain(child("inner")), "middle")
    nodes = [child("middle"), calling_each("all", "ab", concurrency=1), node("pause", "wait", seconds=HOUR)]
    nodes += [decision("ask")]
    edges = [link for each in nodes for link in (f"start > {each['id']}", f"{each['id']} > end")]
    run = home.start(graph([*nodes, output()], edges))
    until(lambda: remote.calls("a") and run.decision("deep"))

    run.cancel()

    cancelled, (middle,) = run.read(), run.children()
    assert {cancelled.status, middle.read().status, middle.children()[0].read().status} == {"cancelled"}
    assert statuses(cancelled) == {"start": "succeeded"} | dict.fromkeys(
        ["middle", "all", "all[0]", "pause", "ask"], "cancelled"
    )
    assert run.decisions() == []
    gate.set()
    home.pass_time(HOUR)
    assert (run.parked(), remote.paths) == (cancelled, ["a"])


def test_a_worker_lets_go_of_a_cancelled_run_whose_call_never_returns(home, remote):
    remote.hold("slow")
    run = home.start(chain(call("slow")))
    until(lambda: remote.calls("slow"))

    run.cancel()

    assert statuses(run.parked())["slow"] == "cancelled"


def test_a_run_that_is_cancelled_in_the_queue_never_begins(home, remote):
    home.stop_worker()
    run = home.start(chain(call("send")))
    assert run.read().status == "queued"

    run.cancel()
    home.start_worker()

    assert (run.parked().status, run.read().steps, remote.paths) == ("cancelled", [], [])


def test_cancelling_twice_is_no_error_but_a_finished_run_stays_finished(home):
    waiting, done = home.start(chain(decision("ask"))), home.start(chain())
    done.finished()

    waiting.cancel()
    waiting.cancel()
    with refused("run_ended"):
        done.cancel()

    assert (waiting.read().status, done.read().status) == ("cancelled", "succeeded")


def test_cancelling_a_child_fails_its_parents_step(home):
    home.publish(chain(decision("ask")), "helper")
    run = home.start(chain(child("helper", max_attempts=2, retry_delay_seconds=0)))
    run.settled()

    run.children()[0].cancel()

    assert failure(run.finished()) == ("failed", "child_cancelled", "helper")
