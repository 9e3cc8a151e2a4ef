"""Keeps one task polling each feed that a published trigger, or an open notice, listens to."""

import asyncio
import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

from sqlalchemy import select

from agent_nodes import plugins
from agent_nodes.errors import DagwrightError, NotFoundError, StepError
from agent_nodes.trigger_contract import TriggerConfig, TriggerKind, trigger_kind
from agent_nodes.values import digest
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.connections import redacting
from agent_runtime.engine.triggering import trigger_config
from resources.store import locks
from resources.store.database import StoreUnavailableError
from resources.store.home import read_hold
from resources.store.tables.catalog import connections
from resources.store.tables.triggers import triggers
from resources.store.triggers import TriggerRecord, change_feed, feeds_for_answers, read_triggers
from sensors.feeds import OnStarted, Source, StoredFeed

logger = logging.getLogger(__name__)

LOOK_FOR_CHANGES_SECONDS = 0.4
LONGEST_PAUSE_AFTER_ERRORS_SECONDS = 30
NOTE_HEALTH_EVERY_SECONDS = 60


class Listener:
    def __init__(self, app: AppContext, on_started: OnStarted, leads: Callable[[], bool]) -> None:
        self._leads = leads
        self._app = app
        self._on_started = on_started
        self._unloadable: set[int] = set()
        self._tasks: dict[Source, asyncio.Task[None]] = {}

    async def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                await self._keep_up()
            except StoreUnavailableError as outage:
                self._app.store.warn(outage)
            except Exception:
                logger.exception("The triggers could not be read; trying again")
            await asyncio.sleep(LOOK_FOR_CHANGES_SECONDS)
        await self._stop(list(self._tasks))

    async def _keep_up(self) -> None:
        wanted = self._wanted() if self._leads() else {}
        await self._stop([source for source in self._tasks if source not in wanted])
        for source in wanted.keys() - self._tasks.keys():
            feed = StoredFeed(self._app, source, wanted[source], self._on_started)
            self._tasks[source] = asyncio.create_task(self._poll_for_ever(trigger_kind(source.kind)(), feed))

    async def _stop(self, sources: list[Source]) -> None:
        tasks = [self._tasks.pop(source) for source in sources]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _wanted(self) -> dict[Source, TriggerConfig | None]:
        with self._app.store.read() as db:
            if read_hold(db):
                return {}
            listening = read_triggers(db, triggers.c.enabled)
            for_answers = feeds_for_answers(db, self._app.clock())
            rows = db.execute(
                select(connections.c.organisation_id, connections.c.name, connections.c.updated_at)
            )
            updated_at = {(row.organisation_id, row.name): row.updated_at for row in rows}

        wanted: dict[Source, TriggerConfig | None] = {}
        for owner, name in for_answers:
            kind_name, _, connection = name.partition(":")
            wanted[Source(owner, name, kind_name, connection, updated_at.get((owner, connection)))] = None
        for trigger in listening:
            try:
                wanted |= self._source(trigger, updated_at.get((trigger.organisation_id, trigger.connection)))
            except StoreUnavailableError:
                raise
            except DagwrightError as error:
                if trigger.id not in self._unloadable:
                    self._unloadable.add(trigger.id)
                    logger.warning("Trigger %s cannot listen: %s", trigger.feed, error.message)
        return wanted

    def _source(self, trigger: TriggerRecord, updated_at: float | None) -> dict[Source, TriggerConfig | None]:
        if trigger.kind not in plugins.installed(plugins.TRIGGER_KINDS):
            raise NotFoundError("trigger kind", trigger.kind)
        kind = trigger_kind(trigger.kind)
        source = Source(trigger.organisation_id, trigger.feed, trigger.kind, trigger.connection, updated_at)
        if kind.shares_connection:
            return {source: None}
        if not kind.is_polled:
            return {}
        config = trigger_config(self._app, trigger)
        return {replace(source, config_digest=digest(repr(config)), since=trigger.since): config}

    async def _poll_for_ever(self, kind: TriggerKind, feed: StoredFeed) -> None:
        failures, noted, noted_at = 0, None, 0.0
        try:
            while True:
                error: dict[str, Any] | None = None
                try:
                    # Looking the connection up can fail too, and must not end the task.
                    with redacting(None):
                        config = feed.connection.config if feed.source.connection else None
                    with redacting(config):
                        pause_seconds, failures = _seconds(await kind.poll(feed)), 0
                except StepError as failure:
                    error, failures = failure.to_json(), failures + 1
                    backoff = min(2 ** min(failures - 1, 10), LONGEST_PAUSE_AFTER_ERRORS_SECONDS)
                    pause_seconds = max(backoff, failure.retry_after_seconds or 0)
                if error != noted or abs(feed.now() - noted_at) > NOTE_HEALTH_EVERY_SECONDS:
                    noted, noted_at = error, feed.now()
                    await self._note(feed.source, error, noted_at)
                await asyncio.sleep(pause_seconds)
        finally:
            await kind.close()

    async def _note(self, source: Source, error: dict[str, Any] | None, now: float) -> None:
        if error:
            logger.warning("Trigger %s: %s", source.name, error["message"])
        change = partial(
            change_feed, organisation_id=source.organisation_id, name=source.name, error=error, checked_at=now
        )
        # If the store cannot be written to, the next delivery says so. Polling must outlive that.
        with suppress(Exception):
            await self._app.store.awrite(change, locks.feed(source.organisation_id, source.name))


def _seconds(returned: object) -> float:
    """A plugin that forgets to return would else end its task, and its trigger would still read as ok."""
    if not isinstance(returned, int | float):
        message = f"The plugin's poll must return the seconds until the next one, not {returned!r:.100}."
        raise StepError("unusable_plugin", message)
    return returned


@contextmanager
def listening(
    app: AppContext,
    on_started: OnStarted = lambda trigger, run_ids: None,
    leads: Callable[[], bool] = lambda: True,
) -> Iterator[None]:
    """Poll the home's feeds on a thread of their own, whenever this server leads."""
    stop = threading.Event()
    thread = threading.Thread(
        target=asyncio.run, args=[Listener(app, on_started, leads).run(stop)], name="triggers", daemon=True
    )
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
