"""The uses of visitors' pages, and chats' conversations."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.create_table(
        "page_uses",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("trigger_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("visitor", sa.Text(), nullable=False),
        sa.Column("network", sa.Text(), nullable=False),
        sa.Column("used_at", sa.Double(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("file", sa.Text(), nullable=True),
        *_references("page_uses", organisation_id="organisations", trigger_id="triggers"),
        sa.PrimaryKeyConstraint("id", name="pk_page_uses"),
    )
    op.create_index("ix_page_uses_of_trigger", "page_uses", ["trigger_id", "kind", "used_at"])
    op.create_table(
        "conversations",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("trigger_id", sa.Integer(), nullable=True),
        sa.Column("visitor", sa.Text(), nullable=False),
        sa.Column("visitor_name", sa.Text(), nullable=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("taken_by", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        *_references(
            "conversations",
            organisation_id="organisations",
            workflow_id="workflows",
            trigger_id="triggers",
            taken_by="keys",
        ),
        sa.PrimaryKeyConstraint("id", name="pk_conversations"),
    )
    op.create_index("ix_conversations_of_visitor", "conversations", ["visitor", "updated_at"])
    op.create_index("ix_conversations_inbox", "conversations", ["organisation_id", "state", "created_at"])
    op.create_table(
        "chat_messages",
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("conversation_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=True),
        sa.Column("key_id", sa.Integer(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("attachments", sa.Text(), nullable=False),
        *_references(
            "chat_messages",
            organisation_id="organisations",
            conversation_id="conversations",
            run_id="runs",
            key_id="keys",
        ),
        sa.PrimaryKeyConstraint("number", name="pk_chat_messages"),
        sa.UniqueConstraint("conversation_id", "id", name="uq_chat_messages_conversation_id_id"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_chat_messages_in_order", "chat_messages", ["conversation_id", "number"])
    op.create_index("ix_chat_messages_of_run", "chat_messages", ["run_id"])


def _references(table: str, **targets: str) -> list[sa.ForeignKeyConstraint]:
    return [
        sa.ForeignKeyConstraint([column], [f"{target}.id"], name=f"fk_{table}_{column}")
        for column, target in targets.items()
    ]
