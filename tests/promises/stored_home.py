"""Stores a home as this release leaves it: `python -m tests.promises.stored_home`.

Every later release must open what is in `homes/`, so a folder there is never written again.
"""

import json
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

from agent_runtime.engine.breakpoints import DebugOptions
from agent_runtime.services.connections import put_connection
from agent_runtime.services.keys import NewKey, create_key
from agent_runtime.services.maintenance.backups import DAGSTER_DATABASES, DAGSTER_IS_MADE, JOURNAL
from agent_runtime.services.organisations import NewMember, add_member
from agent_runtime.services.triggers import list_triggers
from definitions.reader import Source
from tests.debugger.driving import Debugged, at
from tests.support.building import call, chain, decision, node, prompt, transform
from tests.support.home import Home
from tests.support.remote import Remote

HOMES = Path(__file__).with_name("homes")
MADE_AT = datetime(2026, 1, 1, tzinfo=UTC).timestamp()
ENCRYPTION_KEY = "bm90LWEtc2VjcmV0LW9ubHktZm9yLXRoZS10ZXN0cyE="
PASSWORD = "a member's password"
DAY_SECONDS = 86_400

# The service's port differs each time, and a secret is what a run looks up anew.
URL = "{{ secrets.service }}/{{ input.path }}"
TOOLS = {
    "get": {"kind": "http", "url": URL},
    "post": {"kind": "http", "method": "POST", "url": URL, "headers": {"X-Token": "{{ secrets.token }}"}},
    "approval": {"kind": "workflow", "workflow": "approval"},
}
APPROVAL = chain(decision("review"), transform("verdict", "$.input.outcome"))
AGENT = chain(
    node("advise", "agent", agent="adviser", message="Advise."),
    agents={"adviser": {"tools": ["get", "approval"]}},
    tools=TOOLS,
)
TIMER = chain(call("order"), node("rest", "wait", seconds=DAY_SECONDS), call("ship"), tools=TOOLS)
PAUSED = chain(
    prompt("draft"), transform("sign", "{{ input }} {{ vars.name }}"), variables={"name": "nobody"}
)
HOOKED = chain()
HOOKED["nodes"][0]["starts_on"] = [{"kind": "webhook"}]


class HomeAt(Home):
    """Its clock begins at an instant of the test's choice, before the worker looks at any run."""

    def __init__(self, instant, folder, remote):
        self._instant = instant
        super().__init__(folder, remote, encryption_key=ENCRYPTION_KEY)

    def start_worker(self):
        self.pass_time(self._instant - self.app.clock())
        super().start_worker()


def adviser(request):
    """Looks something up and asks for an approval in one turn, and then repeats what it was told."""
    if not request.get("tools"):
        return "Regards,"
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    return " ".join(results) or [("get", {"path": "customer"}), ("approval", {})]


def fill(home):
    """Return what only the home's users know."""
    app, operator = home.app, home.key
    home.remote.model = adviser
    home.set_secret("service", home.remote.url)
    home.set_secret("token", "the secret's value")
    shop = {"kind": "api", "base_url": "https://shop.example", "token": "the connection's token"}
    put_connection(app, operator, "shop", Source.of(shop))
    add_member(app, operator, NewMember(name="member", role="decider", password=PASSWORD))
    key = create_key(app, operator, NewKey(name="program", capabilities=["read", "runs"]))
    workflows = {"approval": APPROVAL, "agent": AGENT, "timer": TIMER, "paused": PAUSED, "hooked": HOOKED}
    for name, definition in workflows.items():
        home.publish(definition, name)

    stop = DebugOptions.model_validate({"pause_on_entry": False, "breakpoints": [at(step="sign")]})
    runs = {"agent": home.start("agent"), "timer": home.start("timer")}
    runs["paused"] = home.start("paused", debug=stop)
    Debugged(runs["paused"]).edit({"name": "the editor"})
    runs["agent"].decision("review")
    statuses = [run.parked().status for run in (*runs["agent"].children(), *runs.values())]
    assert statuses == ["waiting", "waiting", "waiting", "paused"]
    [hook] = list_triggers(app, operator, "hooked")
    return {"token": key.token, "hook": hook.url, "runs": {name: run.id for name, run in runs.items()}}


def store(stored):
    with TemporaryDirectory() as scratch:
        with Remote() as remote, HomeAt(MADE_AT, Path(scratch), remote) as home:
            known = fill(home)
        stored.mkdir(parents=True)
        (stored / "known.json").write_text(json.dumps(known, indent=1) + "\n")
        for name in (JOURNAL, *DAGSTER_DATABASES):
            with closing(sqlite3.connect(Path(scratch) / name)) as db:
                _dump(stored, name).write_text("\n".join(db.iterdump()) + "\n", "utf-8")


def unpack(stored, folder):
    """Return what only the home's users know."""
    for name in (JOURNAL, *DAGSTER_DATABASES):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / name)) as db:
            db.executescript(f"PRAGMA journal_mode=WAL; {_dump(stored, name).read_text('utf-8')}")
    (folder / DAGSTER_IS_MADE).touch()
    return json.loads((stored / "known.json").read_text())


def _dump(stored, database):
    return stored / f"{Path(database).stem}.sql"


if __name__ == "__main__":
    if (stored := HOMES / version("dagwright")).exists():
        sys.exit(f"{stored} is there already, and later releases must open it as it is.")
    store(stored)
