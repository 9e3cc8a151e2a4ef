"""Brings a store up to date with Alembic. The first revision is 0009, the format of the first release."""

from pathlib import Path

from filelock import FileLock
from sqlalchemy import Connection, Engine, inspect, text

from agent_nodes.errors import DagwrightError

FOLDER = Path(__file__).parent


def migrate(engine: Engine, lock: Path) -> None:
    with FileLock(lock), engine.begin() as db:
        upgrade(db)


def upgrade(db: Connection) -> None:
    """Apply the missing revisions. The caller must have a lock that keeps other processes from doing so."""
    is_new = not inspect(db).has_table("alembic_version")
    found = None if is_new else db.scalar(text("SELECT version_num FROM alembic_version"))
    known = revisions()
    if found == known[-1]:
        return
    if found is not None and found < known[0]:
        raise DagwrightError(
            "store_too_old",
            f"This store is at revision {found}, from before Dagwright's first release ({known[0]}). Open it"
            " once with that release, which upgrades it, or set DAGWRIGHT_HOME to a new folder.",
        )
    if found is not None and found not in known:
        raise DagwrightError("store_too_new", "A newer Dagwright wrote this store. Upgrade to open it.")

    # Importing Alembic would slow every command, though it is needed once per release.
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": db})
    config.set_main_option("script_location", str(FOLDER).replace("%", "%%"))
    command.upgrade(config, "head")


def revisions() -> list[str]:
    """Return the known revisions, oldest first. A file in `versions` is named REVISION_what.py."""
    return sorted(file.name.partition("_")[0] for file in (FOLDER / "versions").glob("[0-9]*.py"))
