import gc

import pytest
from dagster import DagsterRun, DagsterRunStatus

from tests.runtime.dagster_log import assert_dagster_agrees, logged
from tests.runtime.helpers import DAY, calling_each, child, cut_off, mapped
from tests.support.building import call, chain, decision, graph, output
from tests.support.waiting import until

pytestmark = pytest.mark.usefixtures("with_dagster")


def test_a_waiting_run_is_one_open_dagster_run_that_says_where_to_answer(home):
    run = home.start(chain(decision("ask")))
    run.parked()

    shown = home.dagster.instance.get_run_by_id(run.id)
    assert (shown.status, logged(run)["ask"]) == (DagsterRunStatus.STARTED, ["start"])
    assert "ask?" in shown.tags["dagwright/waiting_for"]
    assert shown.tags["dagwright/waiting_answer_at"].endswith(run.decision("ask").id)

    run.answer("ask", "approve")

    run.finished()
    assert_dagster_agrees(run)
    assert "dagwright/waiting_for" not in home.dagster.instance.get_run_by_id(run.id).tags


def test_a_step_begins_and_ends_once_across_waits_retries_and_workers(home, remote):
    remote.fail("flaky", 500)
    remote.hold("slow")
    home.publish(chain(), "helper")
    nodes = [call("flaky", max_attempts=2, retry_delay_seconds=0), call("slow", "get"), child("helper")]
    run = home.start(chain(*nodes, mapped("ask", decision("item"), [1, 2])))
    cut_off(home, "slow")
    for item in ("ask[1]", "ask[0]"):
        run.parked()
        run.answer(item, "approve")

    assert run.finished().status == "succeeded"
    assert_dagster_agrees(run)
    assert_dagster_agrees(run.children()[0])


def test_a_cancelled_or_expired_run_leaves_no_step_open(home, remote):
    remote.hold("a")
    edges = ["start > all", "start > ask", "all > end", "ask > end"]
    cancelled = home.start(
        graph([calling_each("all", "ab", concurrency=1), decision("ask"), output()], edges)
    )
    expired = home.start(chain(decision("ask"), expires_after_seconds=DAY))
    until(lambda: remote.calls("a"))
    expired.parked()

    cancelled.cancel()
    home.pass_time(DAY)

    assert expired.finished().status == "expired"
    assert_dagster_agrees(cancelled)
    assert_dagster_agrees(expired)


def test_an_item_that_its_maps_next_attempt_mends_ends_as_a_success(home, remote):
    remote.fail("a", 500)
    run = home.start(chain(calling_each("all", "a", max_attempts=2, retry_delay_seconds=DAY)))
    run.parked()
    assert logged(run)["all_item[0]"] == ["start", "failure"]

    home.pass_time(DAY)

    run.finished()
    run.parked()
    assert logged(run)["all_item[0]"] == ["start", "failure", "restart", "success"]


def test_the_copy_of_a_run_is_freed_without_the_garbage_collector(home):
    home.start(chain(decision("ask"))).parked()
    gc.collect()
    gc.disable()
    try:
        run = home.start("flow")
        run.parked()
        until(
            lambda: not any(type(each) is DagsterRun and each.run_id == run.id for each in gc.get_objects())
        )
        assert logged(run)["ask"] == ["start"]
    finally:
        gc.enable()
