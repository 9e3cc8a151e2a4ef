"""The `marketplace` commands, for sharing workflows between the organisations of one installation.

The subscriber's commands come first, from `list` to `remove`, and then the publisher's, from `publish` to
`withdraw`. An installed copy may call only the destinations that its subscriber has approved.
"""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.arguments import (
    Expires,
    build_request,
    open_home,
    parse_expiry,
    split_commas,
)
from dagwright.terminal import AsJson, print_json, print_table, say

if TYPE_CHECKING:
    from agent_runtime.services.marketplace.copies import InstalledCopy, Lack
    from agent_runtime.services.marketplace.needs import Destination, Requirements
    from agent_runtime.services.marketplace.publications import Offer


marketplace_group = typer.Typer(
    name="marketplace",
    help="Share workflows with other organisations, and install theirs.",
    no_args_is_help=True,
)

Source = Annotated[str, typer.Argument(metavar="PUBLISHER/NAME")]
Allow = Annotated[
    list[str] | None,
    typer.Option(metavar="HOST[=A,B]", help="Approve a host or connection:NAME, with these secrets."),
]


@marketplace_group.command("list")
def marketplace_list(as_json: AsJson = False) -> None:
    """List the publications on offer."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.marketplace.copies import list_listings

    with open_home() as (app, key):
        found = list_listings(app, key)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (f"{each.publisher}/{each.name}", str(each.release), _format_terms(each), each.description or "")
        for each in found
    ]
    print_table(("publication", "release", "terms", "description"), rows, "Nothing is on offer.")


@marketplace_group.command("show")
def marketplace_show(source: Source, as_json: AsJson = False) -> None:
    """Show what a publication needs, and the hosts it calls."""
    from agent_runtime.services.marketplace.copies import read_listing

    with open_home() as (app, key):
        listing = read_listing(app, key, *_split_source(source))
    if as_json:
        print_json(listing)
        return
    say(f"{source}, release {listing.release} ({_format_terms(listing)})")
    for text in filter(None, (listing.description, listing.notes)):
        say(text)
    _show_requirements(listing.needs)
    _show_missing(listing.missing)
    if not listing.is_entitled:
        say(f'To install it, ask "{listing.publisher}" for an entitlement.')


@marketplace_group.command("install")
def marketplace_install(
    source: Source,
    name: Annotated[str | None, typer.Option("--as", help="The copy's name.")] = None,
    approve: Annotated[bool, typer.Option("--approve", help="Approve every host `show` lists.")] = False,
    allow: Allow = None,
) -> None:
    """Install a copy of a publication. Its triggers are switched on immediately."""
    from agent_runtime.services.marketplace import copies
    from agent_runtime.services.marketplace.copies import NewCopy, read_listing

    publisher, publication = _split_source(source)
    with open_home() as (app, key):
        listing = read_listing(app, key, publisher, publication)
        approved = _destinations_to_approve(listing.needs.destinations if approve else [], allow) or None
        fields = {"publisher": publisher, "publication": publication, "release": listing.release}
        _show_copy(copies.install(app, key, build_request(NewCopy, **fields, name=name, approve=approved)))


@marketplace_group.command("copies")
def marketplace_copies(as_json: AsJson = False) -> None:
    """List the installed copies, and any updates that await approval."""
    from agent_runtime.services.documents import Page
    from agent_runtime.services.marketplace import copies

    with open_home() as (app, key):
        found = copies.list_copies(app, key)
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (each.name, f"{each.publisher}/{each.publication}", str(each.release), each.status) for each in found
    ]
    print_table(("name", "publication", "release", "status"), rows, "No copy is installed.")
    for each in found:
        _show_update(each)


@marketplace_group.command("approve")
def marketplace_approve(
    name: str,
    release: Annotated[
        int | None, typer.Option(help="Install this release, approving its new needs.")
    ] = None,
    allow: Allow = None,
    deny: Annotated[list[str] | None, typer.Option(metavar="HOST", help="Do not approve this host.")] = None,
) -> None:
    """Approve an update, or change the hosts that a copy may call."""
    from agent_runtime.services.marketplace import copies
    from agent_runtime.services.marketplace.copies import Approval
    from agent_runtime.services.marketplace.needs import Destination

    with open_home() as (app, key):
        copy = copies.describe_copy(app, key, name)
        denied = {build_request(Destination, to=host).to for host in deny or []}
        widens = copy.update.widens if copy.update and release == copy.update.release else None
        asked = copy.approved + (widens.destinations if widens else [])
        if unknown := denied - {each.to for each in asked}:
            raise DagwrightError("invalid_input", f'"{min(unknown)}" is neither approved nor asked for.')
        approved = _destinations_to_approve([each for each in asked if each.to not in denied], allow)
        _show_copy(copies.approve(app, key, name, build_request(Approval, release=release, approve=approved)))


@marketplace_group.command("detach")
def marketplace_detach(name: str) -> None:
    """Make a copy your own. It gets no more updates."""
    from agent_runtime.services.marketplace import copies

    with open_home() as (app, key):
        _show_copy(copies.detach(app, key, name))


@marketplace_group.command("remove")
def marketplace_remove(name: str) -> None:
    """Remove a copy. Its open runs fail, and its past runs stay."""
    from agent_runtime.services.marketplace import copies

    with open_home() as (app, key):
        copies.remove(app, key, name)
    say(f'Removed "{name}".')


@marketplace_group.command("publish")
def marketplace_publish(
    workflow: str,
    sealed: Annotated[bool | None, typer.Option("--sealed/--readable", help="Hide its definition.")] = None,
    detach: Annotated[bool | None, typer.Option(help="Let subscribers make their copies their own.")] = None,
    entitlement: Annotated[
        bool | None, typer.Option(help="Admit only organisations that you entitle.")
    ] = None,
    notes: Annotated[str, typer.Option(help="What is new, for subscribers.")] = "",
) -> None:
    """Offer a workflow's published version to other organisations, with everything it uses."""
    from agent_runtime.services.marketplace.publications import NewRelease, release_workflow

    wanted = build_request(
        NewRelease, sealed=sealed, allows_detach=detach, needs_entitlement=entitlement, notes=notes
    )
    with open_home() as (app, key):
        publication = release_workflow(app, key, workflow, wanted)
    say(f'Release {publication.release} of "{workflow}" is on offer ({_format_terms(publication)}).')
    _show_requirements(publication.needs)


@marketplace_group.command("publications")
def marketplace_publications(as_json: AsJson = False) -> None:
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
            _format_terms(each),
            str(each.copies),
            ",".join(granted.organisation for granted in each.entitlements if not granted.has_expired),
        )
        for each in found
    ]
    print_table(("name", "release", "terms", "copies", "entitled"), rows, "Nothing is published.")


@marketplace_group.command("entitle")
def marketplace_entitle(
    name: str,
    organisation: str,
    expires: Expires = None,
    revoke: Annotated[bool, typer.Option("--revoke", help="Revoke the entitlement.")] = False,
) -> None:
    """Let an organisation install and run a publication."""
    from agent_runtime.services.marketplace import publications
    from agent_runtime.services.marketplace.publications import NewEntitlement

    wanted = (
        None
        if revoke
        else build_request(NewEntitlement, expires_at=parse_expiry((expires or "never").strip()))
    )
    with open_home() as (app, key):
        publications.entitle(app, key, name, organisation, wanted)
    say(f'"{organisation}" is {"no longer " if revoke else ""}entitled to "{name}".')


@marketplace_group.command("withdraw")
def marketplace_withdraw(name: str) -> None:
    """Take a publication off the marketplace. Its copies detach, lapse or disappear, as its terms say."""
    from agent_runtime.services.marketplace import publications

    with open_home() as (app, key):
        publications.withdraw(app, key, name)
    say(f'Withdrew "{name}".')


def _split_source(source: str) -> tuple[str, str]:
    publisher, slash, name = source.partition("/")
    if not slash:
        raise DagwrightError("invalid_input", f'Name a publication as PUBLISHER/NAME, not "{source}".')
    return publisher, name


def _destinations_to_approve(given: list["Destination"], allow: list[str] | None) -> list[Any]:
    """Return the given destinations, plus one for each `--allow HOST=SECRET,SECRET`."""
    options = (option.partition("=") for option in allow or [])
    return [*given, *({"to": to, "secrets": split_commas(secrets)} for to, _, secrets in options)]


def _show_copy(copy: "InstalledCopy") -> None:
    from agent_runtime.services.marketplace.needs import describe_destination

    say(f'"{copy.name}" is release {copy.release} of {copy.publisher}/{copy.publication}, {copy.status}.')
    for destination in copy.approved:
        say(f"  may call {describe_destination(destination)}")
    for warning in copy.warnings:
        say(f"  {warning}", "yellow")
    _show_missing(copy.missing)
    _show_update(copy)


def _show_update(copy: "InstalledCopy") -> None:
    if update := copy.update:
        say(f"An update waits: dagwright marketplace approve {copy.name} --release {update.release}")
        if update.widens:
            _show_requirements(update.widens)


def _show_missing(missing: list["Lack"]) -> None:
    for lack in missing:
        say(f'  lacks the {lack.kind} "{lack.name}"')


def _format_terms(offer: "Offer") -> str:
    terms = ["sealed" if offer.sealed else "readable"]
    return ", ".join(
        terms + ["detachable"] * offer.allows_detach + ["by entitlement"] * offer.needs_entitlement
    )


def _show_requirements(needs: "Requirements") -> None:
    from agent_runtime.services.marketplace.needs import describe_destination

    for kind in ("models", "connections", "secrets", "triggers", "knowledge", "changed_knowledge"):
        if names := getattr(needs, kind):
            say(f"  {kind.replace('_', ' ')}: {', '.join(names)}")
    if needs.threads:
        say("  keeps threads")
    for destination in needs.destinations:
        say(f"  calls {describe_destination(destination)}")
