"""A child process that exchanges lines with us. Python tools and MCP servers run in one.

It never outlives its owner. `stop` kills it and everything that it started. If this process dies first, a
small shell script, the watchdog, does the same.
"""

import asyncio
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Self

from agent_nodes.errors import StepError

MAX_PROCESSES = 16
STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT}
KEPT_STDERR_BYTES = 256 * 1024

# The watchdog waits for its input to close, which happens when this process ends, even by `kill -9`. A thread
# in the child could not do this: it would wait behind code that has the GIL, and an MCP server is not ours.
WATCHDOG = 'trap "" TERM INT; read -r line; kill -s KILL -- "-$0"'


class LineTooLongError(Exception):
    pass


class _StderrTail(asyncio.Protocol):
    def __init__(self) -> None:
        self.kept = bytearray()

    def data_received(self, data: bytes) -> None:
        self.kept += data
        del self.kept[:-KEPT_STDERR_BYTES]


class Process:
    """A child that leads its own process group, so that whatever it starts is killed with it.

    This does not use asyncio's subprocesses. Waiting for one of those also waits for its pipes to close, and
    a daemon that it started can keep them open for ever.
    """

    _stdin: asyncio.WriteTransport

    def __init__(self, child: Popen[bytes], max_line_bytes: int) -> None:
        self._child = child
        self._watchdog: Popen[bytes] | None = None
        self._stdout = asyncio.StreamReader(max_line_bytes)
        self._stderr = _StderrTail()
        self._pipes: list[asyncio.BaseTransport] = []
        self._stopped: asyncio.Future[int] | None = None

    @classmethod
    async def start(
        cls, command: list[str], folder: Path | None, environment: dict[str, str], max_line_bytes: int
    ) -> Self:
        with _stop_signals_blocked():
            process = cls(_spawn(command, folder, environment), max_line_bytes)
        try:
            with _stop_signals_blocked():
                process._start_watchdog()
            await process._connect()
        except BaseException:
            await process.stop()
            raise
        return process

    def write_line(self, line: bytes) -> None:
        """Send a line. If the process has ended, this does nothing and `read_line` returns None."""
        if not self._stdin.is_closing():
            self._stdin.write(line + b"\n")

    def end_input(self) -> None:
        self._stdin.close()

    async def read_line(self) -> bytes | None:
        """Return None once the output has ended."""
        try:
            return await self._stdout.readuntil(b"\n")
        except asyncio.IncompleteReadError:
            return None
        except asyncio.LimitOverrunError:
            raise LineTooLongError from None

    @property
    def has_ended(self) -> bool:
        return self._stdout.at_eof()

    def take_stderr(self) -> str:
        """Return the end of what was written to standard error since the last take."""
        text = self._stderr.kept.decode(errors="replace")
        self._stderr.kept.clear()
        return text.strip()

    def stop(self) -> asyncio.Future[int]:
        """Kill the group now, whether or not the caller goes on to await the exit status."""
        if self._stopped is None:
            # Nothing has reaped the child yet, so its id cannot have passed to another process.
            # macOS answers EPERM for a group in which all have exited.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._child.pid, signal.SIGKILL)
            if self._watchdog:
                self._watchdog.kill()
            for pipe in self._pipes:
                pipe.close()
            self._stopped = asyncio.get_running_loop().run_in_executor(None, self._reap)
        return asyncio.shield(self._stopped)

    def _start_watchdog(self) -> None:
        command = ["/bin/sh", "-c", WATCHDOG, str(self._child.pid)]
        self._watchdog = Popen(
            command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env={}, start_new_session=True
        )

    async def _connect(self) -> None:
        loop = asyncio.get_running_loop()
        self._stdin, _ = await loop.connect_write_pipe(asyncio.Protocol, self._child.stdin)
        self._pipes.append(self._stdin)
        stderr, _ = await loop.connect_read_pipe(lambda: self._stderr, self._child.stderr)
        self._pipes.append(stderr)
        lines = asyncio.StreamReaderProtocol(self._stdout)
        stdout, _ = await loop.connect_read_pipe(lambda: lines, self._child.stdout)
        self._pipes.append(stdout)

    def _reap(self) -> int:
        if self._watchdog:
            self._watchdog.communicate()
        return self._child.wait()


@contextmanager
def _stop_signals_blocked() -> Iterator[None]:
    """Block SIGTERM and SIGINT, so that a child started in the block inherits that mask.

    systemd sends SIGTERM to every process of a service at once. A tool's process must keep running until its
    call ends, or until the server's grace period is over and `stop` kills it.
    """
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _spawn(command: list[str], folder: Path | None, environment: dict[str, str]) -> Popen[bytes]:
    try:
        return Popen(
            command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=folder, env=environment, start_new_session=True
        )
    except FileNotFoundError as error:
        if error.filename != command[0]:
            raise StepError(
                "not_found", f'The workflow\'s folder "{folder}" is not on this machine.'
            ) from None
        hint = ' Put its arguments in "args".' if " " in command[0] else " Install it, or give its path."
        raise StepError("not_found", f'There is no program "{command[0]}".{hint}') from None
    except (OSError, ValueError) as error:
        raise StepError("invalid_tool", f'"{command[0]}" could not be started: {error}.') from None
