"""Commands for organisations, and for the switches of the whole installation."""

from collections.abc import Iterable
from typing import Annotated

import typer

from dagwright.cli.access.rights import Capabilities, listed, request
from dagwright.cli.home import open_home
from dagwright.cli.terminal import AsJson, print_json, print_table, say

cli = typer.Typer(
    name="organisations", help="Make organisations, and switch their capabilities.", no_args_is_help=True
)

On = Annotated[str | None, typer.Option(metavar="A,B", help="Switch these capabilities on.")]
Off = Annotated[str | None, typer.Option(metavar="A,B", help="Switch these capabilities off.")]
Networks = Annotated[
    str | None, typer.Option(metavar="A,B", help="All the private networks and hosts that it may reach.")
]


@cli.command()
def create(name: str, capabilities: Capabilities = None, networks: Networks = None) -> None:
    """Make an organisation. By default it has every capability, and reaches no private network."""
    from agent_runtime.services.access.documents import NewOrganisation
    from agent_runtime.services.access.organisations import create_organisation

    given = {"capabilities": listed(capabilities), "allowed_networks": listed(networks)}
    with open_home() as (app, _):
        create_organisation(app, app.operator(), request(NewOrganisation, name=name, **given))
    say(f'Made the organisation "{name}". Give it an admin with:')
    say(f"  dagwright --organisation {name} members add NAME --role admin")


@cli.command("list")
def list_all(as_json: AsJson = False) -> None:
    """List the organisations."""
    from agent_runtime.services.access.organisations import list_organisations
    from agent_runtime.services.documents import Page

    with open_home() as (app, _):
        found = list_organisations(app, app.operator())
    if as_json:
        print_json(Page(items=found))
        return
    rows = [
        (each.name, ",".join(each.capabilities), "any" if each.is_own else ",".join(each.allowed_networks))
        for each in found
    ]
    print_table(("name", "capabilities", "private networks"), rows, "")


@cli.command()
def change(name: str, on: On = None, off: Off = None, networks: Networks = None) -> None:
    """Switch an organisation's capabilities, or say which private networks it may reach."""
    from agent_runtime.services.access.documents import OrganisationChange
    from agent_runtime.services.access.organisations import change_organisation, find_organisation

    with open_home() as (app, _):
        key = app.operator()
        capabilities = _switched(find_organisation(app, key, name).capabilities, on, off)
        wanted = request(OrganisationChange, capabilities=capabilities, allowed_networks=listed(networks))
        print(",".join(change_organisation(app, key, name, wanted).capabilities))


@cli.command()
def installation(on: On = None, off: Off = None) -> None:
    """Print the capabilities of the whole installation, or switch them."""
    from agent_runtime.services.access.documents import Installation
    from agent_runtime.services.access.organisations import read_installation, set_installation

    with open_home() as (app, _):
        if on or off:
            capabilities = _switched(read_installation(app).capabilities, on, off)
            set_installation(app, app.operator(), request(Installation, capabilities=capabilities))
        print(",".join(read_installation(app).capabilities))


def _switched(capabilities: Iterable[str], on: str | None, off: str | None) -> list[str]:
    from agent_runtime.services.access.documents import Installation

    # A misspelt name must not leave its capability on without a word.
    unwanted = request(Installation, capabilities=listed(off) or []).capabilities
    return [name for name in (*capabilities, *(listed(on) or [])) if name not in unwanted]
