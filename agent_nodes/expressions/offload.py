"""Moving an expression that turns out to be slow off the event loop.

Evaluating is a plain call, since nearly all expressions take microseconds. To let such a call wait for a
thread all the same, a step runs in a greenlet, which can be left from any depth and entered again.
"""

import asyncio
import types
from collections.abc import Awaitable, Callable, Generator
from concurrent.futures import Executor
from typing import Any, TypeVar

from greenlet import getcurrent, greenlet

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits

T = TypeVar("T")

ON_THE_LOOP_SECONDS = 0.01


class _Host(greenlet):  # type: ignore[misc]
    """Its parent is where the step's asyncio task runs."""

    threads: Executor


def event_loop_limits(limits: Limits) -> Limits:
    """Return limits that refuse a slow expression, for a caller that cannot wait for a thread."""
    times = ("max_template_seconds", "max_match_seconds")
    return limits.model_copy(update={name: min(getattr(limits, name), ON_THE_LOOP_SECONDS) for name in times})


def run_time_limited(seconds: float, work: Callable[[float], T]) -> T:
    """Return `work(seconds)`, which must have no effect, and raise `limit_exceeded` once they are up."""
    host = getcurrent()
    if not isinstance(host, _Host) or seconds <= ON_THE_LOOP_SECONDS:
        return work(seconds)
    try:
        return work(ON_THE_LOOP_SECONDS)
    except StepError as error:
        if error.code != "limit_exceeded":
            raise
    return _wait_for(asyncio.get_running_loop().run_in_executor(host.threads, work, seconds))


@types.coroutine
def with_offloading(threads: Executor, work: Awaitable[T]) -> Generator[Any, None, T]:
    """Await the work. Other tasks then go on during its slow expressions, as at any `await`."""
    host = _Host(_wait_for)
    host.threads, host.gr_context = threads, getcurrent().gr_context
    given = host.switch(work)
    while not host.dead:
        try:
            yield given
        except BaseException as interruption:
            given = host.throw(interruption)
        else:
            given = host.switch()
    result: T = given
    return result


def _wait_for(awaitable: Awaitable[T]) -> T:
    """Do what `await` does, with a switch to the task in place of each `yield`."""
    turns, interruption = awaitable.__await__(), None
    while True:
        try:
            waited_for = turns.throw(interruption) if interruption else next(turns)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            getcurrent().parent.switch(waited_for)
            interruption = None
        except BaseException as raised:
            interruption = raised
