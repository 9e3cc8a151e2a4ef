"""Opening the home for a command, which acts as the operator."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from agent_nodes.errors import DagwrightError, NotFoundError
from dagwright.settings import read_settings

if TYPE_CHECKING:
    from agent_runtime.engine.app_context import AppContext
    from resources.access import Key

ORGANISATION = "DAGWRIGHT_ORGANISATION"


@contextmanager
def open_home() -> Iterator[tuple["AppContext", "Key"]]:
    from agent_runtime.services.access.organisations import acting_in
    from agent_runtime.services.app import open_app

    with open_app(read_settings()) as app:
        operator, organisation = app.operator(), os.environ.get(ORGANISATION)
        yield app, acting_in(app, operator, organisation) if organisation else operator


def whole_id(app: "AppContext", kind: str, beginning: str) -> str:
    """Return the id of the one run or decision whose id begins so."""
    from sqlalchemy import select

    from resources.store.tables import metadata

    ids = metadata.tables[f"{kind}s"].c.id
    with app.store.read() as db:
        found: list[str] = list(
            db.scalars(select(ids).where(ids >= beginning, ids < f"{beginning}~").limit(2))
        )
    if not found or not beginning:
        raise NotFoundError(kind, beginning)
    if len(found) > 1:
        raise DagwrightError(
            "ambiguous_id", f'Several {kind}s have an id that begins "{beginning}". Give more of it.'
        )
    return found[0]
