"""What the editor stores beside a workflow's versions: its draft, its pins and each version's text.

A workflow has one draft, which can be replaced only by a writer who saw its current revision. A pin is a
fixed output for a node. Pins outlive versions, and only trial runs read them.
"""

from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, delete, select, update

from agent_nodes.values import Json
from resources.access import Key
from resources.store.database import upsert
from resources.store.tables.catalog import drafts, keys, pins, version_texts, versions, workflows
from resources.store.workflows import CURRENT


@dataclass(frozen=True)
class DraftRecord:
    name: str
    revision: str
    base_version: int | None
    saved_by: str
    saved_at: float
    text: str = ""


@dataclass(frozen=True)
class CurrentVersion:
    id: int
    number: int
    published: bool
    is_fragment: bool


def list_drafts(db: Connection, organisation_id: int) -> list[DraftRecord]:
    """Return the organisation's drafts without their texts."""
    return [
        DraftRecord(**row)
        for row in db.execute(_drafts_without_text(organisation_id).order_by(drafts.c.name)).mappings()
    ]


def find_draft(db: Connection, organisation_id: int, name: str) -> DraftRecord | None:
    query = _drafts_without_text(organisation_id).add_columns(drafts.c.text).where(drafts.c.name == name)
    row = db.execute(query).mappings().first()
    return DraftRecord(**row) if row else None


def put_draft(db: Connection, key: Key, draft: DraftRecord, replacing: str | None) -> bool:
    """Return False if that revision is gone. Without one, a draft that exists raises `IntegrityError`."""
    row = {field: getattr(draft, field) for field in ("revision", "base_version", "saved_at", "text")}
    row["key_id"] = key.id
    if replacing is None:
        db.execute(drafts.insert(), row | {"organisation_id": key.organisation_id, "name": draft.name})
        return True
    seen = _revision(key.organisation_id, draft.name, replacing)
    return db.execute(update(drafts).where(seen).values(row)).rowcount == 1


def delete_draft(db: Connection, organisation_id: int, name: str, revision: str) -> bool:
    return db.execute(delete(drafts).where(_revision(organisation_id, name, revision))).rowcount == 1


def current_version(db: Connection, organisation_id: int, name: str) -> CurrentVersion | None:
    columns = select(versions.c.id, versions.c.number, workflows.c.published, versions.c.is_fragment)
    named = (workflows.c.organisation_id == organisation_id) & (workflows.c.name == name)
    row = db.execute(columns.select_from(CURRENT).where(named)).mappings().first()
    return CurrentVersion(**row) if row else None


def is_taken(db: Connection, organisation_id: int, name: str) -> bool:
    """Return whether a workflow or a draft has the name."""
    return any(find(db, organisation_id, name) for find in (current_version, find_draft))


def find_text(db: Connection, version_id: int) -> str | None:
    """Return the version's text as its author wrote it, or None if it was given as JSON."""
    text: str | None = db.scalar(select(version_texts.c.text).where(version_texts.c.version_id == version_id))
    return text


def keep_text(db: Connection, organisation_id: int, version_id: int, text: str) -> None:
    upsert(db, version_texts, [{"version_id": version_id, "organisation_id": organisation_id, "text": text}])


def _drafts_without_text(organisation_id: int) -> Select[*tuple[Any, ...]]:
    columns = (drafts.c.name, drafts.c.revision, drafts.c.base_version, drafts.c.saved_at)
    query = select(*columns, keys.c.name.label("saved_by")).join(keys, keys.c.id == drafts.c.key_id)
    return query.where(drafts.c.organisation_id == organisation_id)


def _revision(organisation_id: int, name: str, revision: str) -> ColumnElement[bool]:
    named = (drafts.c.organisation_id == organisation_id) & (drafts.c.name == name)
    return named & (drafts.c.revision == revision)


@dataclass(frozen=True)
class PinRecord:
    node: str
    stand_in: dict[str, Json]
    pinned_by: str
    pinned_at: float


def put_pin(db: Connection, key: Key, workflow_id: int, node: str, stand_in: Json, now: float) -> None:
    delete_pins(db, workflow_id, node)
    row = {"organisation_id": key.organisation_id, "key_id": key.id, "workflow_id": workflow_id, "node": node}
    db.execute(pins.insert(), row | {"stand_in": stand_in, "pinned_at": now})


def move_pin(db: Connection, workflow_id: int, pin: PinRecord, node: str, stand_in: Json) -> None:
    """Update a pin, and move it to `node`. Do nothing if that node has a pin, or this one was replaced."""
    own = pins.c.workflow_id == workflow_id
    if node == pin.node or not db.scalar(select(pins.c.node).where(own, pins.c.node == node)):
        unchanged = update(pins).where(own, pins.c.node == pin.node, pins.c.pinned_at == pin.pinned_at)
        db.execute(unchanged.values(node=node, stand_in=stand_in))


def has_pins(db: Connection, organisation_id: int, workflow: str) -> bool:
    named = (workflows.c.organisation_id == organisation_id) & (workflows.c.name == workflow)
    return db.scalar(select(pins.c.node).join(workflows).where(named).limit(1)) is not None


def read_pins(db: Connection, workflow_id: int) -> list[PinRecord]:
    columns = select(pins.c.node, pins.c.stand_in, keys.c.name.label("pinned_by"), pins.c.pinned_at)
    query = columns.join(keys).where(pins.c.workflow_id == workflow_id).order_by(pins.c.node)
    return [PinRecord(**row) for row in db.execute(query).mappings()]


def delete_pins(db: Connection, workflow_id: int, node: str | None = None) -> int:
    """Delete one node's pin, or without a node all of them. Return how many there were."""
    own = delete(pins).where(pins.c.workflow_id == workflow_id)
    return db.execute(own if node is None else own.where(pins.c.node == node)).rowcount
