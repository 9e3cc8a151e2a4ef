"""Presence on several machines: each worker and server has a heartbeat, timed by the database's clock."""

import logging
import math
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sqlalchemy import Connection, Double, Engine, case, cast, delete, exists, extract, func, select
from sqlalchemy.dialects.postgresql import insert

from resources.presence import Role
from resources.store.outages import StoreUnavailableError
from resources.store.tables.access import heartbeats

logger = logging.getLogger(__name__)

BEATS_PER_LEASE = 6
KEPT_SECONDS = 86_400

_NOW = cast(extract("epoch", func.statement_timestamp()), Double)
# A heartbeat from the future predates a clock correction, and must not keep a dead worker alive.
_SILENCE = func.abs(_NOW - heartbeats.c.beat_at, type_=Double)
IS_ALIVE = heartbeats.c.lease_seconds > _SILENCE
_IS_STEADY = heartbeats.c.lease_seconds > _SILENCE * 2
_WORKERS = select(func.count()).where(heartbeats.c.role == "worker", _IS_STEADY)
# The leader has been steady the longest, so a server that froze and resumed does not take the lead back.
_LEADER = (
    select(heartbeats.c.name)
    .where(heartbeats.c.role == "server", IS_ALIVE)
    .order_by(heartbeats.c.steady_since, heartbeats.c.name)
    .limit(1)
)


class Heartbeats:
    """The `Presence` of a home on PostgreSQL.

    Each worker and server updates its row several times per lease. It is alive while its last heartbeat is
    younger than the lease, and steady while that is younger than half the lease. A process trusts its own
    standing only for half the lease, so it stops acting before another can declare it dead.
    """

    def __init__(self, engine: Engine, lease_seconds: float) -> None:
        """`engine` must be in autocommit mode."""
        self._engine = engine
        self._lease_seconds = lease_seconds
        self._trusted_until: dict[str, float] = {}
        self._leader: str | None = None

    @contextmanager
    def present(self, role: Role) -> Iterator[str]:
        name, stop = uuid.uuid4().hex, threading.Event()
        with self._engine.connect() as db:
            db.execute(delete(heartbeats).where(_SILENCE > KEPT_SECONDS))
        self._beat(name, role)
        # On a thread of its own, so that a busy event loop does not look like a dead one.
        thread = threading.Thread(
            target=self._keep_beating, args=[name, role, stop], name="heartbeat", daemon=True
        )
        thread.start()
        try:
            yield name
        finally:
            stop.set()
            thread.join()
            del self._trusted_until[name]
            with suppress(StoreUnavailableError), self._engine.connect() as db:
                db.execute(delete(heartbeats).filter_by(name=name))

    @contextmanager
    def serving(self) -> Iterator[Callable[[], bool]]:
        with self.present("server") as name:
            yield lambda: self._leader == name and self.is_sound(name)

    def is_served(self) -> bool:
        with self._engine.connect() as db:
            return self.count_workers(db) > 0

    def is_sound(self, name: str) -> bool:
        return time.monotonic() < self._trusted_until.get(name, -math.inf)

    def is_gone(self, db: Connection, name: str, judge: str) -> bool:
        other = db.execute(select(heartbeats.c.lease_seconds, IS_ALIVE).filter_by(name=name)).first()
        if other is None:
            return True
        lease_seconds, is_alive = other
        # After an outage every heartbeat is old, while the workers still have results to store. So silence
        # counts only if the judging worker's own heartbeat was steady for the whole time.
        judge_was_steady = exists().where(
            heartbeats.c.name == judge, _IS_STEADY, heartbeats.c.steady_since < _NOW - lease_seconds
        )
        return not is_alive and bool(db.scalar(select(judge_was_steady)))

    def forget(self, name: str) -> None:
        # It may have resumed since it was declared dead. Without its row it would lose its new runs at once.
        with self._engine.connect() as db:
            db.execute(delete(heartbeats).filter_by(name=name).where(~IS_ALIVE))

    def count_workers(self, db: Connection) -> int:
        return db.scalar(_WORKERS) or 0

    def _keep_beating(self, name: str, role: Role, stop: threading.Event) -> None:
        while not stop.wait(self._lease_seconds / BEATS_PER_LEASE):
            try:
                self._beat(name, role)
            except StoreUnavailableError:
                continue
            except Exception:
                logger.exception("A heartbeat could not be stored")

    def _beat(self, name: str, role: Role) -> None:
        began = time.monotonic()
        first = insert(heartbeats).values(
            name=name, role=role, steady_since=_NOW, beat_at=_NOW, lease_seconds=self._lease_seconds
        )
        later = {"beat_at": _NOW, "steady_since": case((_IS_STEADY, heartbeats.c.steady_since), else_=_NOW)}
        with self._engine.connect() as db:
            db.execute(first.on_conflict_do_update(index_elements=["name"], set_=later))
            if role == "server":
                self._leader = db.scalar(_LEADER)
        self._trusted_until[name] = began + self._lease_seconds / 2
