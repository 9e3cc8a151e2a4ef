"""The requests that count against a rate limit, and the calls that wait for one."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.create_table(
        "rate_limit_requests",
        sa.Column("request_id", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=True),
        sa.Column("arrived_by", sa.Double(), nullable=False),
        sa.Column("per_seconds", sa.Double(), nullable=False),
        *_owners("rate_limit_requests"),
        sa.PrimaryKeyConstraint("request_id", "name", name="pk_rate_limit_requests"),
    )
    op.create_index(
        "ix_rate_limit_requests_in_order", "rate_limit_requests", ["organisation_id", "name", "arrived_by"]
    )
    op.create_index("ix_rate_limit_requests_of_run", "rate_limit_requests", ["run_id"])
    op.create_table(
        "rate_limit_waiters",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("requests", sa.Integer(), nullable=False),
        sa.Column("per_seconds", sa.Double(), nullable=False),
        sa.Column("has_passed", sa.Boolean(), nullable=False),
        *_owners("rate_limit_waiters"),
        sa.PrimaryKeyConstraint("id", name="pk_rate_limit_waiters"),
    )
    op.create_index("ix_rate_limit_waiters_in_order", "rate_limit_waiters", ["organisation_id", "name", "id"])
    op.create_index("ix_rate_limit_waiters_of_run", "rate_limit_waiters", ["run_id", "position"])


def _owners(table: str) -> list[sa.ForeignKeyConstraint]:
    return [
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name=f"fk_{table}_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name=f"fk_{table}_run_id"),
    ]
