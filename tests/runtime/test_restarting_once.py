"""No restart repeats an effect unless the caller asked for that."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_nodes.errors import ConflictError
from agent_runtime.engine.restart import Restart
from agent_runtime.services.runs import preview_restart
from tests.runtime.helpers import (
    broken,
    calling_each,
    child,
    cut_off,
    idempotency_keys,
    mapped,
    refused,
    reused,
)
from tests.runtime.test_going_on import MACHINE, PAY_THEN_CHECK
from tests.support.building import call, chain, decision, edge, graph, output, transform
from tests.support.home import statuses
from tests.support.waiting import until


def ended(run):
    run.finished()
    return run


def plan(run, *steps):
    return preview_restart(run.home.app, run.home.key, run.id, steps)


def repeats(run, *steps):
    return [(each.step, each.outcome_unknown) for each in plan(run, *steps).repeats]


def assert_refused_for(other, run, step=None):
    with refused("already_restarted") as refusal:
        run.restart(step)
    assert other.id in refusal.value.message


@pytest.fixture
def unpaid(home, remote):
    """A run whose payment was turned down."""
    remote.fail("pay", 400)
    return ended(home.start(chain(call("check", "get"), call("pay"))))


def test_a_failed_run_is_paid_once_however_it_is_restarted_next_unless_that_says_again(unpaid, remote):
    first = ended(unpaid.restart())

    for step in (None, "pay", "check", ""):
        assert_refused_for(first, unpaid, step)
    assert len(remote.calls("pay")) == 2

    second = ended(unpaid.restart(again=True))
    assert len(remote.calls("pay")) == 3
    assert [(each.id, each.status) for each in unpaid.read().restarts] == [
        (first.id, "succeeded"),
        (second.id, "succeeded"),
    ]


def test_of_restarts_that_were_prepared_together_one_is_stored(home, unpaid):
    prepared = [Restart(home.app, home.key, unpaid.id) for _ in range(4)]

    with ThreadPoolExecutor() as threads:
        errors = [started.exception() for started in [threads.submit(each.start) for each in prepared]]

    assert [isinstance(error, ConflictError) for error in errors].count(True) == 3
    assert len(unpaid.read().restarts) == 1


def test_an_open_restart_stands_in_the_way_even_with_no_effect(home):
    run = home.start(chain(decision("review")))
    run.cancel()
    waiting = run.restart()

    assert_refused_for(waiting, run)
    waiting.cancel()
    assert run.restart().settled().status == "waiting"


def test_a_payment_is_found_anywhere_in_the_family(unpaid, remote):
    remote.fail("pay", 400, 400)
    sibling = ended(unpaid.restart())
    between = ended(unpaid.restart())
    paid = ended(between.restart())

    for run in (unpaid, sibling, between):
        assert_refused_for(paid, run)
    assert paid.restart("pay").finished().status == "succeeded"


def test_a_success_is_repeated_once_from_each_step(home, remote):
    run = ended(home.start(chain(call("draft"), call("send"))))
    first = ended(run.restart("send"))

    assert_refused_for(first, run, "send")
    assert run.restart("draft").finished().status == "succeeded"
    assert remote.paths == ["draft", "send", "send", "draft", "send"]


def test_editing_and_restarting_in_a_loop_needs_no_option(home, remote):
    run = ended(home.start(chain(call("pay"), call("look", "get"), broken("shape"))))

    for draft in ("one", "two", "three"):
        home.publish(chain(call("pay"), call("look", "get"), transform("shape", draft)))
        assert run.restart("look", "latest").finished().output == draft
    assert len(remote.calls("pay")) == 1


def test_a_version_that_changes_a_finished_payment_repeats_it_only_when_told_to(home, remote):
    run = ended(home.start(chain(call("pay"), broken("shape"))))
    home.publish(chain(call("pay", timeout_seconds=60), transform("shape", 1)))

    for step in (None, "shape"):
        with refused("would_repeat_calls"):
            run.restart(step, "latest")
    assert run.restart(None, "latest", repeat_calls=True).finished().status == "succeeded"
    assert len(set(idempotency_keys(remote, "pay"))) == 2


def test_a_run_that_succeeded_is_paid_again_only_if_a_step_is_named(home, remote):
    run = ended(home.start(chain(call("pay"))))

    with refused("would_repeat_calls"):
        run.restart()
    ended(run.restart(""))
    assert len(remote.calls("pay")) == 2


def keys_sent(remote):
    """Number the payments' idempotency keys. A service that honours them pays once for each number."""
    keys = idempotency_keys(remote, "pay")
    return [list(dict.fromkeys(keys)).index(key) for key in keys]


def test_a_second_restart_sends_the_key_of_the_first_unless_it_says_again(home, remote):
    remote.fail("pay", 400, 400)
    run = ended(home.start(chain(call("check", "get"), call("pay", idempotent=True))))

    for step in (None, None, None, "pay", ""):
        ended(run.restart(step))
    ended(run.restart(again=True))

    assert keys_sent(remote) == [0, 1, 2, 2, 2, 2, 3]


def test_a_finished_call_gets_a_new_key_only_if_its_step_is_named(home, remote):
    run = ended(home.start(chain(call("pay", idempotent=True), broken("shape"))))
    reusing = ended(run.restart())
    home.publish(chain(call("pay", idempotent=True, timeout_seconds=60), transform("shape", 1)))

    changed = ended(reusing.restart(None, "latest"))
    started_over = ended(changed.restart())
    for step in ("pay", "pay", ""):
        ended(started_over.restart(step))

    assert keys_sent(remote) == [0, 0, 0, 1, 1, 2]


@pytest.mark.parametrize("is_child_first", [True, False])
def test_restarts_of_a_child_and_of_its_parent_send_one_key(home, remote, is_child_first):
    remote.fail("pay", 400)
    home.publish(chain(call("pay", idempotent=True)), "payment")
    parent = ended(home.start(chain(child("payment"))))
    both = [parent, *parent.children()]

    for run in reversed(both) if is_child_first else both:
        ended(run.restart())

    assert keys_sent(remote) == [0, 1, 1]


def test_a_request_that_is_sent_again_with_its_key_gives_the_first_run(unpaid, remote):
    first = ended(unpaid.restart(again=True, idempotency_key="click"))

    assert unpaid.restart(again=True, idempotency_key="click").id == first.id
    with refused("idempotency_key_reused"):
        unpaid.restart("check", idempotency_key="click")
    assert len(remote.calls("pay")) == 2


def test_an_empty_step_starts_over(unpaid):
    assert reused(unpaid.restart("").finished()) == set()


@pytest.fixture
def parent(home, remote):
    remote.fail("pay", 400)
    home.publish(chain(call("reserve"), call("pay")), "payment")
    return ended(home.start(chain(child("payment"))))


def test_a_child_that_was_restarted_on_its_own_is_not_paid_again_by_its_parent(parent):
    assert_refused_for(ended(parent.children()[0].restart()), parent)


@pytest.mark.parametrize("step", [None, "payment"])
def test_a_child_is_not_paid_again_after_its_parents_restart_has_paid(parent, step):
    first = ended(parent.restart(step))

    assert_refused_for(first, parent)
    assert_refused_for(first, parent.children()[0])


def test_a_child_is_not_restarted_while_its_parent_may_retry_it(home, remote):
    remote.fail("pay", 500)
    home.publish(chain(call("pay")), "payment")
    parent = home.start(chain(child("payment", max_attempts=2, retry_delay_seconds=3_600)))
    parent.parked()

    assert_refused_for(parent, parent.children()[0])


def test_the_plan_lists_effects_in_children_and_behind_reused_steps(parent):
    assert (repeats(parent), repeats(parent, "payment")) == ([], [("payment/reserve", False)])

    reusing_all = ended(ended(parent.restart()).restart("end"))

    assert repeats(reusing_all, "") == [("payment/reserve", False), ("payment/pay", False)]


@pytest.mark.parametrize("within", ["step", "item", "child"])
def test_continuing_repeats_a_call_of_unknown_outcome_only_when_told_to(home, remote, within):
    home.publish(chain(call("pay")), "payment")
    work = {"step": call("pay"), "item": calling_each("all", ["pay"]), "child": child("payment")}[within]
    remote.hold("pay")
    run = home.start(chain(work))
    cut_off(home, "pay")
    run.finished()

    with refused("would_repeat_calls"):
        run.restart()
    assert repeats(run) == [({"step": "pay", "item": "all[0]", "child": "payment/pay"}[within], True)]
    assert run.restart(repeat_calls=True).finished().status == "succeeded"
    with refused("already_restarted"):
        run.restart(repeat_calls=True)
    assert len(remote.calls("pay")) == 2


def test_naming_one_step_is_no_leave_to_repeat_a_call_that_was_cut_off_in_another_branch(home, remote):
    gate = remote.hold("pay")
    run = home.start(
        graph([call("pay"), decision("ask"), output()], ["start > pay", "start > ask", "pay > end"])
    )
    run.decision("ask")
    until(lambda: remote.calls("pay"))
    run.cancel()
    gate.set()

    with refused("would_repeat_calls"):
        run.restart("ask")
    assert not plan(run, "pay").needs_repeat_calls


@pytest.mark.parametrize("varying", ["$.run.id", "{{ 'now' | date: '%s' }}"])
def test_continuing_asks_before_a_finished_call_whose_arguments_would_differ(home, remote, varying):
    remote.fail("check", 400)
    edges = [edge("start > work", data_mapping={"reference": varying}), "work > end"]
    run = ended(home.start(graph([MACHINE, output()], edges, tools=PAY_THEN_CHECK)))

    with refused("would_repeat_calls"):
        run.restart()


def test_continuing_asks_before_a_childs_new_version_repeats_its_call(home, parent):
    home.publish(chain(call("reserve", timeout_seconds=9), call("pay")), "payment")

    with refused("would_repeat_calls"):
        parent.restart()


def test_one_item_of_a_map_that_went_on_is_restarted_alone(home, remote):
    remote.fail("b", 500)
    remote.fail("c", 500)
    run = ended(home.start(chain(calling_each("all", "abc", concurrency=1, on_item_error="continue"))))
    remote.requests.clear()

    first = ended(run.restart("all[1]"))

    assert remote.paths == ["b"]
    assert ["error" in result for result in first.read().output] == [False, False, True]
    assert reused(first.read()) == {"start", "all[0]", "all[2]"}
    assert_refused_for(first, run, "all[1]")

    other_item = ended(run.restart("all[2]"))
    assert_refused_for(first, other_item, "all[1]")
    assert remote.paths == ["b", "c"]


def test_an_item_is_restarted_alone_on_a_version_that_corrects_the_map(home, remote):
    def version(tool):
        return chain(
            mapped("all", call("item", tool), [{"path": "a"}, {"path": "b"}], on_item_error="continue")
        )

    remote.fail("b", 405)
    run = ended(home.start(version("post")))
    home.publish(version("get"))
    remote.requests.clear()

    assert statuses(run.restart("all[1]", "latest").finished())["all[1]"] == "succeeded"
    assert remote.paths == ["b"]


def test_an_item_that_cannot_be_done_alone_is_refused(home):
    run = ended(home.start(chain(transform("before", 1), calling_each("all", "a"))))
    home.publish(chain(transform("before", 2), calling_each("all", "a")))

    with refused("item_not_apart"):
        run.restart("all[0]", "latest")
    for step in ("all[1]", "before[0]"):
        with refused("step_did_not_run"):
            run.restart(step)
