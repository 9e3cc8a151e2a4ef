"""Reading a publication's releases.

How a copy's link ends: it becomes the subscriber's own, or its design disappears.

Turning a release into versions in the subscriber's organisation.

A bundle: the definitions of a workflow and of all that it starts, each under a name of its own.
"""

import json
import uuid
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from operator import getitem
from typing import Any

from sqlalchemy import ColumnElement, Select, select, update

from agent_nodes.api_types import OPEN_RUN
from agent_nodes.errors import DagwrightError, ForbiddenError, StepError
from agent_nodes.fields import WorkflowName, walk
from agent_nodes.tool_contract import tool_kind
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import choose_version
from agent_runtime.engine.triggering import declared_triggers
from agent_runtime.services.access.keys import keep_named_keys
from agent_runtime.services.marketplace.documents import Release
from agent_runtime.services.workflows.publishing import job_name_for
from definitions.renaming import free_name
from definitions.validation import load_workflow
from definitions.workflow import Version, Workflow
from resources.access import Capability, Key, Rights
from resources.store.database import Connection
from resources.store.drafts import is_taken
from resources.store.marketplace import PRIVATE, CopyRecord, read_copies, read_copy
from resources.store.organisations import add_audit_entry, read_organisation, read_rights
from resources.store.run_status import end_run
from resources.store.secrets import reveal, secret_names
from resources.store.tables.catalog import copied_versions, copies, releases, versions, workflows
from resources.store.tables.journal import runs
from resources.store.tables.triggers import triggers
from resources.store.triggers import declare_triggers
from resources.store.workflows import Content, add_version

Bundle = list[dict[str, Json]]
"""The root comes first."""

MOST_WORKFLOWS = 100
SHORTEST_SECRET = 8
"""A shorter one would be found in a definition by chance."""

TO_INSTALL: tuple[Capability, ...] = ("marketplace", "workflows", "runs", "threads")

SEALED_STEPS: dict[str, Json] = {
    "nodes": [
        {"id": "start", "type": "trigger"},
        {"id": "sealed", "type": "output", "fail": {"code": "sealed", "message": "The steps are sealed."}},
    ],
    "edges": [{"source": "start", "target": "sealed"}],
}

_SHOWN = select(*releases.c["notes", "cover", "needs", "created_at"])


def make_bundle(app: AppContext, rights: Rights, root: Version) -> Bundle:
    """A child that is named with a version goes in as that version, and any other as it is now."""
    names, found = {root.id: root.workflow.name}, [root]

    def take_in(name: str, number: int | None) -> str:
        child = choose_version(app, root.organisation_id, name, number)
        if child.id not in names:
            if len(found) == MOST_WORKFLOWS:
                raise DagwrightError("limit_exceeded", f"A bundle holds at most {MOST_WORKFLOWS} workflows.")
            names[child.id] = free_name(name, lambda each: each in names.values())
            found.append(child)
        return names[child.id]

    bundle = []
    for version in found:
        _check_may_leave(app, rights, version.workflow)
        bundle.append(with_children_renamed(version.workflow, take_in) | {"name": names[version.id]})
    _check_holds_no_secret(app, root.organisation_id, bundle)
    return bundle


def with_children_renamed(workflow: Workflow, rename: Callable[[str, int | None], str]) -> dict[str, Json]:
    """Return the definition with a new name, and no version, wherever it names a workflow."""
    # Through JSON, because YAML's aliases make one object of what must be renamed once in each place.
    document: dict[str, Json] = json.loads(json.dumps(workflow.document))
    for config, written in _configs(workflow, document):
        for part in walk(config):
            if isinstance(part.value, WorkflowName):
                holder = reduce(getitem, part.path[:-1], written)
                number = holder.pop("version", None) if isinstance(holder, dict) else None
                holder[part.path[-1]] = rename(str(part.value), number and int(number))
    return document


def cover_of(document: dict[str, Json]) -> dict[str, Json]:
    """Return all that anyone may know of a definition."""
    return {
        name: document[name] for name in ("description", "input_schema") if document.get(name) is not None
    }


def _configs(workflow: Workflow, document: dict[str, Json]) -> Iterator[tuple[Any, Any]]:
    """Pair each config that may name a workflow with what is written for it."""
    written = {str(node["id"]): node for node in document.get("nodes") or ()}
    for node in workflow.nodes.values():
        yield node.config, written.get(node.id, document.get("orchestrator"))
    for name, tool in workflow.tools.items():
        yield tool, document["tools"][name]


def _check_may_leave(app: AppContext, rights: Rights, workflow: Workflow) -> None:
    rights.require_use("workflow", workflow.name)
    if workflow.copied:
        with app.store.read() as db:
            if read_copy(db, workflow.copied.copy_id, app.clock()).status != "detached":
                raise ForbiddenError(
                    f'"{workflow.name}" is a copy from the marketplace, so it cannot be published there.'
                )
    for name, tool in workflow.tools.items():
        if tool_kind(tool.kind).needs_operator(tool):
            raise ForbiddenError(
                f'The tool "{name}" of "{workflow.name}" runs code on the server, '
                "so it cannot go to another organisation."
            )


def _check_holds_no_secret(app: AppContext, organisation_id: int, bundle: Bundle) -> None:
    text = json.dumps(bundle)
    with app.store.read() as db:
        for name in secret_names(db, organisation_id):
            try:
                value = reveal(db, app.cipher, organisation_id, [name])[name].strip()
            except StepError:
                continue
            if len(value) >= SHORTEST_SECRET and json.dumps(value)[1:-1] in text:
                raise DagwrightError(
                    "holds_secret",
                    f'The value of the secret "{name}" is written in the workflow or in one that it starts. '
                    f"Write {{{{ secrets.{name} }}}} in its place.",
                )


def place_release(db: Connection, key: Key, copy: CopyRecord, number: int, now: float) -> None:
    """Make the release the copy's current version, with triggers that act as the key."""
    root, *children = read_bundle(db, copy.publication_id, number)
    own = root | {"name": copy.name}
    placed = {root["name"]: add_copied_version(db, key, copy, copy.name, own, now, publish=True)}
    for child in children:
        name = copy.name + PRIVATE + child["name"]
        placed[child["name"]] = add_copied_version(db, key, copy, name, child, now, publish=False)
    bundled = update(copied_versions).where(copied_versions.c.version_id.in_(placed.values()))
    db.execute(bundled.values(children=placed))
    declared = declared_triggers(load_workflow(own))
    declare_triggers(db, placed[root["name"]], key.id, declared, now)
    keep_named_keys(db, key, placed[root["name"]])
    db.execute(update(copies).filter_by(id=copy.id).values(release=number, key_id=key.id))


def add_copied_version(
    db: Connection, key: Key, copy: CopyRecord, name: str, document: Json, now: float, *, publish: bool
) -> int:
    content = Content(document, None, [])
    if copy.sealed:
        cover = cover_of(document) if name == copy.name else {}
        content = replace(content, document={"name": document["name"]} | cover | SEALED_STEPS)
    job_name = job_name_for(read_organisation(db, key.organisation_id), name)
    # The same definition is another version in each release, since its children may differ.
    version_id = add_version(db, key, name, job_name, content, now, publish=publish, mark=str(uuid.uuid4()))
    row = {
        "version_id": version_id,
        "organisation_id": key.organisation_id,
        "workflow_id": db.scalar(select(versions.c.workflow_id).filter_by(id=version_id)),
        "copy_id": copy.id,
        "children": {},
        "sealed_document": document if copy.sealed else None,
    }
    db.execute(copied_versions.insert(), row)
    return version_id


def bring_up_to_date(db: Connection, publication_id: int, now: float) -> None:
    """Give the latest release to each copy that need not be asked. The others keep it as their update."""
    for copy in read_copies(db, now, copies.c.publication_id == publication_id):
        if not has_update(copy):
            continue
        rights = read_rights(db, copy.key_id, now)
        known, latest = (read_release(db, publication_id, n) for n in (copy.release, copy.latest_release))
        if _may_install(rights, copy.name) and not latest.needs.widening(known.needs):
            place_release(db, rights.key, copy, latest.release, now)
            details = {"release": latest.release}
            add_audit_entry(db, copy.organisation_id, "marketplace", "copy.update", copy.name, now, details)


def has_update(copy: CopyRecord) -> bool:
    return copy.status == "linked" and copy.release < copy.latest_release


def _may_install(rights: Rights, name: str) -> bool:
    return rights.capabilities.issuperset(TO_INSTALL) and rights.key.policy.allows("workflow", name)


def detach(db: Connection, key: Key, copy: CopyRecord, now: float) -> None:
    """Give the children names that the subscriber can use.

    The versions stay marked as copied, and so bound by the approval: a publisher can bring a detachment
    about, by withdrawing, and must not get at a secret that way.
    """
    db.execute(update(copies).filter_by(id=copy.id).values(state="detached"))
    root, *children = bundle = read_bundle(db, copy.publication_id, copy.release)
    names = {root["name"]: copy.name}
    for child in (each["name"] for each in children):
        names[child] = free_name(f"{copy.name}-{child}"[:128], partial(is_taken, db, copy.organisation_id))
        _rename(db, copy, copy.name + PRIVATE + child, names[child])
    for document in bundle:
        workflow = load_workflow(document)
        if any(kind == "workflow" for kind, _ in workflow.links) or document is not root:
            name = names[document["name"]]
            own = with_children_renamed(workflow, lambda child, _: names[child]) | {"name": name}
            version_id = add_copied_version(db, key, copy, name, own, now, publish=True)
            if document is root:
                db.execute(update(triggers).where(_triggers_of(copy)).values(version_id=version_id))


def take_away(db: Connection, copy: CopyRecord, state: str, now: float) -> None:
    """Switch the copy off for good, and fail its open runs. Its past runs stay."""
    db.execute(update(copies).filter_by(id=copy.id).values(state=state))
    db.execute(update(triggers).where(_triggers_of(copy)).values(active=False))
    db.execute(update(workflows).where(workflows.c.id.in_(_workflows_of(copy))).values(published=False))
    refusal = read_copy(db, copy.id, now).refusal()
    assert refusal is not None
    under_way = select(runs.c.id).where(
        runs.c.workflow_id.in_(_workflows_of(copy)), runs.c.status.in_(OPEN_RUN)
    )
    for run_id in db.scalars(under_way.order_by(runs.c.depth)).all():
        end_run(db, run_id, "failed", now, error=refusal.to_json() | {"node": None})


def give_up_the_name(db: Connection, copy: CopyRecord) -> None:
    """Runs refer to their workflows, so those stay, under names that no list shows."""
    former = free_name(
        f"{copy.name:.100}{PRIVATE}{PRIVATE}removed", partial(is_taken, db, copy.organisation_id)
    )
    for name in db.scalars(select(workflows.c.name).where(workflows.c.id.in_(_workflows_of(copy)))).all():
        _rename(db, copy, name, former + name.removeprefix(copy.name))
    db.execute(update(copies).filter_by(id=copy.id).values(name=former))


def _rename(db: Connection, copy: CopyRecord, name: str, to: str) -> None:
    db.execute(update(workflows).filter_by(organisation_id=copy.organisation_id, name=name).values(name=to))


def _workflows_of(copy: CopyRecord) -> Select[int]:
    return select(copied_versions.c.workflow_id).filter_by(copy_id=copy.id)


def _triggers_of(copy: CopyRecord) -> ColumnElement[bool]:
    return triggers.c.workflow_id.in_(_workflows_of(copy)) & triggers.c.active


def read_release(db: Connection, publication_id: int, number: int) -> Release:
    row = db.execute(_SHOWN.filter_by(publication_id=publication_id, number=number)).one()
    shown: dict[str, Any] = {"release": number, "released_at": row.created_at, "notes": row.notes}
    return Release.model_validate(shown | row.cover | {"needs": row.needs})


def read_bundle(db: Connection, publication_id: int, number: int) -> Bundle:
    query = select(releases.c.bundle).filter_by(publication_id=publication_id, number=number)
    bundle: Bundle = db.execute(query).scalar_one()
    return bundle
