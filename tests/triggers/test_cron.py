import subprocess
import sys
from datetime import UTC, datetime

import pytest
from dagster._daemon import daemon  # noqa: F401  The scheduler cannot be imported before the daemons.
from dagster._scheduler import scheduler

from definitions.problems import InvalidWorkflowError
from definitions.validation import load_workflow
from resources.dagster_bridge.definitions import cron_ticks
from resources.store.database import StoreUnavailableError
from sensors.cron import CronTrigger, spelled_out
from tests.support.building import output
from tests.triggers.helpers import inputs_of, kill_at, on, runs_of, set_clock, switch

NIGHTLY = {"kind": "cron", "cron": "30 2 * * *", "timezone": "Europe/Amsterdam"}
HOURLY = {"kind": "cron", "cron": "@hourly"}


def scheduled(home, at_least):
    return [input["scheduled_at"][5:16] for input in inputs_of(home, at_least)]


def ticks_around(config, now):
    """Return the latest tick that is not after `now`, and the one that follows it."""
    of_config = spelled_out(config), config.timezone.key
    last, following = cron_ticks(*of_config, now, ascending=False), cron_ticks(*of_config, now + 0.001)
    return next(last).timestamp(), next(following).timestamp()


@pytest.fixture
def look_at(home, daemons):
    """Run one pass of Dagster's scheduler at an instant."""

    def look_at(instant):
        set_clock(home, instant)
        daemons.evaluate_schedules()

    return look_at


def test_a_tick_starts_a_run_with_the_input_and_its_time(home, daemons, look_at):
    set_clock(home, "2026-01-05T00:00Z")
    home.publish(on(NIGHTLY | {"input": {"team": "$.sales"}}))

    look_at("2026-01-05T01:29Z")
    assert runs_of(home) == []
    look_at("2026-01-05T01:30Z")

    assert [tick.run_ids for tick in daemons.ticks()] == [[runs_of(home)[0].id]]
    assert inputs_of(home, 1) == [{"team": "$.sales", "scheduled_at": "2026-01-05T01:30:00+00:00"}]
    run = runs_of(home)[0].finished()
    assert (run.status, run.started_via) == ("succeeded", "cron")
    assert run.created_at >= datetime(2026, 1, 5, 1, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("day", "ticks"),
    [("03-29", ["03-29T01:00", "03-30T00:30"]), ("10-25", ["10-25T01:30", "10-26T01:30"])],
)
def test_a_daily_time_fires_once_on_a_day_that_the_clocks_change(home, look_at, day, ticks):
    set_clock(home, f"2026-{day}T00:00Z")
    home.publish(on(NIGHTLY))

    for time in ("00:31", "01:01", "01:31", "02:31"):
        look_at(f"2026-{day}T{time}Z")
    look_at(f"2026-{ticks[1]}:01Z")

    assert scheduled(home, 2) == ticks


@pytest.mark.parametrize(
    ("cron", "day", "times"),
    [
        ("30 2 * * *", "03-29", ["01:00"]),
        ("30 2 * * *", "10-25", ["01:30"]),
        ("*/30 2 * * *", "10-25", ["01:00", "01:30"]),
        ("0,30 2,3 * * *", "03-29", ["01:00", "01:30"]),
        ("30 * * * *", "03-29", ["00:30", "01:30", "02:30"]),
        ("30 * * * *", "10-25", ["00:30", "01:30", "02:30"]),
    ],
)
def test_every_minute_of_such_a_night_agrees_on_the_ticks(cron, day, times):
    config = CronTrigger.Config.model_validate(NIGHTLY | {"cron": cron})
    midnight = datetime.fromisoformat(f"2026-{day}T00:00Z").timestamp()
    ticks = [datetime.fromisoformat(f"2026-{day}T{time}Z").timestamp() for time in times]

    for now in (midnight + minute * 60 + part for minute in range(180) for part in (0, 0.5)):
        last_at, next_at = ticks_around(config, now)
        assert last_at <= now < next_at
        assert max(last_at, midnight) == max([midnight, *(tick for tick in ticks if tick <= now)])


@pytest.mark.parametrize(
    ("cron", "zone", "start", "ticks"),
    [
        ("0 9 * * SAT-SUN", "UTC", "2026-01-01", ["01-03T09:00", "01-04T09:00", "01-10T09:00"]),
        ("0 9 */2 * mon", "UTC", "2026-01-10", ["01-11T09:00", "01-12T09:00", "01-13T09:00"]),
        ("0 23-3/2 * * *", "UTC", "2026-01-01", ["01-01T01:00", "01-01T03:00", "01-01T23:00"]),
        ("0 9-9 * * *", "UTC", "2026-01-01", ["01-01T09:00", "01-02T09:00"]),
        ("0 23/2 * * *", "UTC", "2026-01-01", ["01-01T23:00", "01-02T23:00"]),
        ("*/60 */24 L * *", "UTC", "2026-01-01", ["01-31T00:00", "02-28T00:00"]),
        ("0 9 * * mon#2", "UTC", "2026-01-01", ["01-12T09:00", "02-09T09:00"]),
        ("0 0 29 2 *", "UTC", "2028-02-28T12:00", ["02-29T00:00"]),
        ("0 0 * * *", "America/Havana", "2026-11-01T04:00", ["11-01T05:00", "11-02T05:00"]),
    ],
)
def test_an_expression_gives_the_ticks_that_it_says(cron, zone, start, ticks):
    config = CronTrigger.Config(kind="cron", cron=cron, timezone=zone)
    now, found = datetime.fromisoformat(start).replace(tzinfo=UTC).timestamp(), []

    for _ in ticks:
        _, now = ticks_around(config, now)
        found.append(datetime.fromtimestamp(now, UTC).isoformat()[5:16])

    assert found == ticks


def test_reading_an_expression_does_not_load_dagster():
    check = "import sys; from sensors.cron import CronTrigger as T; T.Config(kind='cron', cron='0 9 * * *')"
    subprocess.run([sys.executable, "-c", f"{check}; assert 'dagster' not in sys.modules"], check=True)


def test_a_stored_version_with_a_step_that_is_refused_still_loads_and_fires_as_it_did():
    workflow = load_workflow(on({"kind": "cron", "cron": "*/90 * * * *"}) | {"name": "stored"})

    [config] = workflow.nodes[workflow.trigger].config.starts_on
    assert ticks_around(config, 5_400) == (3_600, 7_200)


def test_after_downtime_only_the_latest_missed_tick_fires(home, look_at):
    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY))

    look_at("2026-01-05T00:20Z")
    assert runs_of(home) == []
    look_at("2026-01-08T07:20Z")

    assert scheduled(home, 1) == ["01-08T07:00"]


def test_a_tick_fires_once_across_restarts_republishing_and_a_clock_set_back(home, look_at):
    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY))
    look_at("2026-01-05T02:01Z")

    home.publish(on(HOURLY | {"input": {"new": True}}, do=[output(value=2)]))
    for time in ("02:02", "01:59", "02:03", "03:01"):
        look_at(f"2026-01-05T{time}Z")

    assert scheduled(home, 2) == ["01-05T02:00", "01-05T03:00"]
    assert [run.read().version for run in runs_of(home)] == [1, 2]


def test_a_clock_that_was_a_day_ahead_silences_no_tick_and_repeats_none(home, look_at):
    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY))
    look_at("2026-01-06T00:10Z")
    assert scheduled(home, 1) == ["01-06T00:00"]

    look_at("2026-01-05T01:00:02Z")
    assert "01-05T01:00" in scheduled(home, 2)
    look_at("2026-01-06T00:00:02Z")
    look_at("2026-01-06T01:00:02Z")

    assert scheduled(home, 3) == ["01-05T01:00", "01-06T00:00", "01-06T01:00"]


def test_a_trigger_that_was_published_while_the_clock_was_ahead_fires(home, look_at):
    set_clock(home, "2026-01-06T00:10Z")
    home.publish(on(HOURLY))

    look_at("2026-01-05T00:10Z")
    look_at("2026-01-05T01:00:02Z")

    assert scheduled(home, 1) == ["01-05T01:00"]


def test_ticks_that_fell_while_it_was_off_do_not_fire(home, look_at):
    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY))
    switch(home, False)
    set_clock(home, "2026-01-05T03:10Z")

    switch(home, True)
    look_at("2026-01-05T03:11Z")
    look_at("2026-01-05T04:01Z")

    assert scheduled(home, 1) == ["01-05T04:00"]


def test_a_changed_time_does_not_fire_for_the_past(home, look_at):
    set_clock(home, "2026-01-05T08:00Z")
    home.publish(on({"kind": "cron", "id": "report", "cron": "0 9 * * *"}))
    look_at("2026-01-05T15:00Z")

    home.publish(on({"kind": "cron", "id": "report", "cron": "0 12 * * *"}))
    look_at("2026-01-05T15:01Z")
    look_at("2026-01-06T12:01Z")

    assert scheduled(home, 2) == ["01-05T09:00", "01-06T12:00"]


@pytest.mark.parametrize(
    ("cron", "zone", "day", "fired"),
    [("0 0 29 2 *", "UTC", "2028-02-28", []), ("0 0 * * *", "America/Havana", "2026-11-01", ["11-01T05:00"])],
)
def test_the_scheduler_does_not_take_dagsters_faulty_shortcuts(
    home, daemons, look_at, cron, zone, day, fired
):
    set_clock(home, f"{day}T00:00Z")
    home.pass_time(-3_600)
    home.publish(on({"kind": "cron", "cron": cron, "timezone": zone}))

    for time in ("00:01", "04:01", "05:01", "06:01"):
        look_at(f"{day}T{time}Z")

    assert (scheduled(home, 0), len(daemons.ticks())) == (fired, len(fired))


def test_a_tick_that_the_filter_rejects_is_skipped(home, daemons, look_at):
    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY | {"when": "$.input.scheduled_at > '2026-01-05T02'"}))

    look_at("2026-01-05T01:00Z")
    look_at("2026-01-05T02:00Z")

    assert scheduled(home, 1) == ["01-05T02:00"]
    assert [tick.status.value for tick in daemons.ticks()] == ["SKIPPED", "SUCCESS"]


@pytest.mark.parametrize("point", ["TICK_CREATED", "RUN_CREATED", "RUN_LAUNCHED"])
def test_a_tick_that_is_cut_off_is_resumed_and_starts_one_run(home, daemons, look_at, point):
    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY))
    with kill_at(scheduler, point):
        look_at("2026-01-05T01:00Z")

    look_at("2026-01-05T01:01Z")
    daemons.supervisor.sweep()

    [run], [tick] = runs_of(home), daemons.ticks()
    if point == "RUN_LAUNCHED":
        assert tick.skip_reason == f"This tick has already started run {run.id}."
    else:
        assert (tick.status.value, tick.run_ids) == ("SUCCESS", [run.id])


def test_the_sweep_starts_a_tick_whose_launch_failed(home, daemons, look_at, monkeypatch):
    def away(*_):
        raise StoreUnavailableError("The store is away.")

    set_clock(home, "2026-01-05T00:10Z")
    home.publish(on(HOURLY))
    monkeypatch.setattr("agent_runtime.dagster.launcher.start_pending", away)
    look_at("2026-01-05T01:00Z")
    daemons.supervisor.sweep()
    assert runs_of(home) == []

    look_at("2026-01-05T01:01Z")
    daemons.supervisor.sweep()

    assert scheduled(home, 1) == ["01-05T01:00"]


def test_a_scheduler_that_has_not_yet_loaded_a_changed_time_fires_nothing_at_the_old_one(home, daemons):
    set_clock(home, "2026-01-05T08:00Z")
    home.publish(on({"kind": "cron", "id": "report", "cron": "0 9 * * *"}))
    stale = daemons.context
    home.publish(on({"kind": "cron", "id": "report", "cron": "0 12 * * *"}))

    set_clock(home, "2026-01-05T09:00Z")
    daemons.evaluate_schedules(stale)

    assert (runs_of(home), home.dagster.instance.get_runs()) == ([], [])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"cron": "61 * * * *"}, "bad minute"),
        ({"cron": "*/90 * * * *"}, "would not fire at steps of 90"),
        ({"cron": "0 */36 * * *"}, "the hour has 24 values"),
        ({"cron": "R * * * *"}, "bad minute"),
        ({"cron": "* * * * * *"}, "Give minute, hour, day, month and weekday"),
        ({"cron": "0 0 30 2 mon"}, "bad day-of-month"),
        ({"cron": "0 0 * * 5L"}, "the last day of the month"),
        ({"cron": "0 0 1 * 1#2"}, "no other day or weekday"),
        ({"timezone": "Europe/Atlantis"}, "Europe/Atlantis"),
        ({"timezone": "localtime"}, "localtime"),
    ],
)
def test_a_bad_expression_or_zone_is_refused_at_validation(home, fields, message):
    with pytest.raises(InvalidWorkflowError) as refusal:
        home.publish(on(NIGHTLY | fields))

    [problem] = refusal.value.problems
    assert message in problem.message
