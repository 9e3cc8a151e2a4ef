"""Taking in an event: one that is posted by name, or a callback to one run."""

from sqlalchemy import Connection, select

from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.values import Json, check_value
from agent_runtime.engine import Engine
from resources.access import Key
from resources.store.records import EVENT, OPEN_RUN
from resources.store.run_status import deliver
from resources.store.signals import Signal, add_signal, awaited_as
from resources.store.tables import calls, runs


def post_event(
    engine: Engine, key: Key, name: str, payload: Json, event_key: str | None = None, id: str | None = None
) -> bool:
    """Store the event for the triggers and waits that name it. Return False if its id came before."""
    if name.startswith("run."):
        raise DagwrightError("reserved_event", 'Events whose names begin with "run." are Dagwright\'s own.')
    check_value(payload, "The payload", engine.options)
    awaited = {awaited_as(key.organisation_id, name, each) for each in (event_key, None)}

    def post(db: Connection) -> bool:
        signal = Signal(key.organisation_id, name, payload, engine.clock(), key=event_key, dedupe_id=id)
        if not add_signal(db, signal):
            return False
        waiting = select(calls.c.run_id, calls.c.awaits).where(
            calls.c.awaits.in_(awaited), calls.c.status == "waiting"
        )
        for run_id, awaits in db.execute(waiting.distinct()).all():
            deliver(db, run_id, awaits, signal.created_at)
        return True

    return engine.store.write(post)


def call_back(
    engine: Engine,
    token: str,
    name: str | None,
    payload: Json,
    event_key: str | None = None,
    id: str | None = None,
) -> None:
    """Store an event for the run whose `callback_url` holds this token, and for its restarts."""
    check_value(payload, "The payload", engine.options)

    def post(db: Connection) -> None:
        owners = db.execute(select(runs).where(runs.c.callback_token == token)).all()
        if not owners:
            raise NotFoundError("run", "at this address")
        signal = Signal(owners[0].organisation_id, name, payload, engine.clock(), event_key, token, id)
        if not add_signal(db, signal):
            return
        for run in (run for run in owners if run.status in OPEN_RUN):
            waits = select(calls.c.awaits).filter_by(run_id=run.id, status="waiting", kind=EVENT)
            for awaits in db.scalars(waits.distinct()).all():
                deliver(db, run.id, awaits, signal.created_at)

    engine.store.write(post)
