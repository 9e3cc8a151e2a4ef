"""When Dagster's daemons run, and how a dead one shows. They use real threads and the home's clock."""

import os
import threading
from datetime import UTC, datetime

import pytest
from dagster._daemon.daemon import SensorDaemon

from agent_runtime.services.triggers import list_triggers
from dagwright import demo
from sensors import daemons as supervising
from sensors.daemons import DaemonSupervisor
from tests.support.building import chain
from tests.support.waiting import until
from tests.triggers.helpers import inputs_of, on, set_clock

PAID = {"kind": "event", "event": "paid"}
HOURLY = {"kind": "cron", "cron": "@hourly"}


@pytest.fixture
def supervisor(home, daemons, monkeypatch):
    monkeypatch.setattr("dagster._time._mockable_get_current_timestamp", home.app.clock)
    monkeypatch.setattr(
        "dagster._time._mockable_get_current_datetime", lambda: datetime.fromtimestamp(home.app.clock(), UTC)
    )
    yield daemons.supervisor
    daemons.close()


def running():
    names = (thread.name for thread in threading.enumerate())
    return sorted(
        name.removeprefix("dagster-daemon-") for name in names if name.startswith("dagster-daemon-")
    )


def health(home):
    return {kind: status.healthy for kind, status in home.dagster.instance.get_daemon_statuses().items()}


def states(home):
    return [
        (each.state, each.error and each.error.code) for each in list_triggers(home.app, home.key, "flow")
    ]


def test_a_daemon_runs_and_is_required_only_while_a_trigger_needs_it(home, supervisor, monkeypatch):
    monkeypatch.delenv("DAGSTER_DISABLE_TELEMETRY", raising=False)
    for triggers, needed in (
        ([{"kind": "webhook"}], []),
        ([PAID], ["SENSOR"]),
        ([PAID, HOURLY], ["SCHEDULER", "SENSOR"]),
        ([], []),
    ):
        home.publish(on(*triggers))
        supervisor.reconcile()

        assert running() == needed
        until(lambda needed=needed: health(home) == dict.fromkeys(needed, True))
    assert "DAGSTER_DISABLE_TELEMETRY" in os.environ


def test_only_the_jobs_with_triggers_are_compiled_for_the_daemons(home, daemons):
    home.publish(on(HOURLY))
    home.publish(chain(), "by-hand")

    assert [job.name for job in daemons.automations.definitions().jobs] == ["flow"]


def test_only_the_server_that_leads_runs_them(home, daemons):
    home.publish(on(PAID))
    answers = iter([False, True, False])
    supervisor, seen = DaemonSupervisor(home.dagster, daemons.automations, lambda: next(answers)), []
    daemons.callback(supervisor.close)

    for _ in range(3):
        supervisor.reconcile()
        seen.append(running())

    assert seen == [[], ["SENSOR"], []]


def test_a_daemon_that_hangs_is_unhealthy_in_dagster_and_in_its_triggers_state(home, supervisor, monkeypatch):
    def hang(self, workspace, shutdown):
        shutdown.wait()
        yield

    monkeypatch.setattr(SensorDaemon, "core_loop", hang)
    home.publish(on(PAID, HOURLY))
    assert states(home) == [("starting", None)] * 2
    supervisor.reconcile()
    until(lambda: health(home) == {"SCHEDULER": True, "SENSOR": True} and states(home)[1] == ("ok", None))

    home.pass_time(125)
    # A new version restarts the scheduler, which would otherwise sleep for a real minute.
    home.publish(on(PAID, HOURLY | {"input": {"new": True}}))
    supervisor.reconcile()

    until(lambda: health(home) == {"SCHEDULER": True, "SENSOR": False})
    until(lambda: states(home) == [("error", "daemon_down"), ("ok", None)])


@pytest.mark.logs_errors
def test_no_daemon_goes_on_beating_if_the_definitions_cannot_be_loaded(home, daemons, monkeypatch, caplog):
    monkeypatch.setattr(supervising, "CHECK_EVERY_SECONDS", 0.02)
    monkeypatch.setattr(supervising, "AFTER_A_FAULT_SECONDS", 0.02)
    home.publish(on(PAID))

    with supervising.running_daemons(home.dagster, daemons.automations, lambda: True):
        until(running)
        with monkeypatch.context() as broken:
            broken.setattr(daemons.automations, "definitions", lambda: 1 / 0)
            home.publish(on(PAID), "other")
            until(lambda: not running() and "ZeroDivisionError" in caplog.text)
        until(running)


def test_a_running_scheduler_goes_on_after_the_clock_was_a_day_ahead(home, supervisor):
    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY))
    set_clock(home, "2026-01-06T00:10Z")
    supervisor.reconcile()
    inputs_of(home, 1)

    set_clock(home, "2026-01-05T01:00:02Z")
    supervisor.reconcile()

    assert sorted(input["scheduled_at"][5:16] for input in inputs_of(home, 2)) == [
        "01-05T01:00",
        "01-06T00:00",
    ]


def test_the_demo_has_a_schedule_and_a_sensor(home, daemons):
    home.stop_worker()
    demo.set_up(home.app, home.remote.url)

    definitions = daemons.automations.definitions()
    assert [each.job.name for each in (*definitions.schedules, *definitions.sensors)] == ["front_desk"] * 2
