"""An event reaches only the workflows that its poster's policy lists."""

import pytest

from agent_runtime.services.triggers import post_event
from resources.access import Policy
from tests.support.accounts import Account
from tests.support.building import chain, node
from tests.support.triggers import listening
from tests.triggers.helpers import inputs_of, on

WAITING = chain(node("payment", "wait", event="paid", key="7"))


@pytest.fixture
def post(home):
    def post(payload, workflows=None, **more):
        poster = Account(home, policy=Policy(workflows=workflows))
        return post_event(home.app, poster.key, "paid", payload, "7", **more)

    return post


def listen(home, *workflows):
    for name in workflows:
        home.publish(on({"kind": "event", "event": "paid"}), name)
    return listening(home)


def test_it_starts_no_other_workflow(home, post):
    with listen(home, "triage", "pay"):
        post("for none", [])
        post("for triage", ["triage"])
        post("for all")

        assert inputs_of(home, 2, "triage") == ["for triage", "for all"]
        assert inputs_of(home, 1, "pay") == ["for all"]


def test_it_uses_its_id_up_for_no_other_workflow(home, post):
    with listen(home, "triage", "pay"):
        assert [post("narrow", ["triage"], id="1") for _ in range(2)] == [True, False]
        assert [post("wide", id="1") for _ in range(2)] == [True, False]
        assert not post("late", ["pay"], id="1")
        post("last")

        assert inputs_of(home, 2, "triage") == ["narrow", "last"]
        assert inputs_of(home, 2, "pay") == ["wide", "last"]


def test_it_ends_no_wait_of_another_workflow_whether_it_comes_before_or_after(home, post):
    home.publish(WAITING, "pay")
    post("before", ["triage"])
    run = home.start("pay")
    assert run.parked().status == "waiting"

    post("after", ["triage"])
    post("allowed", ["triage", "pay"])

    assert run.finished().output == "allowed"


def test_a_wait_in_a_child_run_goes_by_the_workflow_of_its_root(home, post):
    home.publish(WAITING, "shared")
    home.publish(chain(node("child", "workflow", workflow="shared")), "pay")
    run = home.start("pay")

    post("of another team", ["triage", "shared"])
    post("allowed", ["pay"])

    assert run.finished().output == "allowed"
