"""Each run waits at a decision, so that the test says when it ends."""

from tests.support.building import chain, decision, node
from tests.support.waiting import until


def lanes(home, on_busy="queue", **fields):
    home.publish(chain(decision("hold"), concurrency={"key": "$.input.key", "on_busy": on_busy}, **fields))
    return lambda key: home.start("flow", {"key": key})


def states(*runs):
    return [run.read().status for run in runs]


def test_runs_with_one_key_go_one_after_another_in_order_of_arrival(home):
    start = lanes(home)
    queue = [start(key) for key in (7, "7", 7, 7)]

    while queue:
        first, *queue = queue
        first.decision("hold")
        assert states(*queue) == ["queued"] * len(queue)
        first.answer("hold", "approve")
        assert first.finished().status == "succeeded"


def test_runs_with_different_keys_or_workflows_go_at_once(home):
    start = lanes(home)
    home.publish(chain(decision("hold"), concurrency={"key": "$.input.key"}), "other")

    runs = [start("a"), start("b"), home.start("other", {"key": "a"})]

    assert [run.settled().status for run in runs] == ["waiting"] * 3


def test_skip_cancels_a_run_whose_key_is_in_use_and_takes_the_next_when_it_is_free(home):
    start = lanes(home, "skip")
    first, second = start("a"), start("a")

    skipped = second.finished()
    assert (skipped.status, skipped.error.code, skipped.steps) == ("cancelled", "skipped", [])

    first.answer("hold", "approve")
    first.finished()
    assert start("a").settled().status == "waiting"


def test_cancelling_a_queued_run_lets_none_jump_the_queue(home):
    start = lanes(home)
    first, second, third = start("a"), start("a"), start("a")
    first.decision("hold")

    second.cancel()

    assert second.parked().steps == []
    assert states(second, third) == ["cancelled", "queued"]
    first.answer("hold", "approve")
    assert third.decision("hold")


def test_cancelling_the_leading_run_starts_only_the_next(home):
    start = lanes(home)
    first, second, third = start("a"), start("a"), start("a")
    first.decision("hold")

    first.cancel()

    assert second.decision("hold")
    assert states(third) == ["queued"]


def test_a_run_that_fails_or_expires_frees_its_key(home):
    start = lanes(home, expires_after_seconds=100)
    expiring = start("a")
    expiring.parked()
    home.publish(chain(node("end", "output", value="$.input.absent"), concurrency={"key": "$.input.key"}))
    failing, last = start("a"), start("a")

    home.pass_time(101)

    until(lambda: states(expiring, failing, last) == ["expired", "failed", "failed"])
