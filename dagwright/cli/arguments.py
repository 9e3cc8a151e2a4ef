"""Opening the home for a command, which acts as the operator."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer
from pydantic import BaseModel, ValidationError

from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.limits import Limits
from agent_nodes.values import Json
from dagwright.settings import read_settings
from dagwright.workflow_files import blaming, read_file

if TYPE_CHECKING:
    from agent_runtime.engine.app_context import AppContext
    from resources.access import Key


ORGANISATION = "DAGWRIGHT_ORGANISATION"

M = TypeVar("M", bound=BaseModel)

Expires = Annotated[
    str | None, typer.Option(metavar="WHEN", help="Such as 12h, 90d, 2030-01-31 (in UTC) or never.")
]


@contextmanager
def open_home() -> Iterator[tuple["AppContext", "Key"]]:
    from agent_runtime.services.app import open_app
    from agent_runtime.services.organisations import operator_key_in

    with open_app(read_settings()) as app:
        operator, organisation = app.operator(), os.environ.get(ORGANISATION)
        yield app, operator_key_in(app, operator, organisation) if organisation else operator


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


def read_value(option: str, given: str, limits: Limits) -> Json:
    """Read JSON, or with "@" before it the file of that name."""
    if given.startswith("@"):
        with blaming(given[1:]):
            return read_file(Path(given[1:]).expanduser(), limits, "max_value_bytes").checked()
    try:
        return json.loads(given)
    except RecursionError:
        raise limits.exceeded("max_value_depth", f"{option} is nested too deeply") from None
    except ValueError as error:
        example = f"""as in {option} '{{"name": "Ada"}}', or give a file as {option} @FILE"""
        raise DagwrightError("invalid_input", f"{option} is not JSON: {error}. Write it {example}.") from None


def read_object(option: str, given: str | None, limits: Limits) -> dict[str, Json]:
    value = {} if given is None else read_value(option, given, limits)
    if not isinstance(value, dict):
        raise DagwrightError("invalid_input", f"{option} must be a JSON object.")
    return value


def listed(text: str | None) -> list[str] | None:
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]


def instant(when: str) -> datetime | None:
    if when == "never":
        return None
    if span := re.fullmatch(r"([0-9]{1,5})([hd])", when):
        return datetime.fromtimestamp(time.time() + int(span[1]) * {"h": 3_600, "d": 86_400}[span[2]], UTC)
    try:
        given = datetime.fromisoformat(when)
    except ValueError:
        message = f'--expires takes 12h, 90d, 2030-01-31 or never, not "{when}".'
        raise DagwrightError("invalid_input", message) from None
    return given if given.tzinfo else given.replace(tzinfo=UTC)


def request(model: type[M], **fields: Any) -> M:
    try:
        return model.model_validate(fields)
    except ValidationError as error:
        wrong = (
            f"{'.'.join(map(str, found['loc']))}: {found['msg'].removeprefix('Value error, ')}"
            for found in error.errors()
        )
        raise DagwrightError("invalid_input", "; ".join(wrong)) from None
