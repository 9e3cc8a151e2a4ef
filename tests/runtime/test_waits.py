from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from agent_runtime.services.decisions import answer_decision
from tests.runtime.helpers import DAY, HOUR, child, failure, reached, refused, seconds_until_due
from tests.support.building import call, chain, decision, graph, node, output
from tests.support.home import statuses


def wait(id="pause", **fields):
    return node(id, "wait", **fields)


def test_a_wait_holds_no_worker_and_then_passes_its_input_on(home):
    run = home.start(chain(wait(seconds="$.input.seconds")), {"seconds": 3 * HOUR})
    assert seconds_until_due(run) == 3 * HOUR
    assert (run.read().status, statuses(run.read())["pause"]) == ("waiting", "waiting")

    home.pass_time(3 * HOUR)

    assert run.finished().output == {"seconds": 3 * HOUR}


def test_an_instant_is_read_by_its_offset_or_else_in_the_nodes_timezone(home):
    instant = datetime.now(UTC) + timedelta(hours=2)
    with_offset = instant.astimezone(timezone(timedelta(hours=-7))).isoformat()
    local = instant.astimezone(ZoneInfo("Asia/Kolkata")).replace(tzinfo=None).isoformat()
    home.publish(chain(wait(until="$.input", timezone="Asia/Kolkata")))

    runs = [home.start("flow", given) for given in (with_offset, local)]

    assert [seconds_until_due(run) for run in runs] == [2 * HOUR, 2 * HOUR]


def test_no_seconds_or_an_instant_in_the_past_do_not_wait(home):
    run = home.run(chain(wait("none", seconds=0), wait("past", until="1970-01-01T00:00:00Z")), "on")

    assert run.output == "on"


def test_the_last_instant_that_can_be_written_is_waited_for_until_the_run_expires(home):
    run = home.start(chain(wait(until="9999-12-31T23:59:59-05:00")))

    assert seconds_until_due(run) == 30 * DAY


@pytest.mark.parametrize(
    ("field", "values"),
    [("until", ["2031-01-31T09:00:00", "tomorrow", 5]), ("seconds", [-1, "soon", True, None])],
)
def test_what_is_no_time_fails_the_step(home, field, values):
    home.publish(chain(wait(**{field: "$.input"})))

    assert {failure(home.run("flow", value)) for value in values} == {("failed", "invalid_time", "pause")}


def test_a_timer_keeps_its_instant_when_the_run_is_woken_for_something_else(home):
    edges = ["start > pause", "start > ask", "pause > end", "ask > end"]
    run = home.start(graph([wait(seconds=3 * HOUR), decision("ask"), output()], edges))
    run.parked()
    home.pass_time(HOUR)

    run.answer("ask", "approve")

    assert seconds_until_due(run) == 2 * HOUR


def test_a_timer_fires_while_another_branch_is_busy(home, remote):
    remote.hold("slow")
    edges = ["start > pause", "start > slow", "pause > end", "slow > end"]

    run = home.start(graph([wait(seconds=0.05), call("slow"), output()], edges))

    reached(run, "pause", "succeeded")
    assert statuses(run.read())["slow"] == "running"


def test_a_timer_that_came_due_while_no_worker_ran_fires_when_one_starts(home):
    run = home.start(chain(wait(seconds=HOUR)))
    run.parked()
    home.stop_worker()
    home.pass_time(DAY)

    home.start_worker()

    assert run.finished().status == "succeeded"


def test_a_waiting_run_expires_with_its_decisions_and_children(home):
    home.publish(chain(decision("inner")), "helper")
    edges = ["start > ask", "start > helper", "ask > end", "helper > end"]
    run = home.start(graph([decision("ask"), child("helper"), output()], edges, expires_after_seconds=DAY))
    run.decision("inner")
    assert seconds_until_due(run) == DAY

    home.pass_time(DAY)

    ended = run.finished()
    assert failure(ended) == ("expired", "expired", None)
    assert (statuses(ended)["ask"], run.decisions()) == ("cancelled", [])
    assert [each.read().status for each in run.children()] == ["cancelled"]


def test_a_run_that_expired_while_no_worker_ran_does_not_go_on_at_a_later_timer(home, remote):
    run = home.start(chain(wait(seconds=2 * DAY), call("send"), expires_after_seconds=DAY))
    run.parked()
    home.stop_worker()
    home.pass_time(3 * DAY)

    home.start_worker()

    assert (run.finished().status, remote.paths) == ("expired", [])


def test_an_answer_after_the_run_has_expired_is_refused(home):
    run = home.start(chain(decision("ask")))
    asked = run.decision("ask")
    assert seconds_until_due(run) == 30 * DAY
    home.pass_time(30 * DAY)
    run.finished()

    with refused("decision_closed"):
        answer_decision(home.app, home.key, asked.id, "approve")
