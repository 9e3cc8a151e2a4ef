"""Names a run's concurrency key, and its position in that key's queue, as the code and the manual do."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.drop_index("ix_runs_lane", "runs")
    op.alter_column("runs", "lane", new_column_name="concurrency_key")
    op.alter_column("runs", "lane_place", new_column_name="queue_position")
    op.create_index("ix_runs_queue", "runs", ["concurrency_key", "workflow_id", "status", "queue_position"])
