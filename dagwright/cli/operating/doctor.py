"""The command that says what is wrong with an installation."""

import asyncio
import os
from typing import TYPE_CHECKING, Annotated

import typer
from rich.console import Console
from rich.text import Text

from dagwright.cli.home import ORGANISATION
from dagwright.cli.terminal import FAILED, plain, say
from dagwright.settings import read_settings

if TYPE_CHECKING:
    from agent_runtime.services.maintenance.health_checks import Finding

STYLES = {"ok": "green", "skipped": "yellow", "failed": "red"}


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
        async for finding in check_everything(settings, os.environ.get(ORGANISATION), not skip_models):
            console.print(_line(finding))
            failures += finding.status == "failed"
        return failures

    if failures := asyncio.run(report()):
        console.print(plain(f"{failures} to mend.", "bold"))
        raise typer.Exit(FAILED)
    console.print(plain("Nothing to fix.", "bold"))


def _line(finding: "Finding") -> Text:
    status = plain(f"{finding.status:8}", STYLES[finding.status])
    return Text.assemble(status, plain(f"{finding.subject}: ", "bold"), plain(finding.message))
