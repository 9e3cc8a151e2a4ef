"""The schema. Instants are seconds since the Unix epoch. Every change here needs a migration."""

# Each adds its tables to `metadata`.
from resources.store.tables import access, catalog, journal, knowledge, rate_limits, triggers, visitors  # noqa: F401
from resources.store.tables.columns import metadata

__all__ = ["metadata"]
