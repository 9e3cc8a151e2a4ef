"""A call that was refused as busy, or never connected, is made again by default."""

import socket

import pytest

from resources.store import locks
from resources.store.run_status import wake
from resources.store.runs import read_run
from tests.runtime.helpers import HOUR, agent, failure, helper, idempotency_keys, seconds_until_due
from tests.support.building import call, chain
from tests.support.home import steps
from tests.support.waiting import until

on_sqlite = pytest.mark.databases("sqlite")


@on_sqlite
@pytest.mark.parametrize(
    ("status", "headers"), [(429, {}), (503, {}), (403, {"Retry-After": "0.5"})], ids=["429", "503", "403"]
)
def test_a_post_that_was_turned_away_is_sent_again_with_the_same_key(home, remote, status, headers):
    remote.fail("pay", status, headers=headers)

    run = home.run(chain(call("pay")))

    assert (run.status, steps(run)["pay"].attempts) == ("succeeded", 1)
    first, second = idempotency_keys(remote, "pay")
    assert first == second


@on_sqlite
def test_a_403_with_no_retry_after_is_final(home, remote):
    remote.fail("pay", 403)

    assert failure(home.run(chain(call("pay")))) == ("failed", "http_error", "pay")


@on_sqlite
def test_a_server_that_is_not_listening_is_tried_up_to_the_bound(home):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        tool = {"kind": "http", "method": "POST", "url": f"http://127.0.0.1:{unused.getsockname()[1]}"}
        run = home.start(chain(call("pay", "it"), tools={"it": tool}))
        for retry in range(1, 8):
            until(lambda retry=retry: len(run.calls()) >= 2 * retry)
            home.pass_time(90)
            home.app.store.write(
                lambda db: wake(db, read_run(db, run.id), home.app.clock()), locks.INSTALLATION
            )

        ended = run.finished()

    assert failure(ended) == ("failed", "connection_failed", "pay")
    assert "outcome_unknown" not in ended.error.model_dump()
    assert [each.kind for each in run.calls()].count("tool") == 8


def test_the_pause_is_as_long_as_the_server_asks_and_outlasts_the_worker(home, remote):
    remote.fail("pay", 429, headers={"Retry-After": HOUR})
    run = home.start(chain(call("pay")))
    until(lambda: run.read().status == "waiting")

    home.stop_worker()
    home.start_worker()

    assert seconds_until_due(run) == HOUR
    home.pass_time(HOUR + 1)
    assert run.finished().status == "succeeded"
    assert len(remote.calls("pay")) == 2


@on_sqlite
@pytest.mark.parametrize(("fields", "asked"), [({"max_busy_retries": 0}, 1), ({}, 2 * HOUR)])
def test_a_call_fails_at_once_if_its_node_says_so_or_the_wait_is_too_long(home, remote, fields, asked):
    remote.fail("pay", 429, headers={"Retry-After": asked})

    assert failure(home.run(chain(call("pay", **fields)))) == ("failed", "http_error", "pay")


@on_sqlite
def test_an_agents_model_never_hears_that_its_tool_was_busy(home, remote):
    remote.fail("pay", 429)
    remote.model = lambda request: (
        "done" if request["messages"][-1]["role"] == "tool" else [("post", {"path": "pay"})]
    )

    run = home.run(chain(agent(), agents=helper("post")))

    assert (run.output, len(remote.turns), len(remote.calls("pay"))) == ("done", 2, 2)
    assert "error" not in remote.turns[1]["messages"][-1]["content"]
