"""Opens a stored connection for use: decrypts it, and fills in the secrets that it names.

A connection is read again at each use, so a changed password or a rotated secret applies to the next call.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

from cryptography.fernet import InvalidToken
from pydantic import SecretStr, ValidationError

from agent_nodes import plugins
from agent_nodes.connection_contract import Connection, ConnectionConfig, ConnectionKind
from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.fields import walk
from agent_nodes.values import Json
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.policy import organisation_reach
from definitions.problems import dotted
from resources.redaction import Redactor
from resources.store import locks
from resources.store.credentials import (
    find_connection,
    lock_connection,
    read_connection_names,
    reveal,
    save_learned,
)

NAMED_SECRET = re.compile(r"\{\{\s*secrets\.([\w-]+)\s*\}\}")


def connection_kind(name: str) -> type[ConnectionKind]:
    found: type[ConnectionKind] = plugins.load(plugins.CONNECTION_KINDS, name)
    return found


def open_connection(
    app: AppContext, organisation_id: int, name: str, hosts: tuple[str, ...] | None = None
) -> Connection:
    """Return the organisation's connection of this name, ready for use.

    It may connect to the addresses that the organisation may. `hosts`, from a key's policy, narrows those.
    """
    if (document := read_decrypted(app, organisation_id, name, "ciphertext")) is None:
        fix = did_you_mean(name, connection_names(app, organisation_id))
        fix = fix or f" Add it with: dagwright connections put {name} FILE"
        raise StepError("missing_connection", f'There is no connection "{name}".{fix}')
    filled = _with_secrets(app, organisation_id, document)
    kind = connection_kind(document["kind"])
    try:
        config = kind.Config.model_validate(filled)
    except ValidationError as error:
        fields = ", ".join(dotted(found["loc"]) or "its fields" for found in error.errors())
        message = f'The connection "{name}" is not valid once its secrets are filled in. Check: {fields}.'
        raise StepError("invalid_connection", message) from None
    # Who saved the connection was checked against what it said then. Others can change a secret.
    if kind.needs_operator(config) and not kind.needs_operator(kind.Config.model_validate(document)):
        message = f'A secret makes the connection "{name}" open a file on the server.'
        raise StepError("forbidden", f"{message} The operator must write that into the connection itself.")

    async def remember(learned: dict[str, Json]) -> None:
        await app.store.awrite(
            lambda db: save_learned(db, organisation_id, name, encrypt_json(app, learned)), locks.NONE
        )

    return Connection(
        organisation_id=organisation_id,
        name=name,
        config=config,
        files=app.files(organisation_id),
        limits=app.settings,
        recall=lambda: read_decrypted(app, organisation_id, name, "learned") or {},
        remember=remember,
        reach=replace(organisation_reach(app.store, organisation_id), hosts=hosts),
        shared=app.shared_by_connection[organisation_id, name],
        lock=lambda: lock_connection(app.store, organisation_id, name),
    )


def connection_names(app: AppContext, organisation_id: int) -> list[str]:
    with app.store.read() as db:
        return read_connection_names(db, organisation_id)


def secrets_of(config: ConnectionConfig) -> dict[str, str]:
    found = (part for part in walk(config) if isinstance(part.value, SecretStr))
    return {".".join(map(str, part.path)): part.value.get_secret_value() for part in found}


@contextmanager
def redacting(config: ConnectionConfig | None) -> Iterator[Redactor]:
    """Turn any error into a `StepError` that holds none of the connection's secrets."""
    redactor = Redactor(secrets_of(config) if config else {})
    try:
        yield redactor
    except StepError as error:
        raise redactor.redact_error(error) from None
    except Exception as error:
        raise redactor.redact_error(
            StepError("connection_error", f"{type(error).__name__}: {error}")
        ) from None


def _with_secrets(app: AppContext, organisation_id: int, value: Json) -> Json:
    """Only `{{ secrets.NAME }}` is replaced. A password may hold anything, so this is not a template."""
    if isinstance(value, dict):
        return {name: _with_secrets(app, organisation_id, child) for name, child in value.items()}
    if isinstance(value, list):
        return [_with_secrets(app, organisation_id, child) for child in value]
    if not isinstance(value, str) or not (names := NAMED_SECRET.findall(value)):
        return value
    with app.store.read() as db:
        secrets = reveal(db, app.cipher, organisation_id, names)
    return NAMED_SECRET.sub(lambda named: secrets[named[1]], value)


def encrypt_json(app: AppContext, value: Json) -> bytes:
    return app.cipher.encrypt(json.dumps(value).encode())


def read_decrypted(
    app: AppContext, organisation_id: int, name: str, column: Literal["ciphertext", "learned"]
) -> Json:
    with app.store.read() as db:
        record = find_connection(db, organisation_id, name)
    encrypted = record and getattr(record, column)
    try:
        return encrypted and json.loads(app.cipher.decrypt(encrypted))
    except InvalidToken:
        message = f'The connection "{name}" was stored with another encryption key. Save it again.'
        raise StepError("missing_connection", message) from None
