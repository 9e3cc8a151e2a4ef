"""Ways to make a run differ from what was published. Each needs the `workflows` capability besides `runs`.

They are trials, overridden variables, unpublished versions, the debugger and most restarts. A key that can
publish workflows gains nothing by them. Any other key could use them to skip an approval, change what was
approved, or use one approval twice.
"""

from agent_nodes.errors import ForbiddenError
from agent_nodes.values import Json, digest
from agent_runtime.engine.policy import Policy
from definitions.workflow import Workflow
from resources.access import Key
from resources.store.database import Connection
from resources.store.keys import read_key
from resources.store.organisations import read_rights
from resources.store.records import RunRecord


def require_may_try(db: Connection, key: Key, now: float) -> None:
    require_builder(db, key, now, "A trial can skip approvals.")


def require_may_override(
    db: Connection, key: Key, workflow: Workflow, variables: dict[str, Json], now: float
) -> None:
    for name, value in variables.items():
        if name not in workflow.variables or digest(workflow.variables[name]) != digest(value):
            require_builder(db, key, now, f'This start overrides the variable "{name:.100}".')
            return


def require_may_start(db: Connection, policy: Policy, run: RunRecord) -> None:
    if not policy.is_published(db, run.version_id):
        why = f'This version of "{policy.workflow.name}" was never published.'
        require_builder(db, read_key(db, run.key_id), run.created_at, why)


def require_builder(db: Connection, key: Key, now: float, why: str) -> None:
    """Raise `ForbiddenError`, beginning with `why`, unless the key has the `workflows` capability."""
    rights = read_rights(db, key.id, now)
    rights.require_active()
    try:
        rights.require("workflows")
    except ForbiddenError as error:
        raise ForbiddenError(f"{why} {error.message}") from None
