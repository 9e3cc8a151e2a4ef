"""Calls tools as the runtime does, without a run around them."""

import asyncio
import time
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.tool_contract import ToolContext, parse_tool, tool_kind


class Tool:
    def __init__(self, fields, *, name="it", folder=None, secrets=None, variables=None, step=None, **limits):
        self.config = parse_tool(fields)
        self.kind = tool_kind(self.config.kind)()
        self.scope = {"vars": variables or {}, "secrets": secrets or {}}
        self.rest = {"name": name, "folder": folder, "step": step, "limits": Limits(**limits)}

    def context(self, value=None):
        return ToolContext(scope=self.scope | {"input": value}, idempotency_key="key-1", **self.rest)

    @asynccontextmanager
    async def open(self):
        """Yield a function that calls the tool, for tests that make several calls on one event loop."""
        try:
            yield lambda value=None: self.kind.call(self.config, self.context(value))
        finally:
            await self.kind.close()

    def call(self, value=None):
        return self._run(self.kind.call, value)

    def describe(self):
        return self._run(self.kind.describe, None)

    def error(self, value=None):
        with pytest.raises(StepError) as caught:
            self.call(value)
        return caught.value

    def cancel(self, value, when):
        """Cancel a call once `when` holds, and return what it gave."""

        async def cancel():
            async with self.open() as call:
                task = asyncio.create_task(call(value))
                seen = await asyncio.to_thread(until, lambda: task.done() or when())
                assert not task.done(), task.result()
                task.cancel()
                with pytest.raises(asyncio.CancelledError):
                    await task
                return seen

        return asyncio.run(cancel())

    def _run(self, method, value):
        async def run():
            async with self.open():
                return await method(self.config, self.context(value))

        return asyncio.run(run())


def until(probe):
    deadline = time.monotonic() + 60
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


def read_pids(path):
    return [int(pid) for pid in path.read_text().split()] if path.exists() else []


def have_ended(pids):
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            if psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                return False
    return True
