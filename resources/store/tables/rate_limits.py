"""The tables of rate limits, which `resources.store.rate_limits` explains. `name` says which limit."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Integer, Table, Text

from resources.store.tables.columns import metadata, organisation_column, required, run_column

rate_limit_requests = Table(
    "rate_limit_requests",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    organisation_column(),
    # Null once the request has been answered.
    Column("run_id", Text, ForeignKey("runs.id")),
    required("arrived_by", Double),
    required("per_seconds", Double),
    Index("ix_rate_limit_requests_in_order", "organisation_id", "name", "arrived_by"),
    Index("ix_rate_limit_requests_of_run", "run_id"),
)

rate_limit_waiters = Table(
    "rate_limit_waiters",
    metadata,
    Column("id", Integer, primary_key=True),
    organisation_column(),
    required("name", Text),
    run_column(),
    required("position", Integer),
    required("requests", Integer),
    required("per_seconds", Double),
    # This limit has room for it, and it keeps that room while it waits for another.
    required("has_passed", Boolean),
    Index("ix_rate_limit_waiters_in_order", "organisation_id", "name", "id"),
    Index("ix_rate_limit_waiters_of_run", "run_id", "position"),
)
