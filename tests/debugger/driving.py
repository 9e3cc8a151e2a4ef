"""Driving the debugger, in this process or through REST, and workflows that reach its points."""

import uuid

from agent_runtime.engine.breakpoints import Breakpoint, DebugOptions
from agent_runtime.services import debugger
from resources.store.records import StepKey
from tests.support.building import chain, each, node, transform


def at(point="before_step", step=None, **fields):
    return {"point": point, "stepName": step, **fields}


def place(position):
    """Write a position as in "before_step outer/inner[2]"."""
    key = StepKey(position["stepName"], position["item"])
    return f"{position['point']} {'/'.join([*position['parentPath'], str(key)])}"


def mapped(id, items, nested, **fields):
    return node(id, "map", items=items, each=each(nested), **fields)


def child(id, workflow="child", **fields):
    return node(id, "workflow", workflow=workflow, **fields)


def machine(id, **does):
    """A state machine that goes through its states once, in order."""
    names = list(does)
    ends = [{"transitions": [{"to": following}]} for following in names[1:]] + [{"final": True}]
    states = {name: {"do": each(does[name]), **end} for name, end in zip(names, ends, strict=True)}
    return node(id, "state_machine", initial=names[0], states=states)


def two_steps(**fields):
    return chain(transform("one", 1), transform("two", ["$.input", "$.vars.n"]), variables={"n": 0}, **fields)


class Debugged:
    """The debugger of a run in a `Home`. What moves the run returns where it next stops, or its status."""

    def __init__(self, run):
        self.run = run
        self._of_run = run.home.app, run.home.key, run.id

    def state(self):
        return debugger.debug_state(*self._of_run)

    def where(self):
        status = self.run.settled().status
        return place(self.state().at.model_dump()) if status == "paused" else status

    def context(self):
        self.run.settled()
        return debugger.debug_context(*self._of_run)

    def go(self, **how):
        self.run.settled()
        debugger.resume(*self._of_run, **how)
        return self.where()

    def release(self, **how):
        debugger.resume(*self._of_run, **how)

    def stops(self, **how):
        """Go on until the run is no longer paused, and return every place where it was."""
        places = [self.where()]
        while " " in places[-1]:
            assert len(places) < 200, places
            places.append(self.go(**how))
        return places[:-1]

    def pause(self):
        debugger.pause(*self._of_run)

    def break_at(self, *breakpoints):
        debugger.set_breakpoints(*self._of_run, [Breakpoint.model_validate(each) for each in breakpoints])

    def edit(self, variables=None, outputs=None, key=None):
        self.run.settled()
        app, operator, run_id = self._of_run
        debugger.edit(app, key or operator, run_id, variables or {}, outputs or {})

    def edits(self):
        return debugger.list_edits(*self._of_run)

    def snapshots(self):
        return debugger.list_snapshots(*self._of_run)


def debug(home, workflow, *breakpoints, input=..., **options):
    given = DebugOptions.model_validate({"breakpoints": breakpoints, **options})
    return Debugged(home.start(workflow, input, debug=given))


def publish(server, definition):
    name = f"debugged-{uuid.uuid4().hex[:8]}"
    server.publish(definition, name)
    return name


class Rest:
    """A run that is started through REST, and has settled. A call fails unless it has the status given."""

    def __init__(self, server, definition, debug, under="runs"):
        self._http = server.http
        started = self._http.post(
            f"/api/workflows/{publish(server, definition)}/runs?wait=30", json={"debug": debug}
        )
        assert started.is_success, started.text
        self.id = started.json()["id"]
        self._base = f"/api/{under}/{self.id}"

    def __call__(self, route, status=200, **body):
        method, _, path = route.partition(" ")
        reply = self._http.request(method, f"{self._base}/{path}".rstrip("/"), json=body or None)
        assert reply.status_code == status, reply.text
        return reply.json()

    def read(self):
        return self._http.get(f"{self._base}?wait=30").json()

    def where(self):
        return place(self("GET debug/state?wait=30")["at"])
