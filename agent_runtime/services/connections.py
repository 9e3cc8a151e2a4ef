"""An organisation's connections. Each is stored encrypted, and its secret fields are never read back.

What carries over when a connection is put again. None of it may follow the connection to a new address.
"""

import hashlib
import json
from dataclasses import replace

from cryptography.fernet import InvalidToken
from pydantic import SecretStr, ValidationError
from sqlalchemy import delete, select

from agent_nodes import plugins
from agent_nodes.connection_contract import ConnectionConfig
from agent_nodes.errors import NotFoundError, did_you_mean
from agent_nodes.fields import walk
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.connections import (
    connection_kind,
    connection_names,
    encrypt_json,
    open_connection,
    read_decrypted,
    redacting,
)
from agent_runtime.services.documents import ConnectionDocument
from agent_runtime.services.preconditions import UNCONDITIONAL, Precondition
from agent_runtime.services.workflows.publishing import check_name
from definitions.problems import dotted, fatal_error
from definitions.reader import Source
from definitions.validation import parse_entry
from resources.access import Key
from resources.store import locks
from resources.store.database import Connection as Database
from resources.store.organisations import audit, read_rights
from resources.store.tables.catalog import connections

MASK = str(SecretStr("any"))
ADDRESS_FIELDS = ("url", "host", "port", "security", "ca_certificate")


def with_stored_secrets(source: Source, stored: Json, model: type[ConnectionConfig]) -> Source:
    """Return the source with the stored value wherever it holds the stars."""
    filled = replace(source, document=_unmasked(source.document, stored))
    if filled.document == source.document or stored["kind"] != source.document["kind"]:
        return source
    edited = parse_entry("connection", filled, model)
    assert isinstance(edited, ConnectionConfig)
    # Or whoever may edit a connection could have its password sent to a server of their own.
    if moved := _new_addresses(model.model_validate(stored), edited):
        message = f'"{dotted(moved[0])}" has changed, so give the passwords and tokens again.'
        raise fatal_error("invalid_field", message, source.line(moved[0]))
    return filled


def _unmasked(given: Json, stored: Json) -> Json:
    if isinstance(given, dict) and isinstance(stored, dict):
        return {name: _unmasked(value, stored.get(name)) for name, value in given.items()}
    return stored if given == MASK and isinstance(stored, str) else given


def _new_addresses(before: ConnectionConfig, after: ConnectionConfig) -> list[tuple[str | int, ...]]:
    """Return the paths of the fields that now lead elsewhere, or protect the way there otherwise."""
    was = {part.path: part.value for part in walk(before)}
    return [
        part.path
        for part in walk(after)
        if part.path and str(part.path[-1]).endswith(ADDRESS_FIELDS) and part.value != was.get(part.path)
    ]


def signs_in_alike(before: ConnectionConfig, after: ConnectionConfig) -> bool:
    """Say whether what the one has learned, such as a refreshed token, holds for the other."""
    return (
        before.kind == after.kind
        and not _new_addresses(before, after)
        and _secrets(before) == _secrets(after)
    )


def _secrets(config: ConnectionConfig) -> dict[str, object]:
    holders = {str(part.path[0]) for part in walk(config) if isinstance(part.value, SecretStr)}
    return {name: value for name, value in config if name in holders}


def put_connection(
    app: AppContext,
    key: Key,
    name: str,
    source: Source,
    *,
    keep_secrets: bool = False,
    precondition: Precondition = UNCONDITIONAL,
) -> None:
    """With `keep_secrets`, the stars that a password is shown as stand for the one that is stored."""
    check_name(name)
    known = plugins.installed(plugins.CONNECTION_KINDS)
    kind = source.document.get("kind") if isinstance(source.document, dict) else None
    if not isinstance(kind, str) or kind not in known:
        message = f'A connection needs a "kind", one of: {", ".join(known)}.{did_you_mean(str(kind), known)}'
        raise fatal_error("unknown_kind", message, source.line(("kind",)))
    model = connection_kind(kind).Config
    if keep_secrets:
        # First, since the stars of an outdated form would be refused for a reason that misleads.
        precondition.require("connection", name, connection_revision(app, key.organisation_id, name))
        source = with_stored_secrets(
            source, read_decrypted(app, key.organisation_id, name, "ciphertext"), model
        )
    config = parse_entry("connection", source, model)
    assert isinstance(config, ConnectionConfig)
    for part in walk(config):
        if isinstance(part.value, SecretStr) and part.value.get_secret_value() == MASK:
            message = f'"{dotted(part.path)}" holds the stars that it is shown as. Give its value again.'
            raise fatal_error("invalid_field", message, source.line(part.path))
    named = {"organisation_id": key.organisation_id, "name": name}
    row = {"kind": kind, "ciphertext": encrypt_json(app, source.document), "updated_at": app.clock()}

    def put(db: Database) -> None:
        read_rights(db, key.id, app.clock()).require_use("connection", name)
        # A deployment puts the same file again, whose refresh token may long since have been rotated.
        before = db.execute(select(connections).filter_by(**named)).first()
        precondition.require("connection", name, _revision(before.ciphertext) if before else None)
        learned = before.learned if before and _is_alike(app, before.ciphertext, config) else None
        db.execute(delete(connections).filter_by(**named))
        db.execute(connections.insert(), named | row | {"learned": learned})
        audit(db, key, "connection.set", name, app.clock(), kind=kind)

    app.store.write(put, locks.catalog(key.organisation_id))


def delete_connection(app: AppContext, key: Key, name: str) -> None:
    own = delete(connections).filter_by(organisation_id=key.organisation_id, name=name)

    def remove(db: Database) -> bool:
        read_rights(db, key.id, app.clock()).require_use("connection", name)
        if was_there := bool(db.execute(own).rowcount):
            audit(db, key, "connection.delete", name, app.clock())
        return was_there

    if not app.store.write(remove, locks.catalog(key.organisation_id)):
        raise NotFoundError("connection", name, connection_names(app, key.organisation_id))


def connection_revision(app: AppContext, organisation_id: int, name: str) -> str | None:
    own = select(connections.c.ciphertext).filter_by(organisation_id=organisation_id, name=name)
    with app.store.read() as db:
        sealed = db.scalar(own)
    return _revision(sealed) if sealed else None


def _revision(sealed: bytes) -> str:
    """A hash of the plain fields would let a reader test guesses at a password."""
    return hashlib.sha256(sealed).hexdigest()


def describe_connection(app: AppContext, key: Key, name: str) -> ConnectionDocument:
    if (document := read_decrypted(app, key.organisation_id, name, "ciphertext")) is None:
        raise NotFoundError("connection", name, connection_names(app, key.organisation_id))
    config = connection_kind(document["kind"]).Config.model_validate(document)
    return ConnectionDocument(
        name=name, kind=config.kind, fields=config.model_dump(mode="json", exclude={"kind"})
    )


async def try_connection(app: AppContext, key: Key, name: str) -> str:
    """Say what was reached, or raise `StepError` with the cause."""
    with app.store.read() as db:
        rights = read_rights(db, key.id, app.clock())
    rights.require_use("connection", name)
    connection = open_connection(app, key.organisation_id, name, rights.key.policy.hosts)
    kind = connection_kind(connection.config.kind)()
    try:
        with redacting(connection.config) as redactor:
            return str(redactor.redact(await kind.test(connection)))
    finally:
        await kind.close()


def _is_alike(app: AppContext, sealed: bytes, config: ConnectionConfig) -> bool:
    try:
        return signs_in_alike(config.model_validate(json.loads(app.cipher.decrypt(sealed))), config)
    except (InvalidToken, ValidationError):
        return False
