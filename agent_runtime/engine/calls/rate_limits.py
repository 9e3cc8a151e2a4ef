"""Keeps a call within the rate limits of its tool, connection or model.

The counting and the queues are in `resources.store.rate_limits`. This module finds the limits that apply, and
suspends the step while there is no room.
"""

import asyncio
import uuid
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self, TypeVar

from agent_nodes.errors import RefusedError, StepError
from agent_nodes.rate_limit import RateLimit
from agent_runtime.engine.connections import read_decrypted
from agent_runtime.engine.execution import Execution
from agent_runtime.engine.models import choose_model
from agent_runtime.engine.replay import Replay, Suspended
from resources.store import locks, rate_limits
from resources.store.call_kinds import RATE_LIMIT, CallKind
from resources.store.database import POLL_SECONDS, Connection
from resources.store.rate_limits import Queue, Request, Waiter
from resources.store.records import CallRecord

T = TypeVar("T")


@dataclass(frozen=True)
class Limit:
    kind: str
    name: str
    rate: RateLimit
    workflow_id: int | None = None

    def __str__(self) -> str:
        return f'The {self.kind} "{self.name}" allows {self.rate}.'


def tool_limits(execution: Execution, name: str) -> list[Limit]:
    """Return the tool's own limit and then its connection's, so that all calls queue in the same order."""
    config, version = execution.workflow.tools[name], execution.version
    if (path := execution.workflow.path_of_tool(name))[0] == "workflows":
        # A private child's own tool is counted apart from any other of its name in the file.
        name = f"{path[1]}.{name}"
    owner = None if ("tool", name) in version.borrowed else version.workflow_id
    own = [Limit("tool", name, config.rate_limit, owner)] if config.rate_limit else []
    return own + connection_limits(execution, getattr(config, "connection", None))


def connection_limits(execution: Execution, name: str | None) -> list[Limit]:
    # A connection that cannot be read is reported by the call that opens it.
    with suppress(StepError):
        document = name and read_decrypted(execution.app, execution.run.organisation_id, name, "ciphertext")
        if name and document and (rate := document.get("rate_limit")):
            return [Limit("connection", name, RateLimit.model_validate(rate))]
    return []


def model_limits(execution: Execution, name: str) -> list[Limit]:
    config = choose_model(execution.app, execution.run.organisation_id, name, execution.policy)
    return [Limit("model", name, config.rate_limit)] if config and config.rate_limit else []


def stop_waiting(replay: Replay, call_key: str) -> None:
    """Take a call out of the queues, if it is in any."""
    if timer := replay.recorded(_timer_key(call_key)):
        run, now = replay.execution.run, replay.execution.app.clock()
        leave = partial(rate_limits.leave, waiter=Waiter(run.id, timer.position), now=now)
        replay.execution.journal.defer(leave, locks.rate_limits(run.organisation_id))
        _end_wait(replay, timer)


def _timer_key(call_key: str) -> str:
    return f"{call_key}:{RATE_LIMIT}"


def _end_wait(replay: Replay, timer: CallRecord) -> None:
    timer.discarded = True
    replay.succeed(timer, None)


class Admission:
    """Admits the requests of one call, in one pass through a step's code.

    Entering it counts a request, or raises `Suspended`. The call then has a place in a queue and a timer in
    the journal, so it waits as a `wait` node does: across crashes, with no slot, and outside its timeout.
    Leaving it records that the request has arrived.

    `find_limits` is called on entry, so a call that is only replayed reads nothing.
    """

    def __init__(self, replay: Replay, call_key: str, find_limits: Callable[[], list[Limit]]) -> None:
        self._replay = replay
        self._call_key = call_key
        self._find_limits = find_limits
        self._run = replay.execution.run
        self._journal = replay.execution.journal
        self._clock = replay.execution.app.clock
        self._lock = locks.rate_limits(self._run.organisation_id)
        self._limits: dict[Queue, RateLimit] = {}
        self._unanswered: Request | None = None

    async def __aenter__(self) -> Self:
        await self._admit()
        return self

    async def __aexit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # A key that may not make the call must not be able to use up the limit for others.
        self._end_request(
            rate_limits.withdraw if isinstance(error, RefusedError) else rate_limits.note_arrival
        )

    def note_arrival(self) -> None:
        """Begin the request's window now, because its reply has begun."""
        self._end_request(rate_limits.note_arrival)

    async def next_page(self, call: CallRecord) -> None:
        """Admit the call's next page. If that has to wait, the call later resumes from its saved pages."""
        self.note_arrival()
        try:
            await self._admit()
        except Suspended:
            # Nothing is under way between pages, so a crash now must not make the call look interrupted.
            self._replay.wait(call)
            raise

    async def next_request(self) -> None:
        """Wait until the call may make a further request, such as for a redirect.

        The call cannot be resumed from here, so it waits in memory, and goes ahead of the queue.
        """
        self.note_arrival()
        if not self._limits:
            return
        admit = partial(rate_limits.admit_ahead_of_queue, request=self._new_request())
        while free_at := await self._transact(admit):  # noqa: ASYNC110
            # Ask again before then, since a reply to another call may bring that time forward.
            await asyncio.sleep(min(free_at - self._clock(), POLL_SECONDS))

    async def _admit(self) -> None:
        replay, app = self._replay, self._replay.execution.app
        if timer := replay.recorded(_timer_key(self._call_key)):
            with app.store.read() as db:
                if not rate_limits.is_due(db, self._waiter(timer), self._clock()):
                    raise Suspended
        # A workflow's test calls stand-ins, and no server.
        found = self._find_limits() if app.tool_stand_ins is None else []
        owner = self._run.organisation_id
        self._limits = {Queue.of(owner, each.kind, each.name, each.workflow_id): each.rate for each in found}
        if not self._limits:
            stop_waiting(replay, self._call_key)
            return
        request = self._new_request()
        if timer is None:
            if await self._transact(partial(rate_limits.admit_at_once, request=request)):
                return
            timer = replay.new_call(_timer_key(self._call_key), CallKind.TIMER, name=RATE_LIMIT)
        # This is what the run page shows. Saving it clears the timer's due time, which `admit` sets again.
        if (shown := {"reason": " ".join(map(str, found))}) != timer.request:
            timer.status, timer.request = "waiting", shown
            self._journal.save_call(timer)
        if await self._transact(partial(rate_limits.admit, request=request, waiter=self._waiter(timer))):
            _end_wait(replay, timer)
        else:
            self._unanswered = None
            raise Suspended

    def _new_request(self) -> Request:
        self._unanswered = Request(uuid.uuid4().hex, self._run.id, self._limits)
        return self._unanswered

    def _end_request(self, record: Callable[[Connection, Request, float], None]) -> None:
        request, self._unanswered, now = self._unanswered, None, self._clock()
        if request:
            self._journal.defer(lambda db: record(db, request, now), self._lock)

    async def _transact(self, change: Callable[..., T]) -> T:
        """Run a change with the time at which it has the lock, which may be much later than now."""
        return await self._journal.transact(lambda db: change(db, now=self._clock()), self._lock)

    def _waiter(self, timer: CallRecord) -> Waiter:
        return Waiter(self._run.id, timer.position)
