"""Reads and makes files in child processes, so that no file can stall or crash the server.

A thread would not do. The parsers hold the interpreter's lock and cannot be cancelled, and a small workbook
with one far-off cell makes calamine ask for gigabytes, and abort its process if it cannot have them.
"""

import asyncio
import json
import os
import sys
from base64 import b64decode, b64encode
from collections.abc import Callable
from typing import Any

from agent_nodes.errors import StepError
from agent_nodes.files import File, Page, Reading
from agent_nodes.limits import Limits
from agent_nodes.values import Json, from_json
from resources.tools.process import Process

MAX_PROCESSES = 8
IDLE_SECONDS = 30
MAX_LINE_BYTES = sys.maxsize
"""The child enforces the limits on what it returns."""
OUT_OF_MEMORY = ("MemoryError", "memory allocation of")
"""What Python and Rust print as they die of it."""


class Converter:
    """Owns a few `worker` processes, each of which converts one file at a time and is kept for the next.

    Every method raises `StepError` with the cause if the file cannot be read or made. Cancelling one kills
    its process. Use it from one event loop.
    """

    def __init__(self) -> None:
        self._room = asyncio.Semaphore(MAX_PROCESSES)
        self._idle: dict[Process, asyncio.TimerHandle] = {}

    async def read_rows(
        self, file: File, data: bytes, reading: Reading, limits: Limits, note: Callable[[str], None]
    ) -> list[dict[str, Json]]:
        """Return a table's rows. `note` is told of the rows that were left out, such as a title."""
        request = {"do": "rows", "file": file.model_dump(), "reading": reading.model_dump(by_alias=True)}
        return list(await self._ask(file.name, request, lambda: b64encode(data), limits, note))

    async def read_pages(
        self, file: File, data: bytes, limits: Limits, encoding: str | None = None
    ) -> list[Page]:
        """Return a document's text. PDF pages and slides have numbers; other formats have no fixed pages."""
        request = {"do": "pages", "file": file.model_dump(), "encoding": encoding}
        return [Page(**page) for page in await self._ask(file.name, request, lambda: b64encode(data), limits)]

    async def read_form_values(self, file: File, data: bytes, limits: Limits) -> str:
        """Return a line for each filled-in field and typed note of a PDF."""
        request = {"do": "form", "file": file.model_dump()}
        return str(await self._ask(file.name, request, lambda: b64encode(data), limits))

    async def encode(
        self, name: str, value: Json, columns: list[str] | None, limits: Limits
    ) -> tuple[bytes, str]:
        """Return the bytes and the content type of a file with this name and value."""
        request = {"do": "write", "name": name, "columns": columns}
        data, content_type = await self._ask(name, request, lambda: json.dumps(value).encode(), limits)
        return b64decode(data), content_type

    async def close(self) -> None:
        await asyncio.gather(*map(self._stop_idle, list(self._idle)))

    async def _ask(
        self,
        name: str,
        request: dict[str, Any],
        body: Callable[[], bytes],
        limits: Limits,
        note: Callable[[str], None] = lambda _: None,
    ) -> Json:
        request = request | {"limits": limits.model_dump(include=set(Limits.model_fields))}
        async with self._room:
            process = self._take_idle() or await _start()
            try:
                process.write_line(json.dumps(request).encode())
                process.write_line(await asyncio.to_thread(body))
                head, result = await process.read_line(), await process.read_line()
                if head is None or result is None:
                    raise await _explain_death(process, name, limits)
            except BaseException:
                await process.stop()
                raise
            self._idle[process] = asyncio.get_running_loop().call_later(
                IDLE_SECONDS, self._stop_idle, process
            )
        reply = json.loads(head)
        if "error" in reply:
            raise StepError.from_json(reply["error"])
        for text in reply["notes"]:
            note(text)
        return await asyncio.to_thread(from_json, result)

    def _take_idle(self) -> Process | None:
        for process in reversed(self._idle):
            if not process.has_ended:
                self._idle.pop(process).cancel()
                return process
        return None

    def _stop_idle(self, process: Process) -> asyncio.Future[int]:
        self._idle.pop(process).cancel()
        return process.stop()


async def _start() -> Process:
    # It parses what strangers send, so it gets none of the server's settings, which include its keys.
    environment = {name: value for name, value in os.environ.items() if name.startswith(("PYTHON", "LD_"))}
    command = [sys.executable, "-P", "-m", "resources.formats.worker"]
    return await Process.start(command, None, environment, MAX_LINE_BYTES)


async def _explain_death(process: Process, name: str, limits: Limits) -> StepError:
    # Its last words were written before its output closed, but may be read after.
    await asyncio.sleep(0.05)
    printed = process.take_stderr()
    if any(words in printed for words in OUT_OF_MEMORY):
        what = f'"{name:.200}" needs too much memory, as a sheet does with a stray cell far from its table'
        return limits.exceeded("max_conversion_memory_bytes", what)
    message = f'The process that converts "{name:.200}" ended before it answered. {printed[-300:]}'
    return StepError("unreadable_file", message.strip(), retryable=True)
