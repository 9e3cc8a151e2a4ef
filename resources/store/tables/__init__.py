"""The tables. Instants are seconds since the epoch, so UTC. Change nothing here without a migration."""

# Each adds its tables to `metadata`.
from resources.store.tables import access, catalog, journal, triggers  # noqa: F401
from resources.store.tables.columns import metadata

__all__ = ["metadata"]
