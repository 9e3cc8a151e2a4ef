"""Occurrences that a trigger has collected, and that have no run yet."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.create_table(
        "pending_occurrences",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("trigger_id", sa.Integer(), nullable=False),
        sa.Column("occurrence", sa.Text(), nullable=False),
        sa.Column("collected_at", sa.Double(), nullable=False),
        sa.Column("is_echo", sa.Boolean(), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("origin", sa.Text(), nullable=True),
        sa.Column("input", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_pending_occurrences_organisation_id"
        ),
        sa.ForeignKeyConstraint(["trigger_id"], ["triggers.id"], name="fk_pending_occurrences_trigger_id"),
        sa.PrimaryKeyConstraint("id", name="pk_pending_occurrences"),
        sa.UniqueConstraint("trigger_id", "occurrence", name="uq_pending_occurrences_trigger_id_occurrence"),
    )
    op.create_index("ix_pending_occurrences_in_order", "pending_occurrences", ["trigger_id", "id"])
