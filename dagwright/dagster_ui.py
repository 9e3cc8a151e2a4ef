"""Dagster's webserver, which is loaded by the first request for it.

Only this UI needs every workflow compiled, so starting a server and publishing stay fast with many workflows.
"""

import asyncio

import dagster as dg
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_runtime.dagster.deployment import DagsterDeployment
from resources.dagster_bridge.workspace import Workspace
from resources.store.triggers import read_triggers
from resources.store.workflows import current_version_ids
from sensors.automations import TriggerAutomations
from ui_extensions.access.rules import DAGSTER

Shown = tuple[list[int], list[tuple[int, int]]]
"""The ids of the current versions, and each trigger's id with that of its version."""


class DagsterUi:
    """The ASGI app under /dagster. It owns the webserver's workspace, and runs on the server's event loop.

    Before each GraphQL request it reloads the definitions if they have changed. So a query sees every version
    that was stored before it, by whichever process.
    """

    def __init__(self, dagster: DagsterDeployment, automations: TriggerAutomations) -> None:
        self._dagster = dagster
        self._automations = automations
        self._webserver: ASGIApp | None = None
        self._shown: Shown | None = None
        self._loading = asyncio.Lock()
        self._workspace = Workspace(dagster.instance, self._definitions)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._loading:
            if self._webserver is None:
                # On Dagster's own thread, because two threads could deadlock in its import cycles.
                loading = self._dagster.thread.submit(self._workspace.webserver, DAGSTER)
                self._webserver = await asyncio.wrap_future(loading)
            if scope["path"] == f"{DAGSTER}/graphql":
                await asyncio.to_thread(self._refresh)
        await self._webserver(scope, receive, send)

    def close(self) -> None:
        self._workspace.close()

    def _refresh(self) -> None:
        if self._what_to_show() != self._shown:
            self._workspace.refresh()

    def _definitions(self) -> dg.Definitions:
        if self._webserver is None:
            return dg.Definitions()
        # Dagster catches an error from here. With `_shown` unset, the next query tries again.
        self._shown, current = None, self._what_to_show()
        definitions = self._automations.added_to(self._dagster.definitions())
        self._shown = current
        return definitions

    def _what_to_show(self) -> Shown:
        """Triggers count too: publishing a version that was only run before adds them, but no version."""
        with self._dagster.app.store.read() as db:
            return current_version_ids(db), [(each.id, each.version_id) for each in read_triggers(db)]
