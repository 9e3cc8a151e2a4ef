"""What a workflow with default settings does about a model that is busy, used up or silent."""

import json

import pytest

from agent_runtime.services.library import put_library_entry
from definitions.reader import Source
from tests.models.stand_ins import Fail, Say, StandIn
from tests.runtime.helpers import failure
from tests.support.building import chain, prompt
from tests.support.home import steps

pytestmark = pytest.mark.databases("sqlite")


def run_with(home, replies, **fields):
    """Return the run of one prompt, and how many requests its model got."""
    with StandIn() as server:
        server.replies = replies
        model = {"model": "own", "base_url": server.config.base_url, **fields}
        put_library_entry(home.app, home.key, "model", "own", Source.of(model))
        return home.run(chain(prompt("ask", model="own"))), len(server.received)


def test_a_rate_limit_and_an_overload_are_waited_out(home):
    run, requests = run_with(home, [Fail(429), Fail(529), Say("At last.")])

    assert (run.output, steps(run)["ask"].attempts, requests) == ("At last.", 1, 3)


def test_a_used_up_quota_fails_at_once(home):
    said = {"type": "insufficient_quota", "code": "insufficient_quota", "message": "Check your plan."}

    run, requests = run_with(home, [Fail(429, json.dumps({"error": said}))])

    assert (failure(run), requests) == (("failed", "model_error", "ask"), 1)


@pytest.mark.settings(call_timeout_seconds=0.01)
def test_keep_alives_end_at_the_models_deadline_and_not_at_that_of_other_calls(home):
    run, _ = run_with(home, [Say(ending="keep-alive")], timeout_seconds=0.5)

    assert failure(run) == ("failed", "model_error", "ask")
    assert "did not finish its reply in 0.5 s" in run.error.message
