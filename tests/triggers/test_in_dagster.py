import time
from contextlib import closing
from pathlib import Path

import pytest
from starlette.testclient import TestClient

from agent_nodes.trigger_contract import Arrival
from agent_runtime.engine.settings import Settings
from agent_runtime.engine.triggering import to_pending
from agent_runtime.services.app import open_app
from agent_runtime.services.workflows.publishing import check_workflow, store_version
from dagwright.dagster_ui import DagsterUi as ServedUi
from definitions.reader import Source
from resources.store import locks
from resources.store.occurrences import add_pending
from resources.store.triggers import read_triggers
from tests.dagster_ui.queries import REPOSITORY, DagsterUi
from tests.support.browser import browser_page
from tests.support.building import chain, node, transform
from tests.support.server import KEY, Server
from tests.support.waiting import until
from tests.triggers.helpers import inputs_of, on, runs_of, serve_switch, served_runs, served_triggers

STATE = """id status runs { id }
  ticks { status runIds skipReason error { message errorChain { error { message } } } }"""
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


def tick_with(server, workflow, status):
    return until(lambda: [tick for tick in ticks(server, workflow, 1) if tick["status"] == status])[0]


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


@pytest.fixture
def ui(home, daemons):
    """Dagster's GraphQL in this process, where no daemon runs until the test says so."""
    with closing(ServedUi(home.dagster, daemons.automations)) as served:
        client = TestClient(served)

        def ask(query, **variables):
            reply = client.post("/dagster/graphql", json={"query": query, "variables": variables}).json()
            assert "errors" not in reply, reply
            return reply["data"]

        yield ask


def collect(home, input):
    with home.app.store.read() as db:
        trigger = read_triggers(db)[0]
    pending = to_pending(home.app, trigger, Arrival("1", input))
    home.app.store.write(lambda db: add_pending(db, trigger, pending), locks.INSTALLATION)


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


def test_a_sensor_lists_the_runs_that_the_fast_path_started(server, name):
    server.publish(on({"kind": "event", "event": name}), name)
    by_hand = server.client.start(name)

    server.client.post_event(name)

    [run_id] = until(lambda: {run["id"] for run in served_runs(server, name)} - {by_hand.id})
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
    logged = server.http.get("/api/audit", params={"action": "trigger.switch", "subject": name}).json()
    assert [entry["details"]["enabled"] for entry in logged["items"]] == [True, False, True, False]


def test_previewing_a_tick_shows_its_run_requests_and_starts_nothing(home, daemons, ui):
    home.publish(on({"kind": "event", "event": "paid"}, YEARLY))
    collect(home, {"invoice": 7})
    result = "... on DryRunInstigationTick { evaluationResult { runRequests { runConfigYaml } } }"
    query = f"""mutation($sensor: SensorSelector!, $schedule: ScheduleSelector!) {{
      sensorDryRun(selectorData: $sensor, cursor: "") {{ {result} }}
      scheduleDryRun(selectorData: $schedule, timestamp: 1900000000) {{ {result} }} }}"""

    previews = ui(
        query,
        sensor=REPOSITORY | {"sensorName": "flow_event_1"},
        schedule=REPOSITORY | {"scheduleName": "flow_cron_2"},
    )

    [of_sensor], [of_schedule] = (each["evaluationResult"]["runRequests"] for each in previews.values())
    assert "invoice: 7" in of_sensor["runConfigYaml"]
    assert "2031-02-28T01:30:00+00:00" in of_schedule["runConfigYaml"]
    assert (runs_of(home), home.dagster.instance.get_runs()) == ([], [])
    daemons.evaluate_sensors()
    assert inputs_of(home, 1) == [{"invoice": 7}]


def test_launching_what_a_sensors_preview_shows_is_refused_but_a_copy_of_its_run_starts(home, daemons, ui):
    def launch(tags):
        job = REPOSITORY | {"jobName": "flow"}
        given = {
            "selector": job,
            "executionMetadata": {"tags": [{"key": k, "value": v} for k, v in tags.items()]},
        }
        query = (
            "mutation($it: ExecutionParams!) { launchRun(executionParams: $it) { ... on Error { message } } }"
        )
        return ui(query, it=given)["launchRun"].get("message")

    home.publish(on({"kind": "event", "event": "paid"}))
    collect(home, "once")

    assert "twice" in launch({"dagwright/occurrence": "1", "dagster/sensor_name": "flow_event_1"})
    daemons.evaluate_sensors()
    assert launch(home.dagster.instance.get_run_by_id(runs_of(home)[0].id).tags) is None
    assert [run.read().started_via for run in runs_of(home)] == ["event", "manual"]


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
        failed = tick_with(server, "flow", "FAILURE")
        fired = tick_with(server, "yearly", "SUCCESS")
        server.kill_and_restart()
        lines.write_text("one\n")

        assert "The file is gone." in str(failed["error"])
        assert tick_with(server, "flow", "SUCCESS")["runIds"] == [
            run["id"] for run in served_runs(server, "flow")
        ]
        assert "Traceback" not in server.log.read_text()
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
    [run], sensor = until(lambda: served_runs(server, "browsed")), automation(server, "browsed")["name"]

    with browser_page(server.url) as page:
        page.context.set_extra_http_headers({"Authorization": f"Bearer {KEY}"})
        page.goto("/dagster/automation")
        page.get_by_role("link", name=sensor).click()
        page.get_by_role("button", name="Runs", exact=True).click()
        page.get_by_role("link", name=run["id"][:8]).wait_for()
        page.get_by_role("row", name="Running").locator("label").click()

        until(lambda: page.wait_for_timeout(50) or served_triggers(server, "browsed")[0]["state"] == "off")
    assert automation(server, "browsed")["state"]["status"] == "STOPPED"
