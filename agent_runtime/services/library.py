"""What an organisation's workflows share by name: agents, prompts, tools, models and secrets.

A write can carry a `Precondition` (RFC 9110, 13.1), so that it does not replace a change that its writer has
not seen. Connections use the same class.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import partial
from inspect import getdoc
from typing import Any

from pydantic import BaseModel, Field

from agent_nodes import plugins
from agent_nodes.errors import DagwrightError, ForbiddenError, did_you_mean
from agent_nodes.fields import Name
from agent_nodes.models import Agent, Prompt
from agent_nodes.tool_contract import ToolConfig, tool_kind
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.models import DEFAULT
from agent_runtime.services.documents import Page
from agent_runtime.services.secret_origins import approve_library_tool
from definitions.format import FormSchemaGenerator
from definitions.problems import fatal_error
from definitions.reader import Source
from definitions.validation import parse_entry
from resources.access import Key
from resources.models.config import ModelConfig
from resources.store import credentials, library, locks
from resources.store.credentials import delete_approvals
from resources.store.database import Connection
from resources.store.organisations import audit, read_rights
from resources.store.rate_limits import Queue, wake_waiters

Schema = dict[str, Any]

LIBRARY_KINDS = ("agent", "prompt", "tool", "model")


class PreconditionError(DagwrightError):
    """The stored revision is not the one that the writer expected."""


@dataclass(frozen=True)
class Precondition:
    """The headers `If-Match` and `If-None-Match`. Without either, whatever is stored is replaced."""

    if_match: str | None = None
    if_none_match: str | None = None

    def require(self, kind: str, name: str, revision: str | None) -> None:
        """Check the stored `revision`, which must be read in the transaction that replaces it."""
        if self.if_match is not None and not _etag_matches(self.if_match, revision):
            what = "changed" if revision else "deleted"
            message = f'Someone else has {what} the {kind} "{name}" since you read it.'
            raise PreconditionError("entry_changed", message)
        if self.if_none_match is not None and _etag_matches(self.if_none_match, revision):
            message = f'The name "{name}" is taken. Choose another, or edit that {kind}.'
            raise PreconditionError("name_taken", message)


UNCONDITIONAL = Precondition()


def etag_of(revision: str) -> str:
    return f'"{revision}"'


def _etag_matches(header: str, revision: str | None) -> bool:
    # A proxy that compresses replies marks their tags as weak.
    tags = {tag.strip().removeprefix("W/") for tag in header.split(",")}
    return revision is not None and bool(tags & {"*", etag_of(revision)})


class EntrySummary(BaseModel):
    name: str
    description: str | None = None
    kind: str | None = Field(None, description="The kind of a tool.")
    model: str | None = Field(None, description="The model that the entry is, or uses.")
    updated_at: datetime


class EntrySchemas(BaseModel):
    """JSON Schemas. Those of tools and connections are by kind, and leave `kind` out."""

    agent: Schema
    prompt: Schema
    model: Schema
    tool: dict[str, Schema]
    connection: dict[str, Schema]


def list_entries(app: AppContext, key: Key, kind: str) -> Page[EntrySummary]:
    with app.store.read() as db:
        entries = library.read_entries(db, key.organisation_id, kind)
    return Page(
        items=[
            EntrySummary.model_validate(entry.document | {"name": entry.name, "updated_at": entry.updated_at})
            for entry in entries
        ]
    )


def put_library_entry(
    app: AppContext,
    key: Key,
    kind: str,
    name: str,
    source: Source,
    precondition: Precondition = UNCONDITIONAL,
) -> None:
    check_name(name)
    with app.store.read() as db:
        names = partial(stored_names, db, key.organisation_id)
        entry = parse_entry(kind, source, ModelConfig if kind == "model" else None, names)
        if isinstance(entry, ModelConfig):
            _check_fallbacks(name, entry, [*names("model"), *[DEFAULT] * bool(app.default_model)], source)
    if isinstance(entry, ToolConfig) and tool_kind(entry.kind).needs_operator(entry) and not key.is_operator:
        raise operator_only_error(name)

    def put(db: Connection) -> None:
        now = app.clock()
        _authorise_and_audit(db, key, kind, name, "set", now)
        stored = library.find_record(db, key.organisation_id, kind, name)
        precondition.require(kind, name, stored.revision if stored else None)
        library.put_entry(db, key.organisation_id, kind, name, source.document, now, source.yaml)
        if isinstance(entry, ToolConfig):
            approve_library_tool(db, key, name, entry, now)
        elif isinstance(entry, ModelConfig):
            wake_waiters(db, Queue.of(key.organisation_id, kind, name), now)

    app.store.write(put, locks.catalog(key.organisation_id) | locks.rate_limits(key.organisation_id))


def _check_fallbacks(name: str, model: ModelConfig, known: list[str], source: Source) -> None:
    """Refuse a wrong name now. Otherwise it would first show during an outage."""
    for index, other in enumerate(model.fallback):
        line = source.line(("fallback", index))
        if other == name:
            raise fatal_error("invalid_field", f'The model "{name}" cannot be its own fallback.', line)
        if other not in known:
            hint = did_you_mean(other, known) or " Add that model first."
            raise fatal_error("invalid_field", f'There is no model "{other}" to fall back to.{hint}', line)


def delete_library_entry(app: AppContext, key: Key, kind: str, name: str) -> None:
    def delete(db: Connection) -> None:
        _authorise_and_audit(db, key, kind, name, "delete", app.clock())
        library.delete_entry(db, key.organisation_id, kind, name)

    app.store.write(delete, locks.catalog(key.organisation_id))


def set_secret(app: AppContext, key: Key, name: str, value: str) -> None:
    check_name(name)

    def put(db: Connection) -> None:
        now = app.clock()
        credentials.put_secret(db, app.cipher, key.organisation_id, name, value, now)
        audit(db, key, "secret.set", name, now)

    app.store.write(put, locks.catalog(key.organisation_id))


def delete_secret(app: AppContext, key: Key, name: str) -> None:
    def delete(db: Connection) -> None:
        credentials.delete_secret(db, key.organisation_id, name)
        # A later secret of this name may be for another service, and must not inherit these origins.
        delete_approvals(db, key.organisation_id, secret=name)
        audit(db, key, "secret.delete", name, app.clock())

    app.store.write(delete, locks.catalog(key.organisation_id))


def entry_schemas() -> EntrySchemas:
    """Return the schemas from which the web app builds its forms."""
    return EntrySchemas(
        agent=_schema(Agent),
        prompt=_schema(Prompt),
        model=_schema(ModelConfig),
        tool=_schemas_by_kind(plugins.TOOL_KINDS),
        connection=_schemas_by_kind(plugins.CONNECTION_KINDS),
    )


def stored_names(db: Connection, organisation_id: int, kind: str) -> list[str]:
    """Return the names of the organisation's secrets, or of its library entries of one kind."""
    if kind == "secret":
        return credentials.secret_names(db, organisation_id)
    return library.entry_names(db, organisation_id, kind)


def check_name(name: str) -> None:
    try:
        Name.parse(name)
    except ValueError as error:
        raise DagwrightError("invalid_name", str(error)) from None


def operator_only_error(tool: str) -> ForbiddenError:
    return ForbiddenError(f'The tool "{tool}" runs code on the server, so only the operator may define it.')


def _schema(model: type[BaseModel]) -> Schema:
    return model.model_json_schema(schema_generator=FormSchemaGenerator)


def _schemas_by_kind(group: str) -> dict[str, Schema]:
    schemas = {}
    for name, plugin in plugins.usable(group).items():
        schema = schemas[name] = _schema(plugin.Config)
        schema["description"] = getdoc(plugin)
        del schema["properties"]["kind"]
        schema["required"].remove("kind")
    return schemas


def _authorise_and_audit(db: Connection, key: Key, kind: str, name: str, verb: str, now: float) -> None:
    if kind in ("tool", "model"):
        read_rights(db, key.id, now).require_use("tool" if kind == "tool" else "model", name)
    audit(db, key, f"{kind}.{verb}", name, now)
