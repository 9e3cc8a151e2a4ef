"""The machine's clock is wrong for a moment, and is then put right. For ticks, see test_cron.py."""

import pytest

from agent_runtime.services.maintenance.retention import prune
from agent_runtime.services.triggers import post_event
from resources.store import locks
from resources.store.keys import MAX_ATTEMPTS_PER_ACCOUNT, count_attempt
from resources.store.run_status import change_run
from resources.store.tables.access import heartbeats
from tests.support.building import chain, decision, node
from tests.support.home import Home
from tests.support.triggers import listening
from tests.triggers.helpers import inputs_of, on

DAY = 86_400
WAIT = node("paid", "wait", event="paid")
on_both = pytest.mark.databases("sqlite", "postgres")


def post(home, payload, name="paid"):
    post_event(home.app, home.key, name, payload)


@on_both
@pytest.mark.usefixtures("with_dagster")
def test_a_trigger_takes_the_events_that_came_after_it_whatever_their_dates(home):
    home.pass_time(DAY)
    post(home, "before it was published")
    home.pass_time(-DAY)
    home.publish(on({"kind": "event", "event": "paid"}))
    home.pass_time(-40 * DAY)
    post(home, "while the clock was behind")
    home.pass_time(40 * DAY)
    post(home, "afterwards")
    prune(home.dagster, 7)

    with listening(home):
        assert sorted(inputs_of(home, 2)) == ["afterwards", "while the clock was behind"]


@on_both
@pytest.mark.usefixtures("with_dagster")
def test_a_wait_takes_the_event_that_came_after_its_run_began_whatever_its_date(home):
    home.pass_time(DAY)
    post(home, "before it began")
    home.pass_time(-DAY)
    run = home.start(chain(decision("review"), WAIT))
    run.decision("review")
    run.parked()
    home.pass_time(-40 * DAY)
    post(home, "while the clock was behind")
    home.pass_time(40 * DAY)
    post(home, "the newest, which is never pruned", name="other")
    prune(home.dagster, 7)

    run.answer("review", "approve")

    assert run.finished().output == "while the clock was behind"


def test_runs_that_were_started_or_woken_while_the_clock_was_ahead_move_and_timers_stay(home):
    waiting = home.start(chain(WAIT | {"deadline_seconds": 3_600}))
    sleeping = home.start(chain(node("rest", "wait", seconds=600)))
    waiting.parked(), sleeping.parked()
    wakes_at = sleeping.record().due_at
    home.stop_worker()
    home.pass_time(DAY)
    post(home, "in time")
    started = home.start(chain())
    home.pass_time(-DAY)

    home.start_worker()

    assert (waiting.finished().output, started.finished().status) == ("in time", "succeeded")
    assert (sleeping.read().status, sleeping.record().due_at) == ("waiting", wakes_at)


def test_a_worker_that_sees_the_clock_set_back_takes_up_the_runs_that_are_dated_later(home, monkeypatch):
    home.run(chain())
    with monkeypatch.context() as patch:
        patch.setattr(home.app.presence, "is_sound", lambda worker: False)
        run = home.start("flow")
        home.pass_time(-DAY)

    assert run.finished().status == "succeeded"


@pytest.mark.databases("postgres")
def test_a_worker_that_died_while_the_databases_clock_was_ahead_loses_its_runs(tmp_path, remote, database):
    with Home(tmp_path, remote, **database | {"lease_seconds": 2}) as home:
        home.stop_worker()
        run, ahead = home.start(chain()), home.app.clock() + DAY
        beat = {"name": "dead", "role": "worker", "steady_since": ahead, "beat_at": ahead, "lease_seconds": 2}
        home.app.store.write(lambda db: db.execute(heartbeats.insert(), beat), locks.INSTALLATION)
        home.app.store.write(lambda db: change_run(db, run.id, lease_holder="dead"), locks.INSTALLATION)

        home.start_worker()

        assert run.finished().status == "succeeded"


def test_wrong_passwords_that_were_tried_while_the_clock_was_ahead_lock_nobody_out_for_a_day(home):
    def seconds_to_wait(now):
        return home.app.store.write(lambda db: count_attempt(db, "kim", "192.0.2.7", now), locks.INSTALLATION)

    now = home.app.clock()
    for _ in range(MAX_ATTEMPTS_PER_ACCOUNT):
        seconds_to_wait(now + DAY)

    assert (seconds_to_wait(now + DAY) > 0, seconds_to_wait(now)) == (True, 0)
