"""Renames five columns to the words that the code and the manual use."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.drop_index("ix_runs_lane", "runs")
    op.alter_column("runs", "lane", new_column_name="concurrency_key")
    op.alter_column("runs", "lane_place", new_column_name="queue_position")
    op.alter_column("runs", "held_back", new_column_name="waits_in_queue")
    op.alter_column("steps", "held", new_column_name="at_checkpoint")
    op.alter_column("workflow_texts", "searched", new_column_name="search_text")
    op.create_index("ix_runs_queue", "runs", ["concurrency_key", "workflow_id", "status", "queue_position"])
