"""The one way to wait and to do a thing once: calls that are journaled under stable keys."""

import asyncio
import random
from collections import Counter
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NoReturn

from agent_nodes.contract import NodeConfig
from agent_nodes.errors import OUTCOME_UNKNOWN, StepError, is_refusal
from agent_nodes.values import Json, check_value, digest
from agent_runtime.engine.execution import Execution
from agent_runtime.engine.policy import NOTHING, Clearance, Needs
from agent_runtime.engine.scopes import LocalChanges
from resources.concurrency import Slots
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.records import OPEN_CALL, CallRecord, StepRecord
from resources.store.steps import save_calls

RETRY = "retry"

BEFORE_UPGRADE = "before-upgrade/"
"""A migration puts this before the digest of a question, a model's turn or a timer in an open run.

The new release may print a number in it otherwise. What was asked then, and the answer, still stand.
"""

LONGEST_BUSY_BACKOFF_SECONDS = 60
LONGEST_BUSY_RETRY_AFTER_SECONDS = 3_600


class Suspended(BaseException):
    """A call's answer is not there yet. Not an `Exception`, so that a node's `except` lets it pass."""


class Paused(Suspended):
    """The debugger holds the step at a checkpoint."""


class Stopped(BaseException):
    """No call may begin, because the worker is shutting down or the run has expired. The step stays open."""


def not_repeated(error: StepError) -> StepError:
    """Return the error of a call that is not idempotent and may have taken effect, which nothing retries."""
    message = (
        f"{error.message} It may have taken effect and is not idempotent, so it was not repeated."
        " Find out whether it did before you restart the run."
    )
    return StepError(error.code, message, details=error.details, outcome_unknown=True)


class Replay:
    """One pass through a step's code, or through a parallel branch or a nested node in it."""

    clearance: Clearance
    """That of the call which is being performed."""

    def __init__(self, execution: Execution, step: StepRecord, config: NodeConfig) -> None:
        self.execution = execution
        self.step = step
        self.config = config
        self.local = LocalChanges()
        self.deadline: float | None = None
        """When the attempt times out, on the monotonic clock."""
        self._journal = execution.journal
        self.prefix = ""
        self._calls = 0
        self._logs: Counter[str] = Counter()
        self._raised: dict[StepError, CallRecord] = {}
        self._trunk: Replay | None = None

    def branch(self) -> "Replay":
        branch = Replay(self.execution, self.step, self.config)
        branch.prefix, branch.local, branch._raised = f"{self._next_key()}.", self.local, self._raised
        branch.deadline, branch._trunk = self.deadline, self
        return branch

    def inside(self, call: CallRecord, config: NodeConfig) -> "Replay":
        """Begin a pass through a nested node. What it sets stays its own until it has succeeded."""
        inner = Replay(self.execution, self.step, config)
        inner.prefix, inner.local = f"{call.key}.", copy(self.local)
        return inner

    def next_call(
        self, kind: CallKind, arguments: Json, *, name: str | None = None
    ) -> tuple[CallRecord, bool]:
        """Return the next call, and whether it is new. A new one is not saved yet.

        Leave defaults out of the arguments, or a field added in a later release breaks the runs that wait.
        """
        key, fingerprint = self._next_key(), digest([name, arguments])
        call = self._journal.calls[self.step.key].get(key)
        if call is None:
            if self._trunk is not None and self._trunk._continued_before_upgrade:
                # Its input was refused then, and the model that was told so may have made up for it.
                message = (
                    f"Call {key} of this step ({kind}) was refused before the upgrade, so it was not made."
                )
                raise StepError("replay_diverged", message)
            return self.new_call(key, kind, fingerprint, name), True
        if (call.kind, call.digest.removeprefix(BEFORE_UPGRADE)) != (kind, fingerprint):
            if call.position < self.step.position:
                # It is from before a restart, or before the debugger had the step begin again.
                call.discarded = True
                self._journal.save_call(call)
                return self.new_call(key, kind, fingerprint, name), True
            if call.kind == kind and call.digest.startswith(BEFORE_UPGRADE):
                return call, False
            raise StepError(
                "replay_diverged",
                f"Call {key} of this step ({kind}) differs from the one that it made before it was suspended"
                f" ({call.kind}). A node must make the same calls each time that it is entered.",
            )
        return call, False

    @property
    def is_caught_up(self) -> bool:
        """Whether the next call is one that the journal does not have."""
        return f"{self.prefix}{self._calls + 1}" not in self._journal.calls[self.step.key]

    @property
    def _continued_before_upgrade(self) -> bool:
        """Whether the call after this pass's branches had been made already, so that they had all ended."""
        call = self.recorded(f"{self.prefix}{self._calls + 1}")
        return (
            call is not None
            and call.digest.startswith(BEFORE_UPGRADE)
            and call.position >= self.step.position
        )

    def new_call(
        self, key: str, kind: CallKind, fingerprint: str = "", name: str | None = None
    ) -> CallRecord:
        return CallRecord(
            node=self.step.node,
            item=self.step.item,
            key=key,
            attempt=self.step.attempts,
            kind=kind,
            name=name,
            digest=fingerprint,
            status="started",
            position=self._journal.next_position(),
            started_at=self.execution.app.clock(),
        )

    async def perform(
        self,
        call: CallRecord,
        is_new: bool,
        work: Callable[[], Awaitable[Json]],
        *,
        idempotent: bool,
        needs: Needs = NOTHING,
        slots: Slots | None = None,
        has_own_timeout: bool = False,
    ) -> Json:
        """Make a call that reaches outside the run, unless the journal has its answer.

        The call waits for one of the `slots`, and only then is it checked against the run's key, journaled
        as begun, and made. So a call that a shutdown finds waiting is made later, as if for the first time.
        """
        if call.status != "started":
            return self.recorded_result(call)
        call.idempotent = idempotent
        if not is_new and not idempotent:
            cause = f'The call of "{call.name or call.kind}" was under way when its worker stopped.'
            self.fail(call, not_repeated(StepError("interrupted", cause)))
        self._wait_while_busy(call)
        execution, run = self.execution, self.execution.run
        # Children share their parent's turn, so that a large map of them cannot starve other runs.
        async with (slots or execution.shared.requests).take(run.workflow_id, run.parent_id or run.id):
            if execution.shared.draining or execution.has_expired:
                raise Stopped
            call.started_at = execution.app.clock() if is_new else call.started_at
            self._journal.save_call(call)
            try:
                self.clearance = await execution.permit.clear(
                    needs, self._journal.transact, partial(self._store_refused, call)
                )
                result = await (
                    work() if has_own_timeout else self.with_deadline(call.name or call.kind, work)
                )
                self._check_reply(result)
            except StepError as error:
                self._fail_or_pause(call, error)
            finally:
                execution.permit.invalidate()
        self.reset_busy_retries(call)
        return self.succeed(call, result)

    def reset_busy_retries(self, call: CallRecord) -> int:
        """Forget that the call's server was busy. Return how many retries that had taken."""
        if (pause := self._busy_pause(call)) is None:
            return 0
        pause.discarded = True
        self._journal.save_call(pause)
        return int(pause.request["retries"])

    def recorded(self, key: str) -> CallRecord | None:
        return self._journal.calls[self.step.key].get(key)

    def recorded_result(self, call: CallRecord) -> Json:
        """Give again what an ended call gave."""
        if call.error is not None:
            self._raise(call, StepError.from_json(call.error, retryable=call.retryable))
        return call.result

    def wait(self, call: CallRecord, *, awaits: str | None = None, due_at: float | None = None) -> None:
        # Saving it again would undo a `due_at` that an answer has set in the store.
        if call.status != "waiting":
            call.status, call.awaits, call.due_at = "waiting", awaits, due_at
            self._journal.save_call(call)

    def suspend(
        self, call: CallRecord, *, awaits: str | None = None, due_at: float | None = None
    ) -> NoReturn:
        self.wait(call, awaits=awaits, due_at=due_at)
        raise Suspended

    def succeed(self, call: CallRecord, result: Json) -> Json:
        call.status, call.result = "succeeded", result
        self._end(call)
        return result

    def fail(self, call: CallRecord, error: StepError) -> NoReturn:
        call.status, call.error, call.retryable = "failed", error.to_json(), error.retryable
        self._end(call)
        self._raise(call, error)

    def log(self, message: str) -> None:
        # Known by its text, not its order: a replay skips the lines that were logged inside a call.
        line = f"{self.prefix}{CallKind.LOG}{self._calls}:{digest(message)[:12]}"
        self._logs[line] += 1
        key = f"{line}:{self._logs[line]}"
        if key not in self._journal.calls[self.step.key]:
            self.succeed(self.new_call(key, CallKind.LOG), None)
            self._journal.emit("log", self.step, message=message)

    def raise_if_unsafe_to_retry(self, error: StepError) -> None:
        """Replace the attempt's error if another attempt would repeat a call that may have taken effect."""
        if error.outcome_unknown:
            return
        for call in self._to_redo(error):
            if call.outcome_is_unknown:
                self.recorded_result(call)
        items = (self._journal.calls[item.key].values() for item in self.execution.items_of(self.step))
        for call in chain(self._own_calls(), *items):
            if call.status in OPEN_CALL and call.outcome_is_unknown:
                cause = f'{error.message} The call of "{call.name or call.kind}" was under way.'
                raise not_repeated(StepError(error.code, cause, details=error.details)) from None

    def discard_failed(self, error: StepError) -> None:
        for call in self._to_redo(error):
            call.discarded = True
            self._journal.save_call(call)

    def _to_redo(self, error: StepError) -> list[CallRecord]:
        """Return the call that raised the error, and failures that nothing built on.

        A failure that a later call saw, such as a tool's error that went back to the model, must
        be replayed as it was.
        """
        calls = self._own_calls()
        last_success = max((call.position for call in calls if call.status == "succeeded"), default=0)
        return [
            call
            for call in calls
            if (call.status == "failed" and (call.ended_position or 0) > last_success)
            or is_refusal(call.error)
            or call is self._raised.get(error)
        ]

    def _own_calls(self) -> list[CallRecord]:
        made = self._journal.calls[self.step.key].values()
        return [call for call in made if call.kind != CallKind.LOG and call.key.startswith(self.prefix)]

    async def with_deadline(self, name: str, work: Callable[[], Awaitable[Json]]) -> Json:
        """Give a call the default deadline, unless its node has a timeout."""
        seconds = None if self.config.timeout_seconds else self.execution.limits.call_timeout_seconds
        try:
            async with asyncio.timeout(seconds) as deadline:
                return await work()
        except TimeoutError:
            if not deadline.expired():
                raise
            message = (
                f'The call of "{name}" had no answer within {seconds:g} seconds.'
                ' To allow longer, give the node a "timeout_seconds".'
            )
            raise StepError("timeout", message, retryable=True, outcome_unknown=True) from None

    def _check_reply(self, result: Json) -> None:
        try:
            check_value(result, "The reply", self.execution.limits)
        except StepError as error:
            raise error.after_sending() from None

    def _busy_pause(self, call: CallRecord) -> CallRecord | None:
        return self.recorded(f"{call.key}:busy")

    def _wait_while_busy(self, call: CallRecord) -> None:
        if (pause := self._busy_pause(call)) and pause.status == "waiting":
            if pause.due_at and pause.due_at > self.execution.app.clock():
                raise Suspended
            self.succeed(pause, None)

    def _fail_or_pause(self, call: CallRecord, error: StepError) -> NoReturn:
        """Fail the call. If its server was busy, suspend the step until the call is to be made again.

        The pause is a timer in the journal, so it holds no slot, and a crash during it interrupts nothing.
        """
        retries, most = self.reset_busy_retries(call), self.config.max_busy_retries
        if call.idempotent:
            error.details.pop(OUTCOME_UNKNOWN, None)
        elif error.outcome_unknown:
            self.fail(call, not_repeated(error))
        asked_seconds = error.retry_after_seconds or 0
        if not error.busy or retries >= most or asked_seconds > LONGEST_BUSY_RETRY_AFTER_SECONDS:
            if error.busy and retries:
                error.message += f" The call was tried {retries + 1} times."
            self.fail(call, error)
        call.status, call.error, call.retryable, call.discarded = "failed", error.to_json(), True, True
        self._end(call)
        # Calls that were refused together would otherwise come back together, and be refused again.
        backoff_seconds = min(2**retries, LONGEST_BUSY_BACKOFF_SECONDS)
        seconds = max(backoff_seconds, asked_seconds) + random.uniform(0, backoff_seconds / 2)
        message = f"{error.message} Trying again in {seconds:.1f} s (retry {retries + 1} of {most})."
        self._journal.emit("log", self.step, message=message)
        pause = self.new_call(f"{call.key}:busy", CallKind.TIMER, name=RETRY)
        pause.request = {"retries": retries + 1, "reason": error.message}
        self.suspend(pause, due_at=pause.started_at + seconds)

    def _store_refused(self, call: CallRecord, db: Connection, refusal: StepError) -> None:
        """Left as started, it would read after a crash as a call that was counted and made."""
        ended = replace(call, ended_at=call.started_at, ended_position=call.position)
        save_calls(db, self.execution.run, [replace(ended, status="failed", error=refusal.to_json())])

    def _next_key(self) -> str:
        self._calls += 1
        return f"{self.prefix}{self._calls}"

    def _end(self, call: CallRecord) -> None:
        call.due_at, call.ended_at = None, self.execution.app.clock()
        call.ended_position = self._journal.next_position()
        self._journal.save_call(call)
        if not call.is_free:
            self._journal.spend(self.step, call)

    def _raise(self, call: CallRecord, error: StepError) -> NoReturn:
        self._raised[error] = call
        raise error
