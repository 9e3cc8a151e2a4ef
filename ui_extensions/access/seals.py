"""The routes that answer for a sealed or withdrawn copy. The gate refuses all others, also any new one."""

import re
from typing import Literal

from agent_nodes.errors import ForbiddenError
from resources.access import Key
from resources.store.database import Connection
from resources.store.marketplace import is_hidden

Subject = tuple[Literal["workflow", "run"], str]

OPEN = {
    "POST /api/workflows/*/runs",
    "GET /api/workflows/*/versions",
    "GET /api/workflows/*/triggers",
    "PUT /api/workflows/*/triggers/*",
    "GET /api/runs/*",
    "GET /api/runs/*/events",
    "GET /api/runs/*/overview",
    "GET /api/runs/*/graph",
    "GET /api/runs/*/values",
    "GET /api/runs/*/values/*",
    "GET /api/runs/*/steps",
    "GET /api/runs/*/steps/*",
    "GET /api/runs/*/steps/*/*",
    "GET /api/runs/*/children",
    "GET /api/runs/*/log",
    "POST /api/runs/*/cancel",
    "POST /api/runs/*/restart-from-step",
    "POST /api/runs/*/restart-plan",
}


class SealedError(ForbiddenError):
    def __init__(self, subject: str) -> None:
        super().__init__(
            f"{subject} is a copy from the marketplace that is sealed or withdrawn. "
            "Only its runs, and what each step received and produced, are shown."
        )
        self.code = "sealed"


def looks_into(method: str, template: str, path: str) -> Subject | None:
    """Return the workflow or run that the request is about, unless the route is open for sealed ones."""
    route = re.sub(r"\{[^}]*\}", "*", template).replace("/api/executions", "/api/runs", 1)
    about = re.match(r"/api/(workflows|drafts|runs)/\*", route)
    if about is None or f"{'GET' if method == 'HEAD' else method} {route}" in OPEN:
        return None
    return "run" if about[1] == "runs" else "workflow", path.split("/")[3]


def require_unsealed(db: Connection, key: Key, subject: Subject) -> None:
    if is_hidden(db, key.organisation_id, *subject):
        raise SealedError("The workflow of this run" if subject[0] == "run" else f'"{subject[1]}"')
