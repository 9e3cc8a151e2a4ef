"""A publisher's commands, under `dagwright marketplace`."""

from typing import TYPE_CHECKING, Annotated

import typer

from dagwright.cli.access.rights import Expires, instant, request
from dagwright.cli.home import open_home
from dagwright.cli.terminal import AsJson, print_json, print_table, say

if TYPE_CHECKING:
    from agent_runtime.services.marketplace.documents import Offer
    from agent_runtime.services.marketplace.needs import Requirements

cli = typer.Typer()


@cli.command()
def publish(
    workflow: str,
    sealed: Annotated[bool | None, typer.Option("--sealed/--readable", help="Hide its definition.")] = None,
    detach: Annotated[bool | None, typer.Option(help="Let subscribers make their copies their own.")] = None,
    entitlement: Annotated[
        bool | None, typer.Option(help="Admit only organisations that you entitle.")
    ] = None,
    notes: Annotated[str, typer.Option(help="What is new, for subscribers.")] = "",
) -> None:
    """Offer a workflow's published version, with all that it uses."""
    from agent_runtime.services.marketplace.documents import NewRelease
    from agent_runtime.services.marketplace.publications import release_workflow

    wanted = request(
        NewRelease, sealed=sealed, allows_detach=detach, needs_entitlement=entitlement, notes=notes
    )
    with open_home() as (app, key):
        publication = release_workflow(app, key, workflow, wanted)
    say(f'Release {publication.release} of "{workflow}" is on offer ({terms_text(publication)}).')
    say_needs(publication.needs)


@cli.command()
def publications(as_json: AsJson = False) -> None:
    """List your organisation's publications."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.marketplace.publications import list_publications

    with open_home() as (app, key):
        found = list_publications(app, key)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (
            each.name,
            "withdrawn" if each.withdrawn_at else str(each.release),
            terms_text(each),
            str(each.copies),
            ",".join(granted.organisation for granted in each.entitlements if not granted.has_expired),
        )
        for each in found
    ]
    print_table(("name", "release", "terms", "copies", "entitled"), rows, "Nothing is published.")


@cli.command()
def entitle(
    name: str,
    organisation: str,
    expires: Expires = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the entitlement back.")] = False,
) -> None:
    """Let an organisation install and run a publication."""
    from agent_runtime.services.marketplace import publications
    from agent_runtime.services.marketplace.documents import NewEntitlement

    wanted = None if revoke else request(NewEntitlement, expires_at=instant((expires or "never").strip()))
    with open_home() as (app, key):
        publications.entitle(app, key, name, organisation, wanted)
    say(f'"{organisation}" is {"no longer " if revoke else ""}entitled to "{name}".')


@cli.command()
def withdraw(name: str) -> None:
    """Take a publication off the marketplace. Its copies detach, lapse or disappear, as its terms say."""
    from agent_runtime.services.marketplace import publications

    with open_home() as (app, key):
        publications.withdraw(app, key, name)
    say(f'Withdrew "{name}".')


def terms_text(offer: "Offer") -> str:
    terms = ["sealed" if offer.sealed else "readable"]
    return ", ".join(
        terms + ["detachable"] * offer.allows_detach + ["by entitlement"] * offer.needs_entitlement
    )


def say_needs(needs: "Requirements") -> None:
    from agent_runtime.services.marketplace.approvals import describe

    for kind in ("models", "connections", "secrets", "triggers"):
        if names := getattr(needs, kind):
            say(f"  {kind}: {', '.join(names)}")
    if needs.threads:
        say("  keeps threads")
    for destination in needs.destinations:
        say(f"  calls {describe(destination)}")
