"""The command that takes a home from one machine to several."""

from dagwright.cli.terminal import say
from dagwright.settings import read_settings


def copy_home() -> None:
    """Copy the SQLite home into the empty PostgreSQL database at DAGWRIGHT_DATABASE_URL."""
    from agent_runtime.engine.homes import KEY_FILE
    from agent_runtime.services.maintenance import backups

    settings = read_settings()
    rows, folder = backups.copy_home(settings), settings.store_file.parent
    say(f"Copied {folder}. Workflows: {rows['workflows']:,}. Runs: {rows['runs']:,}.", "green")
    if settings.encryption_key is None:
        say(f"On every machine, set DAGWRIGHT_ENCRYPTION_KEY to what is in {folder / KEY_FILE}.")
    say("The SQLite home is left on hold, so that its open runs and triggers do not go on twice.")
