"""Debug sessions, and what was seen and changed in them."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from resources.store.tables.columns import JsonText, metadata, organisation_column, required, run_column

debug_sessions = Table(
    "debug_sessions",
    metadata,
    run_column(primary_key=True),
    organisation_column(),
    required("breakpoints", JsonText),
    required("break_on_error", Boolean),
    required("pause_wanted", Boolean),
)

stops = Table(
    "stops",
    metadata,
    Column("id", Integer, primary_key=True),
    organisation_column(),
    required("root_id", Text, ForeignKey("runs.id")),
    run_column(),
    required("place", Text),
    required("released", Boolean),
    required("retry", Boolean),
    required("at", JsonText),
    required("context", JsonText),
    UniqueConstraint("run_id", "place"),
    Index("ix_stops_of_root", "root_id", "released"),
)

snapshots = Table(
    "snapshots",
    metadata,
    run_column(primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    organisation_column(),
    required("taken_at", Double),
    required("at", JsonText),
    required("context", JsonText),
)

edits = Table(
    "edits",
    metadata,
    Column("id", Integer, primary_key=True),
    organisation_column(),
    run_column(),
    required("stop_id", Integer, ForeignKey("stops.id")),
    required("key_id", Integer, ForeignKey("keys.id")),
    required("edited_at", Double),
    Column("position", Integer),
    required("variables", JsonText),
    required("outputs", JsonText),
    Column("replaced", JsonText),
    Index("ix_edits_of_run", "run_id"),
)
