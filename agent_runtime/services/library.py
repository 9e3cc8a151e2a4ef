"""What the library holds, and the shapes that its entries and connections may have.

Setting and deleting an organisation's secrets.
"""

from datetime import datetime
from inspect import getdoc
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select

from agent_nodes import plugins
from agent_nodes.models import Agent, Prompt
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import Page
from agent_runtime.services.workflows.publishing import check_name
from definitions.schema import FormSchemaGenerator
from resources.access import Key
from resources.models.config import ModelConfig
from resources.store import locks, secrets
from resources.store.database import Connection
from resources.store.organisations import audit
from resources.store.origins import delete_approvals
from resources.store.tables.catalog import library

Schema = dict[str, Any]


def set_secret(app: AppContext, key: Key, name: str, value: str) -> None:
    check_name(name)

    def put(db: Connection) -> None:
        now = app.clock()
        secrets.put_secret(db, app.cipher, key.organisation_id, name, value, now)
        audit(db, key, "secret.set", name, now)

    app.store.write(put, locks.catalog(key.organisation_id))


def delete_secret(app: AppContext, key: Key, name: str) -> None:
    def delete(db: Connection) -> None:
        secrets.delete_secret(db, key.organisation_id, name)
        # A later secret of this name may be for another service.
        delete_approvals(db, key.organisation_id, secret=name)
        audit(db, key, "secret.delete", name, app.clock())

    app.store.write(delete, locks.catalog(key.organisation_id))


class EntrySummary(BaseModel):
    name: str
    description: str | None = None
    kind: str | None = Field(None, description="A tool's.")
    model: str | None = Field(None, description="The one that it is, or names.")
    updated_at: datetime


class EntrySchemas(BaseModel):
    """JSON Schemas. Those of tools and connections are by kind, and leave `kind` out."""

    agent: Schema
    prompt: Schema
    model: Schema
    tool: dict[str, Schema]
    connection: dict[str, Schema]


def list_entries(app: AppContext, key: Key, kind: str) -> Page[EntrySummary]:
    query = select(library).filter_by(organisation_id=key.organisation_id, kind=kind).order_by(library.c.name)
    with app.store.read() as db:
        rows = db.execute(query).all()
    return Page(
        items=[
            EntrySummary.model_validate(row.document | {"name": row.name, "updated_at": row.updated_at})
            for row in rows
        ]
    )


def entry_schemas() -> EntrySchemas:
    return EntrySchemas(
        agent=_schema(Agent),
        prompt=_schema(Prompt),
        model=_schema(ModelConfig),
        tool=_by_kind(plugins.TOOL_KINDS),
        connection=_by_kind(plugins.CONNECTION_KINDS),
    )


def _schema(model: type[BaseModel]) -> Schema:
    return model.model_json_schema(schema_generator=FormSchemaGenerator)


def _by_kind(group: str) -> dict[str, Schema]:
    schemas = {}
    for name, plugin in plugins.usable(group).items():
        schema = schemas[name] = _schema(plugin.Config)
        schema["description"] = getdoc(plugin)
        del schema["properties"]["kind"]
        schema["required"].remove("kind")
    return schemas
