"""Runs `dagwright` in a process that is forked from one which has imported the product already.

Imports are most of the time that a command or a starting server takes. The fork is a real process, with
its own environment, signals and exit code, so it can be killed and leaves nothing behind in the tests' own.
"""

import io
import multiprocessing
import os
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection

FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["tests.support.preloaded"])


class Fork:
    """Has the part of `subprocess.Popen`'s interface that the tests use.

    A stream is a file, a descriptor, `DEVNULL` or `PIPE`. Standard error cannot be a pipe.
    """

    def __init__(self, command, *, env, stdin=subprocess.DEVNULL, stdout=1, stderr=2, cwd=None):
        self.args = command
        with ExitStack() as stack:
            self.stdin, reads = _ends(stdin, "wb")
            self.stdout, prints = _ends(stdout, "rb")
            _, logs = _ends(stderr, "rb")
            # A `Connection` is how multiprocessing passes a descriptor to the new process.
            streams = [stack.enter_context(Connection(each)) for each in (reads, prints, logs)]
            self._process = FORK_SERVER.Process(target=_main, args=(command, env, cwd, streams))
            self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def communicate(self, input=b"", timeout=None):
        """The input and the output must each fit in a pipe's buffer."""
        if self.stdin:
            with self.stdin:
                self.stdin.write(input)
        self.wait(timeout)
        return self.stdout and self.stdout.read(), None

    def send_signal(self, number):
        if self.poll() is None:
            # The fork server reaps the process a moment before it reports the exit code.
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pipe in filter(None, (self.stdin, self.stdout)):
            pipe.close()
        self.wait()


def _ends(stream, our_mode):
    """Return our end of the stream if it is a pipe, and a new descriptor for the fork's end."""
    if stream == subprocess.PIPE:
        reading, writing = os.pipe()
        ours, theirs = (reading, writing) if our_mode == "rb" else (writing, reading)
        return os.fdopen(ours, our_mode), theirs
    if stream == subprocess.DEVNULL:
        return None, os.open(os.devnull, os.O_RDWR)
    return None, os.dup(stream if isinstance(stream, int) else stream.fileno())


def _reopened(old):
    """The old object remembers whether its first file could seek, and a pipe or a terminal cannot."""
    buffer = os.fdopen(old.fileno(), "wb", buffering=0 if old.write_through else -1, closefd=False)
    return io.TextIOWrapper(buffer, old.encoding, old.errors, None, old.line_buffering, old.write_through)


def _main(command, env, cwd, streams):
    os.setsid()
    os.chdir(cwd or os.curdir)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, stream in enumerate(streams):
        with stream:
            os.dup2(stream.fileno(), descriptor)
    # multiprocessing has replaced it with the null device.
    sys.stdin = os.fdopen(0)
    sys.stdout, sys.stderr = _reopened(sys.stdout), _reopened(sys.stderr)
    sys.argv = command

    from dagwright.cli import main

    main()
