"""Which of the processes that share a store are alive, and which server leads."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Literal, Protocol

from filelock import FileLock, Timeout

from agent_nodes.errors import DagwrightError
from resources.store.database import Connection

Role = Literal["server", "worker", "command"]
"""A worker takes any run, and a command only its own."""

SERVER = "server"


class Presence(Protocol):
    def present(self, role: Role) -> AbstractContextManager[str]:
        """Be alive, under a new name."""

    def serving(self) -> AbstractContextManager[Callable[[], bool]]:
        """Be a server. The function says whether it is now the one to poll triggers and run the daemons."""

    def is_served(self) -> bool:
        """Say whether some process will take up a run that becomes due."""

    def is_sound(self, name: str) -> bool:
        """Say whether others can tell that this worker of our own is alive."""

    def is_gone(self, db: Connection, name: str, judge: str) -> bool:
        """Say whether the worker `judge` may take another's runs over."""

    def forget(self, name: str) -> None: ...

    def count_workers(self, db: Connection) -> int: ...


class FileLocks:
    """On one machine a process holds a file lock, which the system drops however the process ends."""

    def __init__(self, home: Path) -> None:
        self._home = home

    @contextmanager
    def present(self, role: Role) -> Iterator[str]:
        name = uuid.uuid4().hex
        try:
            with self._lock(name):
                yield name
        finally:
            self.forget(name)

    @contextmanager
    def serving(self) -> Iterator[Callable[[], bool]]:
        try:
            # Waits a moment, because a command that asks whether a server is alive holds the lock briefly.
            lock = self._lock(SERVER).acquire(timeout=2, blocking=True)
        except Timeout:
            raise DagwrightError("home_in_use", f"Another server is already using {self._home}.") from None
        with lock:
            yield lambda: True

    def is_served(self) -> bool:
        return self._is_held(SERVER)

    def is_sound(self, name: str) -> bool:
        return True

    def is_gone(self, db: Connection, name: str, judge: str) -> bool:
        return not self._is_held(name)

    def forget(self, name: str) -> None:
        Path(self._lock(name).lock_file).unlink(missing_ok=True)

    def count_workers(self, db: Connection) -> int:
        return 1

    def _is_held(self, name: str) -> bool:
        try:
            with self._lock(name):
                return False
        except Timeout:
            return True

    def _lock(self, name: str) -> FileLock:
        return FileLock(self._home / "workers" / f"{name}.lock", blocking=False, thread_local=False)
