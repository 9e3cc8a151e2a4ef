"""A run says which of its version's private children it executes, if any."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("runs", sa.Column("private_child", sa.Text(), nullable=False, server_default=""))
    op.drop_index("ix_runs_of_workflow", "runs")
    op.create_index("ix_runs_of_workflow", "runs", ["workflow_id", "private_child", "created_at"])
