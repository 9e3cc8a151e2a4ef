"""Moves slow expressions off the event loop, without making evaluation asynchronous.

Nearly all expressions take microseconds, so `evaluate` is an ordinary function. Each is first tried on the
event loop with a 10 ms limit, and is restarted on a thread if it exceeds that. To let an ordinary function
wait for that thread, the step runs in a greenlet, which can yield to the event loop from any depth.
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


@types.coroutine
def with_offloading(threads: Executor, work: Awaitable[T]) -> Generator[Any, None, T]:
    """Await `work`, running its slow expressions on `threads`. Other tasks continue in the meantime."""
    current = _StepGreenlet(_await)
    current.threads, current.gr_context = threads, getcurrent().gr_context
    yielded = current.switch(work)
    while not current.dead:
        try:
            yield yielded
        except BaseException as interruption:
            yielded = current.throw(interruption)
        else:
            yielded = current.switch()
    result: T = yielded
    return result


def run_time_limited(seconds: float, work: Callable[[float], T]) -> T:
    """Return `work(seconds)`, moving it to a thread if it is slow and `with_offloading` is active.

    `work` must raise `limit_exceeded` when its time is up. It may be run twice, so it must have no side
    effects.
    """
    current = getcurrent()
    if not isinstance(current, _StepGreenlet) or seconds <= ON_THE_LOOP_SECONDS:
        return work(seconds)
    try:
        return work(ON_THE_LOOP_SECONDS)
    except StepError as error:
        if error.code != "limit_exceeded":
            raise
    return _await(asyncio.get_running_loop().run_in_executor(current.threads, work, seconds))


def event_loop_limits(limits: Limits) -> Limits:
    """Return limits under which a slow expression fails, for callers that cannot wait for a thread."""
    times = ("max_template_seconds", "max_match_seconds")
    return limits.model_copy(update={name: min(getattr(limits, name), ON_THE_LOOP_SECONDS) for name in times})


class _StepGreenlet(greenlet):  # type: ignore[misc]
    """Runs the work of `with_offloading`. Its parent is the greenlet that runs the asyncio task."""

    threads: Executor


def _await(awaitable: Awaitable[T]) -> T:
    """Implement `await` inside the greenlet: each `yield` becomes a switch to the asyncio task."""
    generator, interruption = awaitable.__await__(), None
    while True:
        try:
            future = generator.throw(interruption) if interruption else next(generator)
        except StopIteration as end:
            result: T = end.value
            return result
        try:
            getcurrent().parent.switch(future)
            interruption = None
        except BaseException as raised:
            interruption = raised
