"""Runs Dagster's daemons, and writes triggers' errors as its ticks, for as long as this server leads.

Dagster's webserver and jobs, loaded when they are asked for.

Only its UI needs every workflow compiled. So starting a server and publishing take no longer with many.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import dagster as dg
from starlette.types import ASGIApp, Receive, Scope, Send

from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.dagster.triggers import ErrorTicks, with_automations
from resources.dagster_bridge.workspace import Workspace
from resources.store.database import StoreUnavailableError
from resources.store.triggers import read_triggers
from resources.store.workflows import current_version_ids
from ui_extensions.access.rules import DAGSTER

Shown = tuple[list[int], list[tuple[int, int]]]

logger = logging.getLogger(__name__)

LOOK_EVERY_SECONDS = 1


class DagsterUi:
    """A query sees each version that was stored before it, by whichever process."""

    def __init__(self, dagster: DagsterDeployment) -> None:
        self._dagster = dagster
        self._webserver: ASGIApp | None = None
        self._shown: Shown | None = None
        self._loading = asyncio.Lock()
        self.workspace = Workspace(dagster.instance, self._definitions)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async with self._loading:
            if self._webserver is None:
                # On Dagster's own thread, because two threads could meet in its import cycles.
                self._webserver = await self._dagster.run(partial(self.workspace.webserver, DAGSTER))
            if scope["path"] == f"{DAGSTER}/graphql":
                await asyncio.to_thread(self._refresh)
        await self._webserver(scope, receive, send)

    def _refresh(self) -> None:
        if self._what_to_show() != self._shown:
            self.workspace.refresh()

    def _definitions(self) -> dg.Definitions:
        if self._webserver is None:
            return dg.Definitions()
        # Dagster keeps an error here to itself. The next query then tries again.
        self._shown, current = None, self._what_to_show()
        definitions = with_automations(self._dagster.app, self._dagster.definitions())
        self._shown = current
        return definitions

    def _what_to_show(self) -> Shown:
        """Publishing a file that was only run before brings triggers, and no new version."""
        with self._dagster.app.store.read() as db:
            return current_version_ids(db), [(each.id, each.version_id) for each in read_triggers(db)]


class _Keeper:
    def __init__(self, dagster: DagsterDeployment, workspace: Workspace, leads: Callable[[], bool]) -> None:
        self._app = dagster.app
        self._dagster = dagster
        self._workspace = workspace
        self._leads = leads
        self.daemons = ExitStack()
        self._errors: ErrorTicks | None = None

    def run(self) -> None:
        while not self._app.closing.wait(LOOK_EVERY_SECONDS):
            try:
                self.follow_the_lead()
                if self._errors:
                    self._errors.show()
            except StoreUnavailableError as outage:
                self._app.store.warn(outage)
            except Exception:
                logger.exception("Dagster's daemons and ticks could not be kept up")

    def follow_the_lead(self) -> None:
        if not self._leads():
            self._errors = None
            self.daemons.close()
        elif self._errors is None:
            self._errors = ErrorTicks(self._app, self._dagster.instance.automations)
            self.daemons.enter_context(self._workspace.running_daemons())


@contextmanager
def kept_up(dagster: DagsterDeployment, leads: Callable[[], bool]) -> Iterator[ASGIApp]:
    """Give Dagster's UI."""
    ui = DagsterUi(dagster)
    keeper = _Keeper(dagster, ui.workspace, leads)
    with ui.workspace, keeper.daemons:
        keeper.follow_the_lead()
        thread = threading.Thread(target=keeper.run, name="daemons", daemon=True)
        thread.start()
        try:
            yield ui
        finally:
            dagster.app.closing.set()
            thread.join()
