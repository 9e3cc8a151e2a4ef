"""Reading a workflow's triggers, and switching them on and off."""

from agent_nodes.errors import NotFoundError, StepError
from agent_nodes.trigger_contract import trigger_kind
from agent_nodes.values import Json
from agent_runtime.documents import TriggerDocument
from agent_runtime.engine import HOOKS, Engine
from agent_runtime.intake import choose_version
from agent_runtime.triggering import trigger_config
from definitions.usage import find_usage
from resources.access import Key
from resources.secrets import reveal
from resources.store.tables import triggers
from resources.store.triggers import TriggerRecord, read_feed, read_triggers, switch_trigger


def list_triggers(engine: Engine, key: Key, workflow: str) -> list[TriggerDocument]:
    workflow_id = choose_version(engine, key.organisation_id, workflow).workflow_id
    with engine.store.read() as db:
        found = read_triggers(db, triggers.c.workflow_id == workflow_id)
    return [describe_trigger(engine, trigger) for trigger in found]


def describe_trigger(engine: Engine, trigger: TriggerRecord) -> TriggerDocument:
    with engine.store.read() as db:
        feed = read_feed(db, trigger.organisation_id, trigger.feed)
    if trigger_kind(trigger.kind).is_polled:
        is_up, error = feed.checked_at is not None, feed.error
    else:
        is_up, error = True, _wrong_secret(engine, trigger)
    state = "off" if not trigger.enabled else "error" if error else "ok" if is_up else "starting"
    url = engine.link(f"{HOOKS}/{trigger.token}") if trigger.kind == "webhook" else None
    shown = {"state": state, "error": error, "checked_at": feed.checked_at, "url": url}
    return TriggerDocument.model_validate(vars(trigger) | shown)


def set_enabled(engine: Engine, key: Key, workflow: str, trigger_id: int, enabled: bool) -> TriggerDocument:
    if all(trigger.id != trigger_id for trigger in list_triggers(engine, key, workflow)):
        raise NotFoundError("trigger", str(trigger_id))
    engine.store.write(lambda db: switch_trigger(db, trigger_id, enabled, engine.clock()))
    return next(trigger for trigger in list_triggers(engine, key, workflow) if trigger.id == trigger_id)


def _wrong_secret(engine: Engine, trigger: TriggerRecord) -> Json:
    config = trigger_config(engine, trigger)
    names = [name for kind, name in find_usage(config).links if kind == "secret"]
    try:
        with engine.store.read() as db:
            secrets = reveal(db, engine.cipher, trigger.organisation_id, names)
        trigger_kind(trigger.kind).check_secrets(config, secrets)
    except StepError as error:
        return error.to_json()
    return None
