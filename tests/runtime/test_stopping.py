"""A stop whose grace period runs out cuts calls off as a crash does."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.runtime.helpers import calling_each, cut_off, failure, idempotency_keys, reached
from tests.support.building import TOOLS, call, chain, decision, graph, output, prompt
from tests.support.home import statuses, steps
from tests.support.remote import MODEL
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("tool", "fields"),
    [(TOOLS["post"], {}), (TOOLS["get"] | {"idempotent": False}, {}), (TOOLS["get"], {"idempotent": False})],
    ids=["a POST", "the tool says so", "the node says so"],
)
def test_a_call_that_is_not_idempotent_is_not_repeated_whatever_its_attempts(home, remote, tool, fields):
    remote.hold("pay")
    pay = call("pay", max_attempts=3, retry_delay_seconds=0, **fields)
    run = home.start(chain(pay, tools={"post": tool}))

    cut_off(home, "pay")

    assert (failure(run.finished()), remote.paths) == (("failed", "interrupted", "pay"), ["pay"])


@pytest.mark.parametrize(
    ("tool", "fields"),
    [(TOOLS["get"], {}), (TOOLS["post"] | {"idempotent": True}, {}), (TOOLS["post"], {"idempotent": True})],
    ids=["a GET", "the tool says so", "the node says so"],
)
def test_an_idempotent_call_is_repeated_with_the_same_key_and_finished_ones_are_not(
    home, remote, tool, fields
):
    remote.hold("slow")
    run = home.start(chain(call("before"), call("slow", **fields), tools={"post": tool}))

    cut_off(home, "slow")

    assert (run.finished().status, steps(run.read())["slow"].attempts) == ("succeeded", 1)
    assert remote.paths == ["before", "slow", "slow"]
    assert len(set(idempotency_keys(remote, "slow"))) == 1


def test_an_interrupted_step_takes_its_error_edge(home, remote):
    remote.hold("pay")
    nodes = [call("pay"), output(value="$.input.error.code")]
    run = home.start(graph(nodes, ["start > pay", "pay > end ? error"]))

    cut_off(home, "pay")

    assert run.finished().output == "interrupted"


def test_a_models_turn_that_was_cut_off_is_taken_again(home, remote):
    remote.hold(MODEL)
    run = home.start(chain(prompt("ask")))

    cut_off(home, MODEL)

    assert (run.finished().output, len(remote.turns)) == ("ask", 2)


def test_a_map_goes_on_from_the_item_that_was_cut_off(home, remote):
    remote.hold("b")
    run = home.start(chain(calling_each("all", "abc", concurrency=1, on_item_error="continue")))

    cut_off(home, "b")

    a, b, c = run.finished().output
    assert (a["path"], b["error"]["code"], c["path"]) == ("a", "interrupted", "c")
    assert remote.paths == ["a", "b", "c"]


def test_a_maps_attempts_do_not_repeat_an_interrupted_item(home, remote):
    remote.hold("a")
    run = home.start(chain(calling_each("all", "a", max_attempts=3, retry_delay_seconds=0)))

    cut_off(home, "a")

    assert (failure(run.finished()), remote.paths) == (("failed", "interrupted", "all"), ["a"])


@pytest.mark.settings(shutdown_grace_seconds=30)
@pytest.mark.parametrize(
    "nodes", [[call("a"), call("b")], [calling_each("all", "ab", concurrency=1)]], ids=["steps", "items"]
)
def test_a_graceful_stop_lets_a_call_finish_and_leaves_the_next_to_the_next_worker(home, remote, nodes):
    gate = remote.hold("a")
    run = home.start(chain(*nodes))
    until(lambda: remote.calls("a"))
    # A worker lets go of a waiting run as soon as it begins to stop, which shows that it has begun.
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as other_thread:
        patch.setattr("agent_runtime.engine.driver.LINGER_SECONDS", 60)
        witness = home.start(chain(decision("ask")))
        reached(witness, "ask", "waiting")
        stopped = other_thread.submit(home.stop_worker)
        until(lambda: witness.record().lease_holder is None)

        gate.set()
        stopped.result()

    assert (run.read().status, remote.paths) == ("running", ["a"])
    assert "failed" not in statuses(run.read()).values()
    home.start_worker()
    assert (run.finished().status, remote.paths) == ("succeeded", ["a", "b"])


@pytest.mark.settings(max_recoveries=1)
def test_orderly_stops_do_not_count_as_crashes(home):
    run = home.start(chain(decision("ask")))

    for _ in range(3):
        run.settled()
        home.stop_worker()
        home.start_worker()
    run.answer("ask", "approve")

    assert run.finished().status == "succeeded"
