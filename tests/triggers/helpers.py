"""Workflows with triggers, and the runs that those have started."""

import base64
import hmac
import time
from contextlib import contextmanager
from datetime import datetime

import pytest

from agent_runtime.services.runs import list_runs
from agent_runtime.services.triggers import list_triggers, set_enabled
from tests.support.building import chain
from tests.support.home import Run
from tests.support.waiting import until


def on(*triggers, do=(), **fields):
    definition = chain(*do, **fields)
    definition["nodes"][0]["starts_on"] = list(triggers)
    return definition


def runs_of(home, workflow="flow"):
    """Oldest first."""
    found = list_runs(home.app, home.key, workflow=workflow, limit=1_000).items
    return [Run(home, run.id) for run in reversed(found)]


def inputs_of(home, at_least, workflow="flow"):
    until(lambda: len(runs_of(home, workflow)) >= at_least)
    return [run.read().input for run in runs_of(home, workflow)]


def switch(home, enabled, workflow="flow"):
    [trigger] = list_triggers(home.app, home.key, workflow)
    set_enabled(home.app, home.key, workflow, trigger.id, enabled)


def set_clock(home, instant):
    home.pass_time(datetime.fromisoformat(instant).timestamp() - home.app.clock())


@contextmanager
def kill_at(daemon_module, point):
    """Cut a daemon's tick off at one of Dagster's crash points, with an error that nothing in it handles."""

    def crash(_, reached):
        if reached == point:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(daemon_module, "check_for_debug_crash", crash)
        yield


def served_triggers(server, workflow):
    return server.http.get(f"/api/workflows/{workflow}/triggers").json()["items"]


def served_runs(server, workflow):
    return server.http.get("/api/runs", params={"workflow": workflow}).json()["items"]


def serve_switch(server, workflow, enabled):
    path = f"/api/workflows/{workflow}/triggers/{served_triggers(server, workflow)[0]['id']}"
    return server.http.put(path, json={"enabled": enabled}).raise_for_status().json()


def serve_secret(server, name, value):
    server.http.put(f"/api/secrets/{name}", json={"value": value}).raise_for_status()


def standard_headers(secret, id, body, age_seconds=0):
    timestamp = str(int(time.time()) - age_seconds)
    key = base64.b64decode(secret.removeprefix("whsec_"))
    mac = base64.b64encode(hmac.digest(key, f"{id}.{timestamp}.".encode() + body, "sha256")).decode()
    return {"webhook-id": id, "webhook-timestamp": timestamp, "webhook-signature": f"v1,{mac}"}
