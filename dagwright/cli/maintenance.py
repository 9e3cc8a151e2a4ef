"""Commands that look after a home: `doctor`, backups, `prune`, `copy-home` and `hold`.

A restored home would repeat whatever happened after its backup, so it starts on hold. `hold` lists what would
resume, and `hold release` lets it.
"""

import asyncio
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from agent_nodes.errors import DagwrightError
from dagwright.cli.arguments import ORGANISATION_VARIABLE
from dagwright.settings import EnvironmentSettings, read_settings
from dagwright.terminal import FAILED, AsJson, plain, print_json, print_table, print_value, say

if TYPE_CHECKING:
    from agent_runtime.services.maintenance.health_checks import Finding
    from agent_runtime.services.maintenance.hold import HoldReview, OpenRun


FINDING_STYLES = {"ok": "green", "skipped": "yellow", "failed": "red"}


def doctor(
    skip_models: Annotated[bool, typer.Option("--skip-models", help="Call no model.")] = False,
) -> None:
    """Check the store, plugins, connections and models. Each model gets one small paid call.

    Exits 0 if nothing is wrong, 1 if something is, and 2 for a setting that cannot be read.
    """
    from agent_runtime.services.maintenance.health_checks import check_everything

    settings, console = read_settings(), Console(soft_wrap=True)
    if not skip_models:
        say("Checking a model is a small paid call. --skip-models makes none.", "dim")

    async def report() -> int:
        failures = 0
        async for finding in check_everything(
            settings, os.environ.get(ORGANISATION_VARIABLE), not skip_models
        ):
            console.print(_format_finding(finding))
            failures += finding.status == "failed"
        return failures

    if failures := asyncio.run(report()):
        console.print(plain(f"{failures} to fix.", "bold"))
        raise typer.Exit(FAILED)
    console.print(plain("Nothing to fix.", "bold"))


def _format_finding(finding: "Finding") -> Text:
    status = plain(f"{finding.status:8}", FINDING_STYLES[finding.status])
    return Text.assemble(status, plain(f"{finding.subject}: ", "bold"), plain(finding.message))


def backup(
    archive: Annotated[Path, typer.Argument(help="The ZIP file to create.")],
    with_key: Annotated[
        bool, typer.Option("--with-key", help="Include the encryption key, which exposes the secrets.")
    ] = False,
) -> None:
    """Back up an SQLite home to one archive. Its server can keep running."""
    from agent_runtime.engine.homes import KEY_FILE
    from agent_runtime.services.maintenance.backups import back_up

    settings = _whole_home_settings()
    back_up(settings, archive, with_key=with_key)
    say(f"Backed {settings.store_file.parent} up to {archive}", "green")
    if not with_key:
        key = "DAGWRIGHT_ENCRYPTION_KEY" if settings.encryption_key else settings.store_file.parent / KEY_FILE
        say(f"The encryption key is not in it. Keep a copy of {key} elsewhere, or its secrets are lost.")


def restore(
    archive: Annotated[Path, typer.Argument(help="A file that dagwright backup made.")],
    lost_key: Annotated[
        bool, typer.Option("--lost-key", help="Restore without the archive's encryption key.")
    ] = False,
) -> None:
    """Restore an archive into a new home, which is on hold until you release it."""
    from agent_runtime.services.maintenance import backups

    settings = _whole_home_settings()
    backups.restore(settings, archive, lost_key=lost_key)
    say(f"Restored {settings.store_file.parent}.", "green")
    say("It is on hold, since it would repeat what was done after the backup. Next, run: dagwright hold")
    if lost_key:
        say("Put each secret and connection again first.")


def reset_encryption_key() -> None:
    """Continue without a lost encryption key. Every secret and connection must then be stored again."""
    from agent_runtime.services.maintenance import backups

    backups.reset_encryption_key(_whole_home_settings())
    say("The home has taken its present encryption key as its own.", "green")
    say("Save each secret and connection again. To see which are still unreadable: dagwright doctor")


def prune(
    days: Annotated[
        int | None,
        typer.Option(min=0, max=36_500, help="Days of runs to keep. Overrides DAGWRIGHT_KEEP_RUNS_DAYS."),
    ] = None,
) -> None:
    """Delete old runs, and files that nothing refers to any more. Servers can keep running."""
    from agent_runtime.dagster.deployment import DagsterDeployment
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance import retention

    settings = _whole_home_settings()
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


def copy_home() -> None:
    """Copy the SQLite home into the empty PostgreSQL database at DAGWRIGHT_DATABASE_URL."""
    from agent_runtime.engine.homes import KEY_FILE
    from agent_runtime.services.maintenance import backups

    settings = read_settings()
    rows, folder = backups.copy_home(settings), settings.store_file.parent
    say(f"Copied {folder}. Workflows: {rows['workflows']:,}. Runs: {rows['runs']:,}.", "green")
    if settings.encryption_key is None:
        say(f"On every machine, set DAGWRIGHT_ENCRYPTION_KEY to what is in {folder / KEY_FILE}.")
    say("The SQLite home is left on hold, so that its open runs and triggers do not execute twice.")


hold_group = typer.Typer(name="hold")

HOLD_NEXT_STEPS = """
To stop any of these, with --organisation NAME after "dagwright" if it is another organisation's:
  dagwright runs cancel ID
  dagwright triggers WORKFLOW --off ID       (then --on ID skips missed ticks, mail and events)
  dagwright keys revoke NAME
  dagwright members remove NAME
  dagwright marketplace entitle PUBLICATION SUBSCRIBER --revoke
  dagwright secrets revoke NAME ORIGIN [--only-for COPY]
A key, password or secret that was replaced since is the old one again. That goes for the operator's key too:
  dagwright keys rotate NAME
  dagwright members password NAME
  dagwright secrets set NAME
Then: dagwright hold release"""


@hold_group.callback(invoke_without_command=True)
def hold_show(context: typer.Context, as_json: AsJson = False) -> None:
    """Review what would resume in a home that is on hold, such as after a restore."""
    if context.invoked_subcommand:
        return
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance.hold import review_hold

    with open_app(_whole_home_settings()) as app:
        review = review_hold(app, limit=None)
    if as_json:
        print_json(review)
        return
    _print_review(review)
    if review.on_hold:
        say(HOLD_NEXT_STEPS)


@hold_group.command("release")
def hold_release(yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False) -> None:
    """Release the hold after a review, so that runs, triggers and keys work again."""
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance.hold import release_home, review_hold

    with open_app(_whole_home_settings()) as app:
        review = review_hold(app, limit=None)
        _print_review(review)
        if not review.on_hold:
            return
        if not yes:
            if not sys.stdin.isatty():
                raise DagwrightError("invalid_input", "It is still on hold. To release all this, add --yes.")
            typer.confirm("\nRelease all this?", abort=True, err=True)
        release_home(app, app.operator())
    say(f"Released {app.home.name}.", "green")


@hold_group.command("place")
def hold_place() -> None:
    """Put a stopped home on hold, such as after restoring it from a snapshot."""
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance.hold import hold_home

    with open_app(_whole_home_settings()) as app:
        hold_home(app, app.operator())
    say("The home is on hold. To see what is open, run: dagwright hold", "green")


def _print_review(review: "HoldReview") -> None:
    say(review.message, "yellow" if review.on_hold else "")
    if not review.on_hold:
        return
    print_value("\nOpen runs")
    print_table(
        ("organisation", "id", "workflow", "status", "created", "yet to do"),
        [
            (
                run.organisation,
                run.id[:8],
                run.workflow,
                run.status,
                run.created_at,
                _format_pending_steps(run),
            )
            for run in sorted(review.runs, key=lambda run: run.created_at)
        ],
        "None.",
    )
    print_value("\nTriggers that are on")
    print_table(
        ("organisation", "workflow", "id", "trigger", "on release"),
        [(each.organisation, each.workflow, each.id, each.name, each.on_release) for each in review.triggers],
        "None.",
    )
    print_value("\nKeys and members")
    print_table(
        ("organisation", "name", "kind", "rights"),
        [
            (
                key.organisation,
                key.name,
                "member" if key.role else "key",
                key.role or ", ".join(key.capabilities),
            )
            for key in review.keys
        ],
        "None.",
    )
    print_value("\nEntitlements")
    print_table(
        ("organisation", "publication", "subscriber", "expires"),
        [
            (each.organisation, each.publication, each.subscriber, each.expires_at)
            for each in review.entitlements
        ],
        "None.",
    )
    print_value("\nWhere secrets may go")
    print_table(
        ("organisation", "secret", "to", "only for"),
        [(each.organisation, each.secret, each.to, each.only_for) for each in review.origins],
        "None.",
    )


def _format_pending_steps(run: "OpenRun") -> str:
    if run.pending is None:
        return "unknown: its workflow is sealed or cannot be loaded"
    return "; ".join(f"{step.node} ({', '.join(step.uses)})" for step in run.pending) or "no effect"


def _whole_home_settings() -> EnvironmentSettings:
    """Read the settings for a command that affects every organisation, and so refuses `--organisation`."""
    if os.environ.get(ORGANISATION_VARIABLE):
        message = f"This acts on all organisations. Leave --organisation and {ORGANISATION_VARIABLE} out."
        raise DagwrightError("invalid_setting", message)
    return read_settings()
