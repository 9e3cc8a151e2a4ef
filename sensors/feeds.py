"""The `Feed` that a trigger kind polls with."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from agent_nodes.connection_contract import Connection
from agent_nodes.errors import NotFoundError, StepError
from agent_nodes.reach import Reach
from agent_nodes.trigger_contract import Arrival, Asked, TriggerConfig
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.connections import open_connection
from agent_runtime.engine.policy import organisation_reach
from agent_runtime.engine.triggering import add_triggered, sort_arrivals
from agent_runtime.services.decisions import Submission, answer_notice, read_choice
from resources.store import locks
from resources.store.database import Connection as Database
from resources.store.decisions import DecisionRecord, NoticeRecord
from resources.store.organisations import read_rights
from resources.store.tables.triggers import triggers
from resources.store.triggers import TriggerRecord, add_skips, change_feed, read_feed, read_triggers

OnStarted = Callable[[TriggerRecord, list[str]], None]
"""Told which runs a trigger has just started. It must return at once."""


@dataclass(frozen=True)
class Source:
    """What a feed reads. When any of it changes, the feed begins anew."""

    organisation_id: int
    name: str
    kind: str
    connection: str | None
    connection_updated_at: float | None
    config_digest: str | None = None
    since: float = 0


def start_runs(
    app: AppContext,
    listening: Sequence[TriggerRecord],
    arrivals: Sequence[Arrival],
    on_started: OnStarted,
    with_them: Callable[[Database], None] = lambda _: None,
) -> list[str]:
    """Return the run of each occurrence that passes its trigger's filter, be it new or from before."""
    prepared, skipped = sort_arrivals(app, listening, arrivals)

    def add(db: Database) -> list[str]:
        with_them(db)
        for trigger, skips in skipped.items():
            add_skips(db, trigger, skips)
        return [add_triggered(db, each) for each in prepared]

    needed = locks.NONE.union(
        *(locks.feed(trigger.organisation_id, trigger.feed) for trigger in listening),
        *(locks.start_of(each.run) | locks.occurrences(each.run.workflow_id) for each in prepared),
    )
    run_ids = app.store.write(add, needed)
    started: defaultdict[TriggerRecord, list[str]] = defaultdict(list)
    for each, run_id in zip(prepared, run_ids, strict=True):
        if run_id == each.run.id:
            started[each.trigger].append(run_id)
    for trigger, new in started.items():
        on_started(trigger, new)
    return run_ids


class StoredFeed:
    def __init__(
        self, app: AppContext, source: Source, config: TriggerConfig | None, on_started: OnStarted
    ) -> None:
        self.app = app
        self.source = source
        self.config = config
        self.now = app.clock
        self._on_started = on_started
        with app.store.read() as db:
            self.cursor = read_feed(db, source.organisation_id, source.name).cursor
            # A shared feed has no switch of its own, and is as old as its oldest trigger.
            switched_on = (trigger.since for trigger in self._listening(db))
            self.since = source.since or min(switched_on, default=self.now())

    @property
    def connection(self) -> Connection:
        if self.source.connection is None:
            raise StepError("missing_connection", "This trigger names no connection.")
        return open_connection(self.app, self.source.organisation_id, self.source.connection, self._hosts())

    @property
    def reach(self) -> Reach:
        return replace(organisation_reach(self.app.store, self.source.organisation_id), hosts=self._hosts())

    async def deliver(self, arrivals: Sequence[Arrival], cursor: Json) -> None:
        if arrivals or cursor != self.cursor:
            await asyncio.to_thread(self._deliver, arrivals, cursor)
            self.cursor = cursor

    async def asked(self, token: str) -> Asked:
        notice, decision, _ = self._choice(token)
        return Asked(notice.recipient, decision.question.names_and_addresses, decision.status == "open")

    async def answer(self, token: str, name: str) -> str:
        notice, _, chosen = self._choice(token)
        await asyncio.to_thread(answer_notice, self.app, notice, name, chosen)
        return chosen.outcome

    def _deliver(self, arrivals: Sequence[Arrival], cursor: Json) -> None:
        owner, name = self.source.organisation_id, self.source.name
        with self.app.store.read() as db:
            listening = self._listening(db)
            awaits_answers = (read_feed(db, owner, name).listen_until or 0) > self.now()
        if not listening and not awaits_answers:
            # Moving the cursor would lose what has arrived for when it is switched on again.
            raise StepError("switched_off", "The trigger was switched off.")
        start_runs(
            self.app,
            listening,
            arrivals,
            self._on_started,
            lambda db: change_feed(db, owner, name, cursor=cursor),
        )

    def _hosts(self) -> tuple[str, ...] | None:
        """A feed is read once for all its triggers, so it may go wherever the key of any of them may."""
        with self.app.store.read() as db:
            key_ids = {trigger.key_id for trigger in self._listening(db)}
            listed = [read_rights(db, key_id, self.now()).key.policy.hosts for key_id in key_ids]
        # With no trigger it awaits answers to a notice, which a key was allowed to send there.
        if not listed or None in listed:
            return None
        return tuple(sorted({host for hosts in listed for host in hosts or ()}))

    def _listening(self, db: Database) -> list[TriggerRecord]:
        own = triggers.c.organisation_id == self.source.organisation_id, triggers.c.feed == self.source.name
        return read_triggers(db, *own, triggers.c.enabled)

    def _choice(self, token: str) -> tuple[NoticeRecord, DecisionRecord, Submission]:
        notice, decision, chosen = read_choice(self.app, token)
        is_ours = (notice.organisation_id, notice.connection) == (
            self.source.organisation_id,
            self.source.connection,
        )
        if not is_ours:
            raise NotFoundError("notice", "with this id")
        return notice, decision, chosen
