"""A key that was pasted in place of a secret's name becomes the name `pasted_key_N`, of no secret.

It is not turned into a secret: viewers could read it, so it has to be replaced at its provider.
"""

import json
import re
from collections.abc import Iterator

import sqlalchemy as sa
from alembic import op

from agent_nodes.fields import looks_like_a_key

revision = "0016"
down_revision = "0015"

READ_BY_A_TOOL = re.compile(r"""\bsecrets(?:\.|\[\\?["'])([\w-]+)""")
DEFINITIONS = (
    "library.document",
    "versions.document",
    "copied_versions.sealed_document",
    "releases.bundle",
    "version_texts.text",
    "drafts.text",
)
REPORTS = (
    "runs.error",
    "steps.error",
    "calls.error",
    "feeds.error",
    "events.data",
    "releases.needs",
    "copies.approved",
)


def upgrade() -> None:
    db = op.get_bind()
    unset = set(_named_secrets(db)) - set(db.scalars(sa.text("SELECT name FROM secrets")))
    for number, key in enumerate(sorted(filter(looks_like_a_key, unset)), 1):
        whole, name = rf"(?<![\w-]){re.escape(key)}(?![\w-])", f"pasted_key_{number}"
        # Elsewhere in a definition, as in a header, the same key is a value that works and has to stay.
        for place in DEFINITIONS:
            _rewrite(db, place, key, rf"(?P<before>secrets?\W+){whole}", rf"\g<before>{name}")
        for place in REPORTS:
            _rewrite(db, place, key, whole, name)


def _named_secrets(db: sa.Connection) -> Iterator[str]:
    for kind, text in db.execute(sa.text("SELECT kind, document FROM library")):
        if kind == "tool":
            yield from READ_BY_A_TOOL.findall(text)
        elif kind == "model" and (name := json.loads(text).get("api_key_secret")):
            yield name
    for text in db.scalars(sa.text("SELECT document FROM versions")):
        workflow = json.loads(text)
        yield from READ_BY_A_TOOL.findall(json.dumps(workflow.get("tools")))
        triggers = (each for node in workflow.get("nodes") or [] for each in node.get("starts_on") or [])
        for trigger in triggers:
            if isinstance(trigger, dict) and trigger.get("kind") == "webhook" and trigger.get("signature"):
                yield trigger["signature"]["secret"]


def _rewrite(db: sa.Connection, place: str, key: str, pattern: str, replacement: str) -> None:
    table_name, column_name = place.split(".")
    table = sa.Table(table_name, sa.MetaData(), autoload_with=db, resolve_fks=False)
    column = table.c[column_name]
    holding = sa.select(column, *table.primary_key).where(column.contains(key, autoescape=True))
    for text, *identity in db.execute(holding).all():
        row = zip(table.primary_key, identity, strict=True)
        change = table.update().where(*(part == value for part, value in row))
        db.execute(change.values({column: re.sub(pattern, replacement, text)}))
