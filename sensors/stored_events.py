"""Where the event trigger's occurrences come from: the store's own events."""

import asyncio
from contextlib import suppress
from dataclasses import replace

from agent_nodes.trigger_contract import Arrival
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.runs import run_document
from resources.store.database import Changes
from resources.store.events import Signal, signals_after, trigger_of_feed
from sensors.feeds import StoredFeed

LOOK_FOR_OTHER_PROCESSES_SECONDS = 1


async def deliver_events(feed: StoredFeed, name: str) -> None:
    """Deliver the next events of this name or, if there are none, wait until it is worth looking again."""
    loop, posted = asyncio.get_running_loop(), asyncio.Event()

    def notice(changes: Changes) -> None:
        if changes.has_signals:
            loop.call_soon_threadsafe(posted.set)

    with feed.app.store.listeners.listening(notice):
        arrivals, cursor = await asyncio.to_thread(_read, feed, name)
        await feed.deliver(arrivals, cursor)
        if not arrivals:
            with suppress(TimeoutError):
                await asyncio.wait_for(posted.wait(), LOOK_FOR_OTHER_PROCESSES_SECONDS)


def _read(feed: StoredFeed, name: str) -> tuple[list[Arrival], int | None]:
    owner = feed.source.organisation_id
    with feed.app.store.read() as db:
        if (trigger := trigger_of_feed(db, owner, feed.source.name)) is None:
            return [], feed.cursor
        workflow, after_signal_id = trigger
        found = signals_after(db, owner, name, max(feed.cursor or 0, after_signal_id))
    cursor = max(found, default=feed.cursor)
    allowed = {id: signal for id, signal in found.items() if signal.reaches(workflow)}
    return [_arrival(feed.app, id, signal) for id, signal in allowed.items()], cursor


def _arrival(app: AppContext, id: int, signal: Signal) -> Arrival:
    if signal.about_run_id is None:
        return Arrival(str(id), signal.payload)
    reader = replace(app.operator(), organisation_id=signal.organisation_id)
    document = run_document(app, reader, signal.about_run_id)
    return Arrival(str(id), document.model_dump(mode="json", exclude={"steps"}), is_echo=True)
