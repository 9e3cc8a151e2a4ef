"""The command line. Commands import the runtime when they are called, so that `--help` is quick."""

import logging
import os
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.access import audit, keys, members, organisations
from dagwright.cli.authoring import connections, files, library, marketplace, secrets, starter, test, triggers
from dagwright.cli.debugging import debug
from dagwright.cli.home import ORGANISATION
from dagwright.cli.operating import copying, doctor, hold, serve, upkeep, usage, worker
from dagwright.cli.running import decide, run, runs, trials
from dagwright.cli.terminal import BAD_INPUT, complain
from dagwright.interpreter import tune_interpreter

cli = typer.Typer(
    help="Durable AI-agent workflows, compiled into Dagster jobs.",
    no_args_is_help=True,
    add_completion=False,
    # These would print local variables, and so secrets.
    pretty_exceptions_enable=False,
)
for command in (
    starter.init,
    doctor.doctor,
    files.validate,
    run.run,
    debug.debug,
    test.test,
    files.publish,
    serve.serve,
    serve.demo,
    worker.worker,
    copying.copy_home,
    upkeep.backup,
    upkeep.restore,
    upkeep.prune,
    upkeep.reset_encryption_key,
    decide.decide,
    triggers.triggers,
    audit.audit,
    files.schema,
):
    cli.command()(command)
cli.command("try")(trials.try_node)
runs.cli.command()(test.export)
for group in (
    runs,
    trials,
    library,
    secrets,
    connections,
    organisations,
    members,
    keys,
    usage,
    marketplace,
    hold,
):
    cli.add_typer(group.cli)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"dagwright {version('dagwright')}")
        raise typer.Exit


@cli.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
    organisation: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", envvar=ORGANISATION, help="Act in this one, and not the operator's own."
        ),
    ] = None,
) -> None:
    if organisation is not None:
        os.environ[ORGANISATION] = organisation


def main() -> None:
    tune_interpreter()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s", level=logging.WARNING)
    try:
        cli()
    except DagwrightError as error:
        complain(error)
        sys.exit(BAD_INPUT)
