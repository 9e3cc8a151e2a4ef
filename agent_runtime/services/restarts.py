"""Restarting a run, and saying beforehand what a restart would repeat."""

import uuid
from collections.abc import Sequence

from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.effects import Effect
from agent_runtime.engine.restart import Restart, WantedVersion
from agent_runtime.services.documents import EarlierRestart, RepeatedCall, RestartPlan
from agent_runtime.services.marketplace.restrictions import hides_run
from resources.access import Key
from resources.store.database import Connection

MAX_CALLS_SHOWN = 50


def restart_run(
    app: AppContext,
    key: Key,
    run_id: str,
    from_steps: Sequence[str] = (),
    version: WantedVersion = None,
    *,
    again: bool = False,
    repeat_calls: bool = False,
    idempotency_key: str | None = None,
    reserved_for: str | None = None,
) -> str:
    """Return the new run's id. Repeating an `idempotency_key` returns the run that it first started."""
    new_id = idempotency_key and str(uuid.uuid5(uuid.NAMESPACE_OID, f"{run_id}/{key.id}/{idempotency_key}"))
    restart = Restart(app, key, run_id, from_steps, version, new_id=new_id, reserved_for=reserved_for)
    return restart.start(again=again, repeat_calls=repeat_calls)


def preview_restart(
    app: AppContext, key: Key, run_id: str, from_steps: Sequence[str] = (), version: WantedVersion = None
) -> RestartPlan:
    """Describe a restart without making it."""
    preview = Restart(app, key, run_id, from_steps, version).preview()
    unknown_first = sorted(preview.repeats, key=lambda effect: not effect.call.outcome_is_unknown)
    with app.store.read() as db:
        repeats = [_describe(db, key, effect) for effect in unknown_first[:MAX_CALLS_SHOWN]]
    return RestartPlan(
        repeats=repeats,
        repeat_count=len(preview.repeats),
        needs_repeat_calls=preview.needs_repeat_calls,
        earlier=EarlierRestart(**preview.conflict._asdict()) if preview.conflict else None,
        forbidden=preview.forbidden,
    )


def _describe(db: Connection, key: Key, effect: Effect) -> RepeatedCall:
    return RepeatedCall(
        step=effect.label,
        run_id=effect.run_id,
        kind=effect.call.kind,
        name=None if hides_run(db, key, effect.run_id) else effect.call.name,
        outcome_unknown=effect.call.outcome_is_unknown,
    )
