"""Workflows, and their versions, which never change once added.

What workflows are listed and searched by.
"""

import unicodedata
from dataclasses import dataclass

from sqlalchemy import Connection, bindparam, func, select, update

from agent_nodes.errors import NotFoundError
from agent_nodes.values import Json, digest
from resources.access import Key
from resources.store.database import upsert
from resources.store.tables.catalog import copied_versions, keys, versions, workflow_texts, workflows

LONGEST_DESCRIPTION = 1_000

_NAMED = select(workflows).where(
    workflows.c.organisation_id == bindparam("organisation_id"), workflows.c.name == bindparam("name")
)
_NUMBERED = select(versions.c.id).where(
    versions.c.workflow_id == bindparam("workflow_id"), versions.c.number == bindparam("number")
)
PUBLISHED = versions.c.published_at.is_not(None)
CURRENT = workflows.join(
    versions, (versions.c.workflow_id == workflows.c.id) & (versions.c.number == workflows.c.current_version)
)


def folded(text: str) -> str:
    """Return text in the form in which it is compared. SQLite ignores the case of ASCII letters only."""
    return unicodedata.normalize("NFKC", text.replace("\0", "")).casefold()


def update_search_text(db: Connection, organisation_id: int, workflow_id: int, document: Json) -> None:
    """Call this with the definition of the version that becomes current."""
    description = (document.get("description") or "").replace("\0", "")[:LONGEST_DESCRIPTION]
    owner = {"workflow_id": workflow_id, "organisation_id": organisation_id}
    texts = {"description": description or None, "searched": folded(f"{document['name']} {description}")}
    upsert(db, workflow_texts, [owner | texts])


@dataclass(frozen=True)
class Content:
    document: Json
    folder: str | None
    """Where the file was. Kept only if a tool needs it, so that a copy elsewhere is the same version."""
    borrowed: list[list[str]]
    """The kind and name of each entry that was frozen in from the library."""
    is_fragment: bool = False
    """It is only the part of a draft that leads to a node, cut out to try that node."""


def add_version(
    db: Connection,
    key: Key,
    name: str,
    job_name: str,
    content: Content,
    now: float,
    *,
    publish: bool,
    mark: str | None = None,
) -> int:
    """Return the id of the version with this content, which is added unless it is there.

    Once a workflow is published, only publishing changes which of its versions is current. Content
    with another `mark` is another version.
    """
    workflow = db.execute(_NAMED, {"organisation_id": key.organisation_id, "name": name}).first()
    if workflow is None:
        row = {"organisation_id": key.organisation_id, "name": name, "job_name": _free_job_name(db, job_name)}
        new = workflows.insert().values(**row, current_version=0, published=False, updated_at=now)
        workflow = db.execute(new.returning(workflows)).one()

    mark = "fragment" if content.is_fragment else mark
    fingerprint = digest([content.document, content.folder, *filter(None, [mark])])
    own = versions.c.workflow_id == workflow.id
    same = select(versions.c.number).where(own, versions.c.digest == fingerprint)
    if publish:
        # Going back to older content makes a new version, so the published number never goes down.
        same = same.where(versions.c.number >= workflow.current_version)
    number = db.scalar(same.order_by(versions.c.number.desc()))
    if number is None:
        number = (db.scalar(select(func.max(versions.c.number)).where(own)) or 0) + 1
        row = {"organisation_id": key.organisation_id, "workflow_id": workflow.id, "key_id": key.id}
        row |= {"number": number, "digest": fingerprint, "created_at": now}
        db.execute(versions.insert(), row | vars(content))

    # A fragment is current only for want of any other version.
    if publish or not (workflow.published or (content.is_fragment and workflow.current_version)):
        current = update(workflows).where(workflows.c.id == workflow.id)
        db.execute(current.values(current_version=number, published=publish, updated_at=now))
        update_search_text(db, key.organisation_id, workflow.id, content.document)
    if publish:
        unpublished = update(versions).where(own, versions.c.number == number, ~PUBLISHED)
        db.execute(unpublished.values(published_at=now))
    return find_version(db, key.organisation_id, name, number)


@dataclass(frozen=True)
class StoredVersion:
    """Everything that is needed to load a version. The last three are None unless it is part of a copy."""

    id: int
    organisation_id: int
    workflow_id: int
    number: int
    folder: str | None
    borrowed: list[list[str]]
    document: dict[str, Json]
    name: str
    job_name: str
    copy_id: str | None
    children: dict[str, int] | None
    sealed_document: dict[str, Json] | None


def read_stored_version(db: Connection, version_id: int) -> StoredVersion:
    query = (
        select(
            *versions.c["id", "organisation_id", "workflow_id", "number", "folder", "borrowed", "document"]
        )
        .add_columns(*workflows.c["name", "job_name"])
        .add_columns(*copied_versions.c["copy_id", "children", "sealed_document"])
        .select_from(versions.join(workflows))
        .outerjoin(copied_versions, copied_versions.c.version_id == versions.c.id)
        .where(versions.c.id == version_id)
    )
    return StoredVersion(**db.execute(query).mappings().one())


def workflow_name(db: Connection, workflow_id: int) -> str:
    name: str = db.execute(select(workflows.c.name).filter_by(id=workflow_id)).scalar_one()
    return name


def version_number(db: Connection, version_id: int) -> int:
    number: int = db.execute(select(versions.c.number).filter_by(id=version_id)).scalar_one()
    return number


def is_published(db: Connection, organisation_id: int, name: str) -> bool:
    query = select(workflows.c.published).filter_by(organisation_id=organisation_id, name=name)
    return bool(db.scalar(query))


def rename_workflow(db: Connection, organisation_id: int, name: str, new_name: str) -> None:
    db.execute(update(workflows).filter_by(organisation_id=organisation_id, name=name).values(name=new_name))


def was_published(db: Connection, version_id: int) -> bool:
    """Say whether the version has ever been published, and was not just stored to be run or tried."""
    return bool(db.scalar(select(PUBLISHED).where(versions.c.id == version_id)))


@dataclass(frozen=True)
class VersionRecord:
    version: int
    key: str
    created_at: float
    published_at: float | None
    is_fragment: bool


def read_history(db: Connection, workflow_id: int, *, before: int | None, limit: int) -> list[VersionRecord]:
    """Newest first."""
    columns = (versions.c.created_at, versions.c.published_at, versions.c.is_fragment)
    query = (
        select(versions.c.number.label("version"), keys.c.name.label("key"), *columns)
        .join(keys, keys.c.id == versions.c.key_id)
        .where(versions.c.workflow_id == workflow_id)
    )
    query = query if before is None else query.where(versions.c.number < before)
    rows = db.execute(query.order_by(versions.c.number.desc()).limit(limit))
    return [VersionRecord(**row) for row in rows.mappings()]


def _free_job_name(db: Connection, wanted: str) -> str:
    taken = set(db.scalars(select(workflows.c.job_name).where(workflows.c.job_name.startswith(wanted))))
    candidates = (wanted, *(f"{wanted.rstrip('_')}_{n}" for n in range(2, len(taken) + 3)))
    return next(name for name in candidates if name not in taken)


def find_version(db: Connection, organisation_id: int, name: str, number: int | None = None) -> int:
    """Return the id of the numbered version, or of the current one."""
    workflow = db.execute(_NAMED, {"organisation_id": organisation_id, "name": name}).first()
    if workflow is None:
        known = db.scalars(select(workflows.c.name).where(workflows.c.organisation_id == organisation_id))
        raise NotFoundError("workflow", name, known)
    number = workflow.current_version if number is None else number
    version_id: int | None = db.scalar(_NUMBERED, {"workflow_id": workflow.id, "number": number})
    if version_id is None:
        raise NotFoundError(f"version {number} of the workflow", name)
    return version_id


def current_version_ids(db: Connection) -> list[int]:
    """Return the current version of every workflow of every organisation."""
    return list(db.scalars(select(versions.c.id).select_from(CURRENT).order_by(workflows.c.id)))


def current_version_of_job(db: Connection, job_name: str) -> int:
    current = select(versions.c.id).select_from(CURRENT).where(workflows.c.job_name == job_name)
    version_id: int = db.execute(current).scalar_one()
    return version_id
