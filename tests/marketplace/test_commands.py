import json

import pytest
from typer.testing import CliRunner

from dagwright.cli import cli
from tests.access.site import Site
from tests.marketplace.market import Market
from tests.marketplace.test_approvals import HERE, sending


@pytest.mark.databases("sqlite")
def test_the_commands_publish_entitle_install_approve_and_withdraw(home, api, monkeypatch):
    market = Market(Site(home, api))
    monkeypatch.setenv("DAGWRIGHT_HOME", str(home.app.folder))

    def command(organisation, line):
        monkeypatch.setenv("DAGWRIGHT_ORGANISATION", organisation)
        result = CliRunner().invoke(cli, ["marketplace", *line.split()])
        return result.exception.message if result.exception else result.output

    seller, buyer, source = market.seller, market.buyer, f"{market.seller}/flow"
    market.write(sending())
    assert "detachable, by entitlement" in command(seller, "publish flow --detach --entitlement")
    unentitled = command(buyer, f"show {source}")
    assert "for an entitlement" in unentitled and 'lacks the secret "token"' in unentitled
    command(seller, f"entitle flow {buyer} --expires 30d")
    assert buyer in command(seller, "publications")
    assert source in command(buyer, "list")
    assert "calls 127.0.0.1 (with the secrets token)" in command(buyer, f"show {source}")
    assert "PUBLISHER/NAME" in command(buyer, "install flow")
    assert "needs your approval" in command(buyer, f"install {source}")
    assert 'lacks the secret "token"' in command(buyer, f"install {source} --approve --allow a.example")

    market.release(sending(secret="bank"))
    assert "approve flow --release 2" in command(buyer, "copies")
    command(buyer, "approve flow --release 2 --deny A.example")
    [copy] = json.loads(command(buyer, "copies --json"))["items"]
    assert (copy["release"], copy["approved"]) == (2, [HERE | {"secrets": ["bank", "token"]}])

    market.release(sending(url="https://{{ input.host }}/", secret="bank"))
    assert "An update waits" in command(buyer, "approve flow")
    approved = command(buyer, "approve flow --release 3 --deny * --allow b.example=bank")
    assert "may call b.example" in approved and "any host" not in approved

    command(buyer, f"install {source} --approve --as second")
    command(buyer, "remove second")
    assert "detached" in command(buyer, "detach flow")
    command(seller, f"entitle flow {buyer} --revoke")
    command(seller, "withdraw flow")
    assert (market.listed(), command(buyer, "list")) == (["flow"], "Nothing is on offer.\n")
