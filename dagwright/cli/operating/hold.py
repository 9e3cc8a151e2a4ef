"""The commands for a home that is on hold, as it is after a restore."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.operating.upkeep import whole_home_settings
from dagwright.cli.terminal import AsJson, print_json, print_table, print_value, say

if TYPE_CHECKING:
    from agent_runtime.services.maintenance.hold import HoldReview, OpenRun

cli = typer.Typer(name="hold")

NEXT_STEPS = """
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


@cli.callback(invoke_without_command=True)
def show(context: typer.Context, as_json: AsJson = False) -> None:
    """Show what is open in a home that is on hold, as it is after a restore."""
    if context.invoked_subcommand:
        return
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance.hold import review_hold

    with open_app(whole_home_settings()) as app:
        review = review_hold(app, limit=None)
    if as_json:
        print_json(review)
        return
    _print_review(review)
    if review.on_hold:
        say(NEXT_STEPS)


@cli.command()
def release(yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False) -> None:
    """Show what is open, ask, and let runs, triggers and keys go on."""
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance.hold import release_home, review_hold

    with open_app(whole_home_settings()) as app:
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


@cli.command()
def place() -> None:
    """Put a stopped home on hold, as after putting it back from a snapshot."""
    from agent_runtime.services.app import open_app
    from agent_runtime.services.maintenance.hold import hold_home

    with open_app(whole_home_settings()) as app:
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
            (run.organisation, run.id[:8], run.workflow, run.status, run.created_at, _yet_to_do(run))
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


def _yet_to_do(run: "OpenRun") -> str:
    if run.pending is None:
        return "unknown: its workflow is sealed or cannot be loaded"
    return "; ".join(f"{step.node} ({', '.join(step.uses)})" for step in run.pending) or "no effect"
