"""The tool kind `python`, and the pool of processes in which its functions run.

A function never runs in the server's own process, where it could crash or block every run and could not be
cancelled. It runs in a `python_worker`, which inherits only a few environment variables. Starting one is
slow, so an idle process is kept for `IDLE_SECONDS` and reused.
"""

import asyncio
import json
import os
import re
import sys
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field, field_validator

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.models import ToolDescription
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json, check_value
from resources.redaction import Redactor
from resources.tools.config import Environment, evaluate_environment, read_arguments, require_operator
from resources.tools.process import MAX_PROCESSES, LineTooLongError, Process
from resources.tools.python_files import answer_file_request

IDLE_SECONDS = 30
ENVELOPE_BYTES = 64 * 1024

# What a program needs to run, find its libraries and reach the network. Any other may hold a credential.
INHERITED_VARIABLES = re.compile(
    "HOME|LOGNAME|PATH|SHELL|TERM|USER|TMPDIR|TZ|LANG|LANGUAGE|LC_[A-Z]+|PYTHON[A-Z0-9]+|VIRTUAL_ENV"
    "|(DY)?LD_LIBRARY_PATH|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|(?i:(HTTP|HTTPS|ALL|NO)_PROXY)"
)


@dataclass(frozen=True)
class Setup:
    """A process is reused only for an equal setup, so one tool's secrets never meet another's code."""

    function: str
    folder: Path
    environment: dict[str, str] = field(repr=False)
    max_line_bytes: int


class PythonTool(ToolKind):
    """Call a Python function in a process of its own, with the input's fields as its arguments."""

    name = "python"

    class Config(ToolConfig):
        function: str = Field(description='"file.py:name", or the name of an installed plugin.')
        env: Environment = Field(default_factory=dict, description="Environment variables to add.")

        @field_validator("function")
        @classmethod
        def _names_a_function(cls, function: str) -> str:
            file, colon, name = function.rpartition(":")
            in_file = file.endswith(".py") and name.isidentifier()
            in_plugin = name and not colon and not name.endswith(".py")
            if not (in_file or in_plugin):
                raise ValueError(f'Write "file.py:name" or the name of a plugin, not "{function:.200}".')
            return function

    def __init__(self) -> None:
        self._pool = PythonPool()

    async def call(self, config: Config, context: ToolContext) -> Json:
        limits = context.limits.model_dump(include=set(Limits.model_fields))
        request = {"do": "call", "arguments": read_arguments(context), "limits": limits}
        return await self._pool.ask(_setup(config, context), request, context)

    async def describe(self, config: Config, context: ToolContext) -> ToolDescription:
        if config.description is not None and config.input_schema is not None:
            return await super().describe(config, context)
        found = await self._pool.ask(_setup(config, context), {"do": "describe"}, context)
        return ToolDescription(
            name=context.name,
            description=config.description or found["description"],
            input_schema=config.input_schema or found["input_schema"],
        )

    @classmethod
    def needs_operator(cls, config: Config) -> bool:
        return True

    async def close(self) -> None:
        await self._pool.close()


def _setup(config: PythonTool.Config, context: ToolContext) -> Setup:
    require_operator(context)
    inherited = {name: value for name, value in os.environ.items() if INHERITED_VARIABLES.fullmatch(name)}
    return Setup(
        function=config.function,
        folder=context.folder or Path.cwd(),
        environment=inherited | evaluate_environment(config.env, context),
        # A file travels as Base64, which is a third longer.
        max_line_bytes=max(context.limits.max_value_bytes, context.limits.max_file_bytes * 4 // 3),
    )


class PythonPool:
    """Starts and reuses worker processes, each of which serves one call at a time.

    The engine limits how many calls run at once. The pool only stops an idle process to make room for a new
    one.
    """

    def __init__(self) -> None:
        self._busy = 0
        self._idle: dict[Process, tuple[Setup, asyncio.TimerHandle]] = {}

    async def ask(self, setup: Setup, request: Json, context: ToolContext) -> Json:
        """Return a worker's result for the request, or raise its error. See `python_worker`."""
        self._busy += 1
        try:
            process = self._take_idle(setup) or await self._start(setup)
            try:
                reply = await _exchange(process, request, context)
            except BaseException:
                await process.stop()
                raise
            expiry = asyncio.get_running_loop().call_later(IDLE_SECONDS, self._stop_idle, process)
            self._idle[process] = (setup, expiry)
        finally:
            self._busy -= 1
        return _result(reply, context)

    async def close(self) -> None:
        await asyncio.gather(*(self._stop_idle(process) for process in list(self._idle)))

    def _take_idle(self, setup: Setup) -> Process | None:
        # Take the most recently used, so that the extra processes of a burst stay idle and expire.
        for process, (made_for, expiry) in reversed(self._idle.items()):
            if made_for == setup and not process.has_ended:
                expiry.cancel()
                del self._idle[process]
                return process
        return None

    async def _start(self, setup: Setup) -> Process:
        if self._idle and self._busy + len(self._idle) > MAX_PROCESSES:
            await self._stop_idle(next(iter(self._idle)))
        # -P keeps the folder off sys.path, where a user's `resources` or `json.py` would hide ours.
        command = [sys.executable, "-P", "-u", "-m", "resources.tools.python_worker", setup.function]
        return await Process.start(
            command, setup.folder, setup.environment, setup.max_line_bytes + ENVELOPE_BYTES
        )

    def _stop_idle(self, process: Process) -> asyncio.Future[int]:
        _, expiry = self._idle.pop(process)
        expiry.cancel()
        return process.stop()


async def _exchange(process: Process, request: Json, context: ToolContext) -> bytes:
    process.write_line(json.dumps(request).encode())
    try:
        while (reply := await process.read_line()) and reply.startswith(b'{"files"'):
            answer = await answer_file_request(json.loads(reply)["files"], context.step.files)
            process.write_line(json.dumps(answer).encode())
    except LineTooLongError:
        too_large = context.limits.exceeded("max_value_bytes", f'The result of "{context.name}" is too large')
        raise too_large.after_sending() from None
    printed = process.take_stderr()
    if printed:
        printed = Redactor(context.scope.get("secrets", {})).excerpt(printed, keep="end")
    if reply is None:
        status = await process.stop()
        how = f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
        message = f'The process of tool "{context.name}" {how} before it answered. {printed}'
        raise StepError("tool_error", message.strip(), retryable=True, outcome_unknown=True)
    if printed:
        context.step.log(printed)
    return reply


def _result(line: bytes, context: ToolContext) -> Json:
    reply = json.loads(line)
    if "error" in reply:
        message = Redactor(context.scope.get("secrets", {})).excerpt(reply["error"]["message"])
        failure = StepError.from_json(reply["error"] | {"message": message}, retryable=reply["retryable"])
        failure.busy, failure.retry_after_seconds = reply["busy"], reply["retry_after_seconds"]
        raise failure
    try:
        check_value(reply["result"], f'The result of "{context.name}"', context.limits)
    except StepError as error:
        raise error.after_sending() from None
    return reply["result"]
