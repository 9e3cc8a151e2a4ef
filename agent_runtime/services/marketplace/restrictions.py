"""What the other services ask about marketplace copies, so that they need not know how those work.

A workflow's design is hidden if it is a sealed copy, or a copy that was withdrawn or removed. Its runs then
show their values, but nothing that could reveal the definition. The rules for running a copy are in `policy`.
"""

from collections.abc import Collection

from agent_runtime.engine.app_context import AppContext
from definitions.workflow import Workflow
from resources.access import Key
from resources.store.database import Connection
from resources.store.marketplace import PRIVATE, is_hidden, read_copy

SHOWN_EVENTS = ("run", "step", "decision")
"""What a hidden run may show. A log line or a model's text could quote the definition."""


def hides_workflow(db: Connection, key: Key, name: str) -> bool:
    return is_hidden(db, key.organisation_id, "workflow", name)


def hides_run(db: Connection, key: Key, run_id: str) -> bool:
    return is_hidden(db, key.organisation_id, "run", run_id)


def visible_event_kinds(db: Connection, key: Key, run_id: str, wanted: Collection[str]) -> list[str]:
    """Return those of the wanted kinds of event that the run may show."""
    is_restricted = hides_run(db, key, run_id)
    return [kind for kind in wanted if not is_restricted or kind in SHOWN_EVENTS]


def require_subscription(app: AppContext, workflow: Workflow) -> None:
    """Refuse a copy that has lapsed, or was withdrawn or removed. Any other workflow passes."""
    if workflow.copied:
        with app.store.read() as db:
            if refusal := read_copy(db, workflow.copied.copy_id, app.clock()).refusal():
                raise refusal


def installed_name(workflow: Workflow) -> str:
    """Return the name that users know: for a child inside a copy's bundle, the name of the copy."""
    return workflow.name.partition(PRIVATE)[0]


def is_approved_at_install(workflow: Workflow) -> bool:
    """Return whether its secrets' origins come from a subscriber's approval, and not from its definition."""
    return workflow.copied is not None
