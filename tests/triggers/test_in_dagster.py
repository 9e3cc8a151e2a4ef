import time
from pathlib import Path

import pytest

from agent_runtime.dagster.triggers import NOT_EVALUATED
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from agent_runtime.services.workflows.publishing import check_workflow, store_version
from definitions.reader import Source
from tests.dagster_ui.queries import REPOSITORY, DagsterUi
from tests.support.browser import browser_page
from tests.support.building import chain, node, transform
from tests.support.server import KEY, Server
from tests.support.waiting import until
from tests.triggers.helpers import on, serve_switch, served_runs, served_triggers

STATE = """id status runs { id } ticks { status runIds skipReason error { message className } }"""
SHOWN = f"""query($in: RepositorySelector!) {{ repositoryOrError(repositorySelector: $in) {{
  ... on Repository {{
    sensors {{ name targets {{ pipelineName }} state: sensorState {{ {STATE} }} }}
    schedules {{ name pipelineName cronSchedule executionTimezone
      state: scheduleState {{ {STATE} nextTick {{ timestamp }} }} }} }} }} }}"""
YEARLY = {"kind": "cron", "cron": "30 2 L 2 *", "timezone": "Europe/Amsterdam"}


def automations(server, workflow):
    found = server.graphql(SHOWN, **{"in": REPOSITORY})["repositoryOrError"]
    return [each for each in found["sensors"] + found["schedules"] if each["name"].startswith(f"{workflow}_")]


def automation(server, workflow):
    [shown] = until(lambda: automations(server, workflow))
    return shown


def ticks(server, workflow, at_least):
    """Oldest first."""
    until(lambda: len(automation(server, workflow)["state"]["ticks"]) >= at_least)
    return automation(server, workflow)["state"]["ticks"][::-1]


def flip(server, shown, enabled):
    kind = "Schedule" if "cronSchedule" in shown else "Sensor"
    if enabled:
        query = (
            f"mutation($it: {kind}Selector!) {{ start{kind}({kind.lower()}Selector: $it) {{ __typename }} }}"
        )
        server.graphql(query, it=REPOSITORY | {f"{kind.lower()}Name": shown["name"]})
    else:
        stop = "stopRunningSchedule" if kind == "Schedule" else "stopSensor"
        server.graphql(
            f"mutation($id: String) {{ {stop}(id: $id) {{ __typename }} }}", id=shown["state"]["id"]
        )


def test_publishing_adds_and_removes_sensors_and_schedules(server, name):
    server.publish(
        on({"kind": "event", "event": name}, YEARLY, {"kind": "webhook"}, {"kind": "manual"}), name
    )
    ids = [trigger["id"] for trigger in served_triggers(server, name)]

    sensor, schedule = until(lambda: automations(server, name))

    assert (sensor["name"], sensor["targets"]) == (f"{name}_event_{ids[0]}", [{"pipelineName": name}])
    assert (schedule["name"], schedule["pipelineName"]) == (f"{name}_cron_{ids[1]}", name)
    assert (schedule["cronSchedule"], schedule["executionTimezone"]) == ("30 2 L 2 *", "Europe/Amsterdam")
    assert schedule["state"]["nextTick"]
    assert sensor["state"]["status"] == schedule["state"]["status"] == "RUNNING"

    server.publish(on(), name)

    until(lambda: not automations(server, name))


def test_a_sensor_shows_a_tick_and_the_run_for_each_event(server, name):
    server.publish(on({"kind": "event", "event": name}), name)
    by_hand = server.client.start(name)

    server.client.post_event(name)

    [tick] = ticks(server, name, 1)
    [run_id] = {run["id"] for run in served_runs(server, name)} - {by_hand.id}
    assert (tick["status"], tick["runIds"]) == ("SUCCESS", [run_id])
    assert DagsterUi(server).ended(run_id).status == DagsterUi(server).ended(by_hand.id).status == "SUCCESS"
    assert automation(server, name)["state"]["runs"] == [{"id": run_id}]


@pytest.mark.parametrize("trigger", [{"kind": "event", "event": "never"}, YEARLY], ids=["sensor", "schedule"])
def test_dagster_and_the_api_share_one_switch(server, name, trigger):
    server.publish(on(trigger), name)
    shown = automation(server, name)

    def both():
        return automation(server, name)["state"]["status"], served_triggers(server, name)[0]["enabled"]

    flip(server, shown, False)
    assert both() == ("STOPPED", False)
    serve_switch(server, name, True)
    assert both() == ("RUNNING", True)
    serve_switch(server, name, False)
    assert both() == ("STOPPED", False)
    flip(server, shown, True)
    assert both() == ("RUNNING", True)


def test_previewing_a_tick_starts_nothing(server, name):
    server.publish(on({"kind": "event", "event": name}, YEARLY), name)
    sensor, schedule = until(lambda: automations(server, name))
    result = "... on DryRunInstigationTick { evaluationResult { skipReason } } ... on Error { message }"
    query = f"""mutation($sensor: SensorSelector!, $schedule: ScheduleSelector!) {{
      sensorDryRun(selectorData: $sensor, cursor: "") {{ {result} }}
      scheduleDryRun(selectorData: $schedule, timestamp: 1900000000) {{ {result} }} }}"""

    previews = server.graphql(
        query,
        sensor=REPOSITORY | {"sensorName": sensor["name"]},
        schedule=REPOSITORY | {"scheduleName": schedule["name"]},
    )

    assert list(previews.values()) == [{"evaluationResult": {"skipReason": NOT_EVALUATED}}] * 2
    assert served_runs(server, name) == []


@pytest.mark.kills
def test_a_plugins_trigger_and_a_missed_cron_tick_show_across_a_kill(tmp_path):
    plugin, lines = tmp_path / "lines-1.dist-info", tmp_path / "lines.txt"
    plugin.mkdir()
    (plugin / "METADATA").write_text("Name: lines\nVersion: 1\n")
    (plugin / "entry_points.txt").write_text("[dagwright.triggers]\nlines = plugin_trigger:LinesTrigger\n")
    server = Server(tmp_path)
    server.command.env["PYTHONPATH"] = f"{tmp_path}:{Path(__file__).parent}"
    with open_app(Settings(home=server.command.home), clock=lambda: time.time() - 400 * 86_400) as last_year:
        key = last_year.operator()
        checked = check_workflow(last_year, key, Source.of(on(YEARLY)), name="yearly")
        store_version(last_year, key, checked, publish=True)

    with server:
        server.publish(on({"kind": "lines", "path": str(lines)}))
        [failed] = ticks(server, "flow", 1)
        [fired] = ticks(server, "yearly", 1)
        server.kill_and_restart()
        lines.write_text("")
        ticks(server, "flow", 2)
        lines.write_text("one\n")

        assert failed["error"] == {"message": "The file is gone.", "className": "no_file"}
        assert [tick["status"] for tick in ticks(server, "flow", 3)] == ["FAILURE", "SKIPPED", "SUCCESS"]
        assert ticks(server, "yearly", 1) == [fired]
        assert [run["id"] for run in served_runs(server, "yearly")] == fired["runIds"]
        assert until(lambda: automation(server, "yearly")["state"]["runs"]) == [{"id": fired["runIds"][0]}]


def test_a_run_says_which_event_it_waits_for(server, name):
    server.publish(chain(node("payment", "wait", event=name, deadline_seconds=600)), name)
    run, ui = server.client.start(name), DagsterUi(server)

    assert ui.waiting(run.id).tags["dagwright/waiting_for"] == f'payment: the event "{name}"'

    server.client.post_event(name)

    assert "dagwright/waiting_for" not in ui.ended(run.id).tags


def test_a_run_is_tagged_while_the_debugger_holds_it(server, name):
    server.publish(chain(transform("one"), node("pause", "wait", seconds=600)), name)
    debug = {"breakpoints": [{"point": "before_step", "stepName": "one"}]}
    run_id = server.http.post(f"/api/workflows/{name}/runs", json={"debug": debug}).json()["id"]
    ui = DagsterUi(server)

    until(lambda: (run := ui.run(run_id)) and "dagwright/paused" in run.tags)
    assert ui.run(run_id).tags["dagwright/paused"] == f"{server.url}/runs/{run_id}"
    server.http.post(f"/api/runs/{run_id}/debug/continue").raise_for_status()

    assert "dagwright/paused" not in ui.waiting(run_id).tags
    server.client.cancel(run_id)


@pytest.mark.browser
def test_the_automation_page_lists_a_trigger_and_switches_it_off(server):
    server.publish(on({"kind": "event", "event": "seen"}), "browsed")
    server.client.post_event("seen")
    [tick], sensor = ticks(server, "browsed", 1), automation(server, "browsed")["name"]

    with browser_page(server.url) as page:
        page.context.set_extra_http_headers({"Authorization": f"Bearer {KEY}"})
        page.goto("/dagster/automation")
        page.get_by_role("link", name=sensor).click()
        page.get_by_role("link", name=tick["runIds"][0][:8]).wait_for()
        page.get_by_role("row", name="Running").locator("label").click()

        until(lambda: page.wait_for_timeout(50) or served_triggers(server, "browsed")[0]["state"] == "off")
    assert automation(server, "browsed")["state"]["status"] == "STOPPED"
