"""What a subscriber does: installing a copy, approving where it calls, detaching and removing it.

What is on offer to an organisation, and what it would lack to run each.
"""

import secrets
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Row, select, update

from agent_nodes.errors import ConflictError, DagwrightError, ForbiddenError, NotFoundError
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.access.delegation import require_may_steer
from agent_runtime.services.access.keys import require_no_stronger_caller
from agent_runtime.services.marketplace import releases
from agent_runtime.services.marketplace.approvals import CONNECTION, describe, merged
from agent_runtime.services.marketplace.documents import (
    Approval,
    CopySummary,
    InstalledCopy,
    Lack,
    Listing,
    NewCopy,
    Update,
)
from agent_runtime.services.marketplace.needs import Requirements
from agent_runtime.services.marketplace.releases import TO_INSTALL, has_update, place_release, read_release
from agent_runtime.services.secret_origins import copy_warnings, follow_copy_approval
from resources.access import Key, Rights
from resources.store import locks
from resources.store.database import Connection
from resources.store.drafts import is_taken
from resources.store.library import entry_names
from resources.store.marketplace import CopyRecord, named_copy, read_copies, read_copy
from resources.store.organisations import audit, read_rights
from resources.store.secrets import secret_names
from resources.store.tables.catalog import (
    connections,
    copies,
    entitlements,
    organisations,
    publications,
    workflows,
)
from resources.store.tables.triggers import triggers
from resources.store.triggers import read_triggers

_OFFERED = (
    select(publications, organisations.c.name.label("publisher"), organisations.c.capabilities)
    .join_from(publications, organisations)
    .where(publications.c.withdrawn_at.is_(None))
    .order_by(publications.c.name, organisations.c.name)
)


class Stock:
    """The names of an organisation's models, connections and secrets."""

    def __init__(self, app: AppContext, db: Connection, organisation_id: int) -> None:
        default = ["default"] if app.default_model else []
        self._names = {
            "model": {*entry_names(db, organisation_id, "model"), *default},
            "connection": set(
                db.scalars(select(connections.c.name).filter_by(organisation_id=organisation_id))
            ),
            "secret": set(secret_names(db, organisation_id)),
        }

    def lacks(self, needs: Requirements) -> list[Lack]:
        return [
            Lack(kind=kind, name=name)
            for kind, known in self._names.items()
            for name in getattr(needs, f"{kind}s")
            if name not in known
        ]


def list_listings(app: AppContext, key: Key) -> list[Listing]:
    with app.store.read() as db:
        stock = Stock(app, db, key.organisation_id)
        return [_describe_listing(db, key, row, stock, app.clock()) for row in _offered(db, key, app.clock())]


def read_listing(app: AppContext, key: Key, publisher: str, name: str) -> Listing:
    with app.store.read() as db:
        row = find_offered(db, key, publisher, name, app.clock())
        return _describe_listing(db, key, row, Stock(app, db, key.organisation_id), app.clock())


def find_offered(db: Connection, key: Key, publisher: str, name: str, now: float) -> Row[Any]:
    if found := _offered(db, key, now, organisations.c.name == publisher, publications.c.name == name):
        return found[0]
    raise NotFoundError("publication", f"{publisher}/{name}")


def is_entitled(db: Connection, organisation_id: int, publication: Row[Any], now: float) -> bool:
    if not publication.needs_entitlement or publication.organisation_id == organisation_id:
        return True
    granted = select(entitlements).filter_by(publication_id=publication.id, organisation_id=organisation_id)
    row = db.execute(granted).first()
    return row is not None and (row.expires_at is None or now < row.expires_at)


def _offered(db: Connection, key: Key, now: float, *conditions: ColumnElement[bool]) -> list[Row[Any]]:
    """An organisation for which the marketplace is switched off neither sees nor shows anything there."""
    rights = read_rights(db, key.id, now)
    if "marketplace" not in rights.installed & rights.organisation.capabilities:
        return []
    return [row for row in db.execute(_OFFERED.where(*conditions)) if "marketplace" in row.capabilities]


def _describe_listing(db: Connection, key: Key, row: Row[Any], stock: Stock, now: float) -> Listing:
    release = read_release(db, row.id, row.latest_release)
    linked = select(copies.c.name).filter_by(
        organisation_id=key.organisation_id, publication_id=row.id, state="linked"
    )
    yours = {
        "is_entitled": is_entitled(db, key.organisation_id, row, now),
        "installed_as": db.scalars(linked.order_by(copies.c.name)).all(),
        "missing": stock.lacks(release.needs),
    }
    return Listing.model_validate({**row._mapping, **dict(release), **yours})


def install(app: AppContext, key: Key, wanted: NewCopy) -> InstalledCopy:
    name, source = wanted.name or wanted.publication, f"{wanted.publisher}/{wanted.publication}"
    id = secrets.token_hex(16)

    def add(db: Connection) -> None:
        now = app.clock()
        rights = _subscribers_rights(db, key, name, now)
        offered = find_offered(db, key, wanted.publisher, wanted.publication, now)
        if not is_entitled(db, key.organisation_id, offered, now):
            raise ForbiddenError(f'"{source}" needs an entitlement. Ask "{wanted.publisher}" for one.')
        if is_taken(db, key.organisation_id, name):
            raise ConflictError(
                "name_taken", f'There is a workflow "{name}" already. Give the copy another name.'
            )
        if wanted.release not in (None, offered.latest_release):
            raise _out_of_date(offered.latest_release)
        approved = _approved(rights, read_release(db, offered.id, offered.latest_release).needs, wanted)
        row = {"id": id, "organisation_id": key.organisation_id, "name": name, "key_id": key.id}
        row |= {"publication_id": offered.id, "release": offered.latest_release, "sealed": offered.sealed}
        db.execute(copies.insert(), row | {"state": "linked", "approved": approved})
        place_release(db, rights.key, read_copy(db, id, now), offered.latest_release, now)
        details = {"publication": source, "release": offered.latest_release, "approved": approved}
        follow_copy_approval(db, key, read_copy(db, id, now), now)
        audit(db, key, "copy.install", name, now, **details)

    require_no_stronger_caller(app, key, name)
    app.store.write(add, locks.catalog(key.organisation_id))
    return describe_copy(app, key, name)


def approve(app: AppContext, key: Key, name: str, wanted: Approval) -> InstalledCopy:
    """Replace the approval. If `release` is that of the update that waits, it is installed too."""

    def change(db: Connection) -> None:
        now = app.clock()
        copy, rights = named_copy(db, key.organisation_id, name, now), _subscribers_rights(db, key, name, now)
        number = wanted.release or copy.release
        if number != copy.release and not (has_update(copy) and number == copy.latest_release):
            raise copy.refusal() or _out_of_date(copy.latest_release if has_update(copy) else copy.release)
        # The approval steers every run of the copy, whichever key it acts as.
        own = (
            workflows.select()
            .with_only_columns(workflows.c.id)
            .filter_by(organisation_id=key.organisation_id, name=name)
        )
        for trigger in read_triggers(db, triggers.c.workflow_id.in_(own)) if number == copy.release else ():
            require_may_steer(db, key, trigger.key_id, f'A trigger of "{name}"')
        approved = _approved(rights, read_release(db, copy.publication_id, number).needs, wanted)
        db.execute(update(copies).filter_by(id=copy.id).values(approved=approved))
        if number != copy.release:
            place_release(db, rights.key, copy, number, now)
        follow_copy_approval(db, key, read_copy(db, copy.id, now), now)
        audit(db, key, "copy.approve", name, now, release=number, approved=approved)

    require_no_stronger_caller(app, key, name)
    app.store.write(change, locks.catalog(key.organisation_id))
    return describe_copy(app, key, name)


def detach(app: AppContext, key: Key, name: str) -> InstalledCopy:
    def change(db: Connection) -> None:
        now = app.clock()
        copy, rights = named_copy(db, key.organisation_id, name, now), _subscribers_rights(db, key, name, now)
        if copy.status == "detached":
            return
        if refusal := copy.refusal():
            raise refusal
        if not copy.allows_detach:
            raise ForbiddenError(f'The publisher of "{name}" does not allow detaching it.')
        releases.detach(db, rights.key, copy, now)
        audit(db, key, "copy.detach", name, now)

    app.store.write(change, locks.catalog(key.organisation_id))
    return describe_copy(app, key, name)


def remove(app: AppContext, key: Key, name: str) -> None:
    def change(db: Connection) -> None:
        now = app.clock()
        copy, rights = named_copy(db, key.organisation_id, name, now), read_rights(db, key.id, now)
        rights.require("workflows")
        rights.require_use("workflow", name)
        if copy.status == "detached":
            raise ConflictError("detached", f'"{name}" is detached, so it is a workflow like any other.')
        releases.take_away(db, copy, "removed", now)
        follow_copy_approval(db, key, read_copy(db, copy.id, now), now)
        releases.give_up_the_name(db, copy)
        audit(db, key, "copy.remove", name, now)

    app.store.write(change, locks.catalog(key.organisation_id))


def list_copies(app: AppContext, key: Key) -> list[InstalledCopy]:
    with app.store.read() as db:
        stock = Stock(app, db, key.organisation_id)
        found = read_copies(db, app.clock(), copies.c.organisation_id == key.organisation_id)
        return [_describe_copy(app, db, copy, stock) for copy in found]


def describe_copy(app: AppContext, key: Key, name: str) -> InstalledCopy:
    with app.store.read() as db:
        copy = named_copy(db, key.organisation_id, name, app.clock())
        return _describe_copy(app, db, copy, Stock(app, db, key.organisation_id))


def summarise_copies(db: Connection, key: Key, names: Sequence[str], now: float) -> dict[str, CopySummary]:
    """Of these workflows, those that are copies and not detached."""
    own = copies.c.organisation_id == key.organisation_id
    return {
        copy.name: CopySummary.model_validate(vars(copy) | {"has_update": has_update(copy)})
        for copy in read_copies(db, now, own, copies.c.name.in_(names), copies.c.state != "detached")
    }


def _describe_copy(app: AppContext, db: Connection, copy: CopyRecord, stock: Stock) -> InstalledCopy:
    release, waiting = read_release(db, copy.publication_id, copy.release), None
    if has_update(copy):
        latest = read_release(db, copy.publication_id, copy.latest_release)
        waiting = Update(**dict(latest), widens=latest.needs.widening(release.needs))
    more = {"has_update": waiting is not None, "update": waiting, "missing": stock.lacks(release.needs)}
    warnings = [message for _, message in copy_warnings(app, db, copy)]
    return InstalledCopy.model_validate(vars(copy) | dict(release) | more | {"warnings": warnings})


def _subscribers_rights(db: Connection, key: Key, name: str, now: float) -> Rights:
    rights = read_rights(db, key.id, now)
    for capability in TO_INSTALL:
        rights.require(capability)
    rights.require_use("workflow", name)
    return rights


def _approved(rights: Rights, needs: Requirements, wanted: Approval) -> list[Json]:
    """A host may be left out, and calls to it then fail. A connection may not: a trigger may read it."""
    given = merged(wanted.approve or [])
    left_out = [each for each in needs.destinations if each.to not in {known.to for known in given}]
    if wanted.approve is not None:
        left_out = [each for each in left_out if each.to.startswith(CONNECTION)]
    if left_out:
        raise DagwrightError(
            "approval_needed", f"It needs your approval to call: {'; '.join(map(describe, left_out))}."
        )
    for connection in needs.connections:
        rights.require_use("connection", connection)
    return [each.model_dump(mode="json") for each in given]


def _out_of_date(latest: int) -> ConflictError:
    return ConflictError("release_changed", f"The release to approve is {latest}. Read what it needs first.")
