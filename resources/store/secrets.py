"""Secrets, encrypted in the store with a key that is kept outside it."""

import os
from collections.abc import Iterable
from pathlib import Path

from cryptography.fernet import Fernet, InvalidToken
from filelock import FileLock
from sqlalchemy import ColumnElement, Connection, delete, select

from agent_nodes.errors import DagwrightError, NotFoundError, StepError, did_you_mean
from agent_nodes.fields import SECRET_ADVICE, is_certainly_a_key, looks_like_a_key
from resources.store.tables.catalog import secrets


def load_cipher(file: Path, given_key: str | None) -> Fernet:
    """Use the given key, or else the one in the file, which is made on first use."""
    try:
        return Fernet(given_key or _stored_key(file))
    except ValueError:
        source = "DAGWRIGHT_ENCRYPTION_KEY" if given_key else file
        raise DagwrightError("invalid_setting", f"{source} must hold 32 bytes in URL-safe base64.") from None


def _stored_key(file: Path) -> bytes:
    with FileLock(file.with_suffix(".lock")):
        if not file.exists():
            draft = file.with_suffix(".new")
            draft.touch(mode=0o600)
            with draft.open("wb") as stream:
                stream.write(Fernet.generate_key())
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(file)
    return file.read_bytes()


def _named(organisation_id: int, name: str) -> ColumnElement[bool]:
    return (secrets.c.organisation_id == organisation_id) & (secrets.c.name == name)


def put_secret(
    db: Connection, cipher: Fernet, organisation_id: int, name: str, value: str, now: float
) -> None:
    if not value:
        raise DagwrightError("invalid_input", f'The value of the secret "{name}" is empty.')
    is_new = not db.execute(delete(secrets).where(_named(organisation_id, name))).rowcount
    if is_new and is_certainly_a_key(name, value):
        message = 'The name looks like a key, and names are not hidden. Choose one such as "openai_key".'
        raise DagwrightError("invalid_name", message)
    row = {"organisation_id": organisation_id, "name": name, "updated_at": now}
    db.execute(secrets.insert(), row | {"ciphertext": cipher.encrypt(value.encode())})


def delete_secret(db: Connection, organisation_id: int, name: str) -> None:
    if not db.execute(delete(secrets).where(_named(organisation_id, name))).rowcount:
        raise NotFoundError("secret", name, secret_names(db, organisation_id))


def secret_names(db: Connection, organisation_id: int) -> list[str]:
    own = select(secrets.c.name).where(secrets.c.organisation_id == organisation_id)
    return list(db.scalars(own.order_by(secrets.c.name)))


def reveal(db: Connection, cipher: Fernet, organisation_id: int, names: Iterable[str]) -> dict[str, str]:
    """Decrypt the named secrets. Raise a `StepError` if one is missing or has another encryption key."""
    values = {}
    for name in names:
        ciphertext = db.scalar(select(secrets.c.ciphertext).where(_named(organisation_id, name)))
        if ciphertext is None:
            raise StepError("missing_secret", _no_secret(name, secret_names(db, organisation_id)))
        try:
            values[name] = cipher.decrypt(ciphertext).decode()
        except InvalidToken:
            message = f'The secret "{name}" was stored with another encryption key. Set it again.'
            raise StepError("missing_secret", message) from None
    return values


def _no_secret(name: str, known: list[str]) -> str:
    if looks_like_a_key(name):
        return (
            f'There is no secret "{name:.4}…", and that looks like a key rather than a name. {SECRET_ADVICE}'
        )
    fix = did_you_mean(name, known) or f" Set it with: dagwright secrets set {name}"
    return f'There is no secret "{name}".{fix}'
