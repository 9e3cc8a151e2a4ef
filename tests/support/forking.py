"""Runs `dagwright` in a process that is forked from one which has imported the product already.

Imports are most of the time that a command or a starting server takes. The fork is a real process, with
its own environment, signals and exit code, so it can be killed and leaves nothing behind in the tests' own.
"""

import multiprocessing
import os
import signal
import subprocess
import sys

FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["tests.support.preloaded"])


class Fork:
    """Has the part of `subprocess.Popen`'s interface that the tests use. Its three streams are paths."""

    def __init__(self, command, *, env, stdin, stdout, stderr, cwd=None):
        self.args = command
        self._process = FORK_SERVER.Process(target=_main, args=(command, env, cwd, stdin, stdout, stderr))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _main(command, env, cwd, stdin, stdout, stderr):
    os.setsid()
    os.chdir(cwd or os.curdir)
    os.environ.clear()
    os.environ.update(env)
    appending = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    for descriptor, (path, flags) in enumerate(
        [(stdin, os.O_RDONLY), (stdout, appending), (stderr, appending)]
    ):
        os.dup2(opened := os.open(path, flags), descriptor)
        os.close(opened)
    # multiprocessing has replaced it with the null device.
    sys.stdin = os.fdopen(0)
    sys.argv = command

    from dagwright.cli import main

    main()
