"""The commands that back a home up, restore it, delete its old runs, and replace its lost key."""

import os
from pathlib import Path
from typing import Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.home import ORGANISATION
from dagwright.cli.terminal import say
from dagwright.settings import EnvironmentSettings, read_settings


def backup(
    archive: Annotated[Path, typer.Argument(help="The ZIP file to make.")],
    with_key: Annotated[
        bool, typer.Option("--with-key", help="Add the encryption key: any reader then has the secrets.")
    ] = False,
) -> None:
    """Write an SQLite home to one archive. Its server may keep running."""
    from agent_runtime.engine.homes import KEY_FILE
    from agent_runtime.services.maintenance.backups import back_up

    settings = whole_home_settings()
    back_up(settings, archive, with_key=with_key)
    say(f"Backed {settings.store_file.parent} up to {archive}", "green")
    if not with_key:
        key = "DAGWRIGHT_ENCRYPTION_KEY" if settings.encryption_key else settings.store_file.parent / KEY_FILE
        say(f"The encryption key is not in it. Keep a copy of {key} elsewhere, or its secrets are lost.")


def restore(
    archive: Annotated[Path, typer.Argument(help="A file that dagwright backup made.")],
    lost_key: Annotated[
        bool, typer.Option("--lost-key", help="Go on without the archive's encryption key.")
    ] = False,
) -> None:
    """Make a new home from an archive. It is on hold until you release it."""
    from agent_runtime.services.maintenance import backups

    settings = whole_home_settings()
    backups.restore(settings, archive, lost_key=lost_key)
    say(f"Restored {settings.store_file.parent}.", "green")
    say("It is on hold, since it would repeat what was done after the backup. Next, run: dagwright hold")
    if lost_key:
        say("Put each secret and connection again first.")


def reset_encryption_key() -> None:
    """Go on without the home's lost encryption key. Each secret and connection must then be put again."""
    from agent_runtime.services.maintenance import backups

    backups.reset_encryption_key(whole_home_settings())
    say("The home has taken its present encryption key as its own.", "green")
    say("Put each secret and connection again. To see which are still unreadable: dagwright doctor")


def prune(
    days: Annotated[
        int | None,
        typer.Option(
            min=0, max=36_500, help="Keep the runs of this many days, not DAGWRIGHT_KEEP_RUNS_DAYS."
        ),
    ] = None,
) -> None:
    """Delete old runs, and the files that nothing names any more. Servers may keep running."""
    from agent_runtime.dagster.deployment import DagsterDeployment
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance import retention

    settings = whole_home_settings()
    if (days := settings.keep_runs_days if days is None else days) is None:
        raise DagwrightError("invalid_setting", "Say what to keep, with --days or DAGWRIGHT_KEEP_RUNS_DAYS.")
    # On a full disk, even opening the home needs room.
    with (
        retention.room_to_prune(settings),
        open_app(settings) as app,
        DagsterDeployment(app) as dagster,
    ):
        pruned = retention.prune(dagster, days)
    say(f"Deleted from {app.home.name}. Runs: {pruned.runs:,}. Files: {pruned.files:,}.", "green")


def whole_home_settings() -> EnvironmentSettings:
    if os.environ.get(ORGANISATION):
        message = f"This acts on all organisations. Leave --organisation and {ORGANISATION} out."
        raise DagwrightError("invalid_setting", message)
    return read_settings()
