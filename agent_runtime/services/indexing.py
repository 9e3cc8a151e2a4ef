"""The built-in workflow that indexes a document which was added outside a run.

Each knowledge base has one, so its runs, usage and Dagster job carry the base's name. Its name has a dot,
which users' names cannot, so it is not listed, and nobody can publish over it.
"""

from dataclasses import dataclass

from agent_nodes.values import Json
from agent_runtime.engine.policy import ApprovalScope, Authorization, Policy, refusing
from definitions.workflow import dagster_name
from resources.access import Key, Use
from resources.store.database import Connection
from resources.store.marketplace import PRIVATE
from resources.store.organisations import read_organisation, read_rights
from resources.store.workflows import Content, add_version

PREFIX = f"{PRIVATE}knowledge{PRIVATE}"


def indexing_workflow(base: str) -> str:
    return PREFIX + base


def is_indexing_workflow(name: str) -> bool:
    return name.startswith(PREFIX)


def publish_indexing_workflow(db: Connection, key: Key, base: str, now: float) -> None:
    definition: dict[str, Json] = {
        "name": "index",
        "description": f'Indexes a document of the knowledge base "{base}".',
        "input_schema": {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
        # Two runs on one document would each pay for its embeddings.
        "concurrency": {"key": "$.input.name"},
        "tools": {"index": {"kind": "knowledge", "base": base, "action": "index"}},
        "nodes": [
            {"id": "start", "type": "trigger"},
            {"id": "index", "type": "tool", "tool": "index", "max_attempts": 3},
            {"id": "done", "type": "output"},
        ],
        "edges": [{"source": "start", "target": "index"}, {"source": "index", "target": "done"}],
    }
    job_name = read_organisation(db, key.organisation_id).prefix + dagster_name(f"knowledge_{base}")
    add_version(db, key, indexing_workflow(base), job_name, Content(definition, None, []), now, publish=True)


@dataclass(frozen=True)
class IndexingAuthorization(Authorization):
    """Asks for what adding a document needs. No key's policy would list this workflow or its tool."""

    def require_may_run(self) -> None:
        with refusing():
            self.rights.require("library")
            self.rights.require_use("knowledge", self.workflow_name.removeprefix(PREFIX))

    def require_use(self, kind: Use, name: str) -> None:
        if kind != "tool":
            super().require_use(kind, name)


class IndexingPolicy(Policy):
    def authorize(self, db: Connection, key_id: int, now: float) -> Authorization:
        return IndexingAuthorization(read_rights(db, key_id, now), self.workflow.name, ApprovalScope())
