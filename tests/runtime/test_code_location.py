"""A run under Dagster's own executor begins through the same intake as any other."""

import os
import signal
import threading
from contextlib import suppress

import dagster as dg
import pytest

from agent_nodes.errors import NotFoundError
from tests.support.building import call, chain, decision, graph, node
from tests.support.home import Run
from tests.support.waiting import until

pytestmark = [pytest.mark.databases("sqlite"), pytest.mark.usefixtures("with_dagster")]

RUN_ID = "5a0f6d0e-6f0b-4f6e-9d7e-1c1b1f0a0001"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def one_at_a_time(**concurrency):
    """Only a run whose input says so asks, since Dagster's executor cannot."""
    nodes = [
        node("asks", "condition", when="$.input.asks"),
        decision("review"),
        call("pay"),
        node("end", "output"),
    ]
    edges = ["start > asks", "asks > review ? true", "asks > pay ? false", "review > end", "pay > end"]
    return graph(nodes, edges, concurrency={"key": "one", **concurrency})


def execute(home, version, **options):
    config = QUIET | {"resources": {"workflow": {"config": {"input": {"asks": False}}}}}
    return home.dagster.compiled(version).job.execute_in_process(config, raise_on_error=False, **options)


def once_held_back(run, then):
    def is_held_back():
        with suppress(NotFoundError):
            return run.record().waits_in_queue

    thread = threading.Thread(target=lambda: (until(is_held_back), then()))
    thread.start()
    return thread


def test_it_waits_for_the_open_run_with_its_concurrency_key(home, remote):
    version = home.publish(one_at_a_time())
    first, second, seen = home.start("flow", {"asks": True}), Run(home, RUN_ID), []
    thread = once_held_back(
        second, lambda: (seen.extend([second.read().status, *remote.paths]), first.cancel())
    )

    result = execute(home, version, run_id=RUN_ID)

    thread.join()
    assert (seen, result.success, remote.paths) == (["queued"], True, ["pay"])
    assert second.read().started_at >= first.read().ended_at


def test_it_is_skipped_if_the_workflow_says_so(home, remote):
    version = home.publish(one_at_a_time(on_busy="skip"))
    home.start("flow", {"asks": True})

    result = execute(home, version)

    assert (result.success, remote.paths) == (False, [])
    assert Run(home, result.run_id).read().error.code == "skipped"


def test_terminating_it_while_it_waits_cancels_it(home, remote):
    version = home.publish(one_at_a_time())
    home.start("flow", {"asks": True})
    second = Run(home, RUN_ID)
    thread = once_held_back(second, lambda: os.kill(os.getpid(), signal.SIGINT))

    with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
        execute(home, version, run_id=RUN_ID)

    thread.join()
    assert (second.read().status, remote.paths) == ("cancelled", [])


def current_job():
    return JOBS[0]


JOBS = []


def test_a_re_execution_is_a_restart_and_is_not_made_twice(home, remote, tmp_path):
    remote.fail("pay", 400)
    JOBS[:] = [home.dagster.compiled(home.publish(chain(call("pay")))).job]
    with dg.instance_for_test(temp_dir=str(tmp_path)) as instance:
        job = dg.reconstructable(current_job)
        failed = dg.execute_job(job, instance, run_config=QUIET).run_id

        def re_execute(**tags):
            options = dg.ReexecutionOptions(parent_run_id=failed)
            return dg.execute_job(job, instance, reexecution_options=options, tags=tags)

        selection = dg.ReexecutionOptions(parent_run_id=failed, step_selection=["pay"])
        assert not dg.execute_job(job, instance, reexecution_options=selection).success
        results = [re_execute(), re_execute(), re_execute(**{"dagwright/again": "true"})]
        assert instance.get_run_by_id(results[-1].run_id).tags["dagwright/again"] == "used"

    assert [result.success for result in results] == [True, False, True]
    assert (len(Run(home, failed).read().restarts), len(remote.calls("pay"))) == (2, 3)


@pytest.mark.parametrize("step", [call("pay"), node("pay", "wait", seconds=3_600)], ids=["call", "timer"])
def test_it_expires_in_a_call_or_a_wait(home, remote, step):
    remote.hold("pay")

    result = execute(home, home.publish(chain(step, call("ship"), expires_after_seconds=2)))

    run = Run(home, result.run_id).read()
    assert (result.success, run.status, run.error.code) == (False, "expired", "expired")
    assert "ship" not in remote.paths
