"""One home, opened: what every operation needs.

Fills the secrets' lists of a home that was stored before secrets had any.
"""

import logging
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from sqlalchemy import select

from agent_nodes.errors import DagwrightError
from agent_runtime.engine.homes import open_home
from agent_runtime.engine.settings import Settings
from agent_runtime.engine.stand_ins import ToolStandIns
from definitions.secret_origins import secret_uses
from definitions.validation import load_workflow
from definitions.workflow import Copied, Version
from resources.access import Key
from resources.models.config import ModelConfig
from resources.monitoring.observer import Observer
from resources.store import locks, origins
from resources.store.database import Connection, Store
from resources.store.files import StoredFiles
from resources.store.keys import named_key, operator_key
from resources.store.marketplace import read_copies
from resources.store.organisations import add_audit_entry, read_organisation
from resources.store.origins import Binding
from resources.store.tables.catalog import copied_versions, versions, workflows

logger = logging.getLogger(__name__)

ACTOR = "upgrade"

HOOKS = "/api/hooks"
CACHED_VERSIONS = 1_024


def fill_origin_lists(store: Store, read_version: Callable[[int], Version], now: float) -> None:
    """Approve what published versions, open runs' versions and copies' approvals fix. This is done once."""
    with store.read() as db:
        if not origins.needs_origin_backfill(db):
            return
        versions, copies = origins.versions_in_service(db), read_copies(db, now)
    wanted = []
    for row in versions:
        try:
            uses = secret_uses(read_version(row.id).workflow)
        except DagwrightError as error:
            message = 'No origins were approved for version %s of "%s". Publish it again. %s'
            logger.warning(message, row.number, row.name, error.message)
        else:
            wanted.append((row, [Binding(use.secret, use.to) for use in uses if use.to]))

    def fill(db: Connection) -> None:
        def approve(owner: int, bindings: list[Binding], **cause: str) -> None:
            for each in bindings:
                if origins.add_approval(db, owner, each, ACTOR, now):
                    details = {"to": each.destination, **cause}
                    add_audit_entry(db, owner, ACTOR, "secret.approve", each.secret, now, details)

        if not origins.mark_origins_backfilled(db):
            return
        for row, bindings in wanted:
            approve(row.organisation_id, bindings, workflow=row.name)
            if row.number == row.current_version:
                origins.add_requests(db, row.organisation_id, row.name, bindings, ACTOR, now)
        for copy in copies:
            approve(copy.organisation_id, origins.bindings_of(copy), copy=copy.name)

    store.write(fill, locks.INSTALLATION)


class AppContext:
    def __init__(
        self,
        settings: Settings,
        *,
        clock: Callable[[], float] = time.time,
        default_model: ModelConfig | None = None,
        tool_stand_ins: ToolStandIns | None = None,
    ) -> None:
        """`default_model` serves only if the options name none. With `tool_stand_ins`, no tool is called."""
        self.tool_stand_ins = tool_stand_ins
        self.settings = settings
        self.clock = clock
        self.folder = settings.store_file.parent
        self.default_model = settings.default_model or default_model
        self.home = open_home(settings)
        self.store, self.cipher, self.presence = self.home.store, self.home.cipher, self.home.presence
        self.version = lru_cache(CACHED_VERSIONS)(self._read_version)
        self.shared_by_connection = defaultdict[tuple[int, str], dict[Any, Any]](dict)
        """By organisation and name: what all uses of a connection in this process have in common."""
        self.observers: list[Observer] = []
        """Told of the work that this process commits."""
        self.closing = threading.Event()
        """Set when the process begins to shut down, so that those who follow a run let go."""
        fill_origin_lists(self.store, self.version, clock())

    def operator(self, organisation_id: int | None = None) -> Key:
        """Return the operator's key, or the key that stands for the operator in an organisation."""
        with self.store.read() as db:
            return operator_key(db) if organisation_id is None else named_key(db, organisation_id, "operator")

    def files(self, organisation_id: int) -> StoredFiles:
        return StoredFiles(self.store, organisation_id, self.settings, self.clock)

    def link(self, path: str) -> str:
        """Return an address on the server, which a command knows from when that last started."""
        base = self.settings.public_url or self.home.noted_address() or "http://127.0.0.1:3000"
        return base.rstrip("/") + path

    def callback_url(self, token: str) -> str:
        return self.link(f"{HOOKS}/runs/{token}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.store.close()

    def _read_version(self, version_id: int) -> Version:
        query = (
            select(versions, *workflows.c["name", "job_name"])
            .add_columns(*copied_versions.c["copy_id", "children", "sealed_document"])
            .select_from(versions.join(workflows))
            .outerjoin(copied_versions, copied_versions.c.version_id == versions.c.id)
            .where(versions.c.id == version_id)
        )
        with self.store.read() as db:
            row = db.execute(query).one()
            organisation = read_organisation(db, row.organisation_id)
        workflow = load_workflow(row.sealed_document or row.document)
        if row.copy_id:
            copied = Copied(row.copy_id, row.sealed_document is not None, row.children)
            workflow = replace(workflow, name=row.name, document=row.document, copied=copied)
        return Version(
            id=row.id,
            organisation_id=row.organisation_id,
            workflow_id=row.workflow_id,
            number=row.number,
            job_name=row.job_name,
            prefix=organisation.prefix,
            folder=Path(row.folder) if row.folder else None,
            borrowed=frozenset((kind, name) for kind, name in row.borrowed),
            workflow=workflow,
        )
