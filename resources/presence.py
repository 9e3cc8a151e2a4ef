"""Whether a worker is alive. It holds a file lock, which the system drops however the process ends."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from agent_nodes.errors import DagwrightError

SERVER = "server"


def _lock(home: Path, worker: str) -> FileLock:
    return FileLock(home / "workers" / f"{worker}.lock", blocking=False, thread_local=False)


@contextmanager
def present(home: Path) -> Iterator[str]:
    """Be a live worker, under a new name."""
    worker = uuid.uuid4().hex
    try:
        with _lock(home, worker):
            yield worker
    finally:
        forget(home, worker)


def is_alive(home: Path, worker: str) -> bool:
    try:
        with _lock(home, worker):
            return False
    except Timeout:
        return True


def forget(home: Path, worker: str) -> None:
    Path(_lock(home, worker).lock_file).unlink(missing_ok=True)


@contextmanager
def serving(home: Path) -> Iterator[None]:
    """Be the home's one server. Two would both run Dagster's daemons."""
    try:
        # Waits a moment, because a command that asks whether a server is alive holds the lock briefly.
        lock = _lock(home, SERVER).acquire(timeout=2, blocking=True)
    except Timeout:
        raise DagwrightError("home_in_use", f"Another server is already using {home}.") from None
    with lock:
        yield
