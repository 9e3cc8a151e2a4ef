"""The read queries behind the list of workflows. The cost of a page does not grow with the number of runs.

Lists are ordered by name, and `after` is the last name of the previous page. A workflow matches `search` if
every word of it occurs in the workflow's name or description, in any case.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, Select, bindparam, select, union

from agent_nodes.api_types import RunStatus
from resources.store.marketplace import IS_LISTED
from resources.store.paging import AnySelect
from resources.store.tables.catalog import drafts, workflow_texts, workflows
from resources.store.tables.journal import runs
from resources.store.workflows import folded

_WITH_TEXTS = workflows.outerjoin(workflow_texts)
_WORKFLOWS: AnySelect = select(
    *workflows.c["id", "name", "published", "updated_at"],
    workflows.c.current_version.label("version"),
    workflows.c.job_name.label("job"),
    workflow_texts.c.description,
).select_from(_WITH_TEXTS)
_RECENT_RUNS = (
    select(runs.c.id, runs.c.status, runs.c.created_at)
    .where(runs.c.workflow_id == bindparam("workflow_id"))
    .order_by(runs.c.created_at.desc())
    .limit(bindparam("limit"))
)


@dataclass(frozen=True)
class ListedWorkflow:
    id: int
    name: str
    published: bool
    updated_at: float
    version: int
    """The number of the current version."""
    job: str
    description: str | None


@dataclass(frozen=True)
class RecentRun:
    id: str
    status: RunStatus
    created_at: float


def search_workflows(
    db: Connection, organisation_id: int, search: str, after: str | None, limit: int | None
) -> list[ListedWorkflow]:
    """Return the matching workflows that have a version."""
    query = _matching(_WORKFLOWS, organisation_id, folded(search).split(), after)
    return [ListedWorkflow(*row) for row in db.execute(query.order_by(workflows.c.name).limit(limit))]


def search_names(
    db: Connection, organisation_id: int, search: str, after: str | None, limit: int
) -> Sequence[str]:
    """Return the names of the matching workflows and drafts. A draft is matched by its name alone."""
    words = folded(search).split()
    stored = _matching(select(workflows.c.name).select_from(_WITH_TEXTS), organisation_id, words, after)
    drafted = _draft_names(organisation_id, after)
    if words:
        # Matched in Python, because no folded form of a draft's name is stored and SQLite folds only ASCII.
        matches = [name for name in db.scalars(drafted) if all(word in folded(name) for word in words)]
        drafted = drafted.where(drafts.c.name.in_(matches))
    # Each side is limited through its own index. The database merges them, as the order is its collation's.
    sides = (select(side.order_by("name").limit(limit).subquery()) for side in (stored, drafted))
    return db.scalars(union(*sides).order_by("name").limit(limit)).all()


def read_listed_workflows(
    db: Connection, organisation_id: int, names: Collection[str]
) -> list[ListedWorkflow]:
    query = _WORKFLOWS.where(workflows.c.organisation_id == organisation_id, workflows.c.name.in_(names))
    return [ListedWorkflow(*row) for row in db.execute(query)]


def names_with_drafts(db: Connection, organisation_id: int, names: Collection[str]) -> set[str]:
    return set(db.scalars(_draft_names(organisation_id, None).where(drafts.c.name.in_(names))))


def read_recent_runs(db: Connection, workflow_id: int, limit: int) -> list[RecentRun]:
    """Return the workflow's runs, newest first."""
    return [RecentRun(*row) for row in db.execute(_RECENT_RUNS, {"workflow_id": workflow_id, "limit": limit})]


def _matching(query: AnySelect, organisation_id: int, words: list[str], after: str | None) -> AnySelect:
    query = query.where(workflows.c.organisation_id == organisation_id, IS_LISTED)
    query = query.where(*(workflow_texts.c.searched.contains(word, autoescape=True) for word in words))
    return query.where(workflows.c.name > after) if after else query


def _draft_names(organisation_id: int, after: str | None) -> Select[str]:
    query = select(drafts.c.name).where(drafts.c.organisation_id == organisation_id)
    return query.where(drafts.c.name > after) if after else query
