"""From the stored organisation and key down to the socket: in steps, triggers and connections' tests."""

import asyncio
from dataclasses import replace

import pytest

from agent_nodes.errors import StepError
from agent_runtime.services.connections import put_connection, try_connection
from agent_runtime.services.library import put_library_entry
from agent_runtime.services.triggers import list_triggers
from definitions.reader import Source
from resources.access import ALL_CAPABILITIES, Policy
from resources.store import locks
from resources.store.keys import add_key, named_key, new_token
from resources.store.organisations import add_organisation, read_organisation, set_organisation
from tests.network.places import ALLOWED, FORBIDDEN
from tests.support.building import call, chain, node, prompt
from tests.support.mail import Certificate, Smtp, mailbox
from tests.support.triggers import listening
from tests.support.waiting import until


def allow(home, *networks):
    def change(db):
        set_organisation(
            db, replace(read_organisation(db, home.key.organisation_id), allowed_networks=networks)
        )

    home.app.store.write(change, locks.INSTALLATION)


def as_customer(home, *networks):
    home.key = home.app.store.write(
        lambda db: named_key(db, add_organisation(db, "acme", 0).id, "operator"), locks.INSTALLATION
    )
    allow(home, *networks)


def as_key_for(home, *hosts):
    rights = {"is_person": False, "capabilities": ALL_CAPABILITIES, "policy": Policy(hosts=hosts)}
    home.key = home.app.store.write(
        lambda db: add_key(db, home.key.organisation_id, "narrow", new_token(), 0, **rights),
        locks.INSTALLATION,
    )


@pytest.fixture(params=["forbidden_address", "forbidden_host"])
def refusal(request, home):
    """Acts as a key that can reach `ALLOWED` alone, by either rule. Gives that rule's code."""
    (as_customer if request.param == "forbidden_address" else as_key_for)(home, ALLOWED)
    return request.param


def connect(home, fields):
    put_connection(home.app, home.key, "it", Source.of(fields))


def tried(home, fields):
    connect(home, fields)
    try:
        return asyncio.run(try_connection(home.app, home.key, "it"))
    except StepError as error:
        return error.code


def connections_to(place, other):
    server = {"host": place.address, "port": place.port, "security": "none"}
    mail = {"kind": "mailbox", "address": "me@example.com", "password": "a-password", "timeout_seconds": 1}
    oauth2 = {"token_url": place.url, "client_id": "me", "client_secret": "a-secret"}
    return {
        "api": {"kind": "api", "base_url": place.url},
        "oauth2": {"kind": "api", "base_url": other.url, "oauth2": oauth2},
        "telegram": {"kind": "telegram", "token": "1:abc", "api_url": place.url},
        "imap": mail | {"imap": server},
        "smtp": mail | {"smtp": server},
    }


def test_no_kind_of_connection_can_be_tested_out_of_reach(home, allowed, forbidden, refusal):
    codes = {name: tried(home, fields) for name, fields in connections_to(forbidden, allowed).items()}

    assert codes == dict.fromkeys(codes, refusal)
    assert forbidden.connections == 0
    assert "answered 200" in tried(home, {"kind": "api", "base_url": allowed.url})


def test_no_step_reaches_out_and_none_tries_again(home, allowed, forbidden, refusal):
    model = {"model": "m", "base_url": f"{forbidden.url}/v1"}
    put_library_entry(home.app, home.key, "model", "mine", Source.of(model))
    connect(home, connections_to(forbidden, allowed)["smtp"])
    allowed.redirect("/moved", forbidden.url)

    for step in (
        call("moved", "get"),
        prompt("ask", model="mine"),
        node("tell", "send", connection="it", to="you@example.com", subject="Hi", text="Hi"),
    ):
        run = home.run(chain(step | {"max_attempts": 3}, variables={"remote": allowed.url}))
        assert (run.status, run.error.code, run.steps[1].attempts) == ("failed", refusal, 1)
    assert forbidden.connections == 0


@pytest.mark.parametrize(("trigger", "through"), [("email", "imap"), ("telegram", "telegram")])
def test_a_trigger_does_not_poll_out_of_reach(home, allowed, forbidden, refusal, trigger, through):
    connect(home, connections_to(forbidden, allowed)[through])
    definition = chain()
    definition["nodes"][0]["starts_on"] = [{"kind": trigger, "connection": "it"}]
    home.publish(definition)

    with listening(home):
        error = until(lambda: list_triggers(home.app, home.key, "flow")[0].error)

    assert (error.code, forbidden.connections) == (refusal, 0)


def test_what_the_operator_allows_holds_from_the_next_call_and_so_does_taking_it_back(home, forbidden):
    as_customer(home)
    home.publish(chain(call("look", "get"), variables={"remote": forbidden.url}))
    statuses = []

    for networks in ([], [f"{FORBIDDEN}/32"], []):
        allow(home, *networks)
        statuses.append(home.run("flow").status)

    assert (statuses, len(forbidden.requests)) == (["failed", "succeeded", "failed"], 1)


def test_the_installations_model_serves_an_organisation_and_a_key_that_can_reach_nothing(home, remote):
    as_customer(home)
    as_key_for(home)

    assert home.run(chain(prompt("ask"))).status == "succeeded"
    assert len(remote.turns) == 1


def test_organisations_with_the_same_connection_get_tokens_of_their_own(home, allowed):
    for token in ("operators", "customers"):
        allowed.routes["/"] = (200, {}, {"access_token": token})
        tried(home, connections_to(allowed, allowed)["oauth2"])
        assert allowed.requests[-1].headers["Authorization"] == f"Bearer {token}"
        if token == "operators":
            as_customer(home, ALLOWED)


@pytest.mark.parametrize("security", ["tls", "starttls"])
def test_a_mail_servers_certificate_is_checked_against_its_name(home, tmp_path, names, security):
    as_customer(home, ALLOWED)
    certificate, names["mail.test"] = Certificate(tmp_path), [[ALLOWED]]

    with Smtp(security, certificate) as smtp:
        fields = mailbox(smtp, ca_certificate=certificate.text)
        assert tried(home, fields).startswith("Signed in")
        fields["smtp"]["host"] = "mail.test"
        assert tried(home, fields) == "untrusted_certificate"
