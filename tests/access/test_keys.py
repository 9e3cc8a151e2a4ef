from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select

from resources.access import ALL_CAPABILITIES, Policy
from resources.store.tables import metadata
from tests.access.site import PASSWORD, ok, refused, start
from tests.support.building import chain, decision
from tests.support.server import KEY


def in_days(days):
    return (datetime.now(UTC) + timedelta(days=days)).isoformat()


def test_a_token_is_shown_once_and_stored_only_as_a_hash(site):
    token = ok(site.operator.post("/api/keys", json={"name": "bot"}))["token"]

    with site.home.app.store.read() as db:
        stored = str([db.execute(select(table)).all() for table in metadata.tables.values()])
    said = "".join(site.operator.get(path).text for path in ("/api/keys", "/api/keys/bot", "/api/audit"))
    assert ok(site.client(token).get("/api/me"))["name"] == "bot"
    assert token not in stored + said
    assert "hash" not in said


def test_a_key_expires_with_its_sign_ins(site):
    token = ok(site.operator.post("/api/keys", json={"name": "bot", "expires_at": in_days(1)}))["token"]
    program, browser = site.client(token), site.client()
    browser.post("/sign-in", data={"token": token})
    ok(browser.get("/api/me"))

    site.home.pass_time(86_401)

    assert "has expired" in program.get("/api/me").text
    assert [each.get("/api/me").status_code for each in (program, browser)] == [401, 401]
    assert browser.post("/sign-in", data={"token": token}).status_code == 401
    assert ok(site.operator.patch("/api/keys/bot", json={"expires_at": None}))["state"] == "active"
    ok(program.get("/api/me"))


def test_a_key_is_rotated_and_revoked(site):
    first = site.key("bot")

    second = site.client(ok(site.operator.post("/api/keys/bot/rotate"))["token"])
    assert [each.get("/api/me").status_code for each in (first, second)] == [401, 200]

    assert ok(site.operator.delete("/api/keys/bot"))["state"] == "revoked"
    assert second.get("/api/me").status_code == 401


def test_the_browser_that_rotates_its_own_key_stays_signed_in_and_no_other(site):
    here, elsewhere = site.client(), site.client()
    for browser in (here, elsewhere):
        browser.post("/sign-in", data={"token": KEY})

    ok(here.post("/api/keys/operator/rotate"))

    assert [each.get("/api/me").status_code for each in (here, elsewhere, site.operator)] == [200, 401, 401]


@pytest.mark.parametrize(
    "wrong",
    [
        {"name": "no spaces"},
        {"capabilities": ["run"]},
        {"policy": {"model": []}},
        {"policy": {"hosts": ["https://example.com/"]}},
        {"expires_at": "2001-01-01T00:00:00Z"},
        {"expires_at": "9999-12-31T00:00:00Z"},
        {"expires_at": "2101-01-01T00:00:00"},
    ],
)
def test_a_key_that_is_badly_described_is_not_made(site, wrong):
    assert site.operator.post("/api/keys", json={"name": "bot"} | wrong).status_code == 422
    assert site.operator.get("/api/keys/bot").status_code == 404


def test_nobody_makes_or_takes_over_a_key_with_more_rights(site):
    policy = {"models": ["fast"], "hosts": ["*.example.com"]}
    lead = site.key("lead", capabilities=["admin", "read"], policy=policy, expires_at=in_days(2))
    site.key("strong")
    site.member("ada", "viewer")
    site.key("own", lead)
    wider = {
        'the capability "runs"': {"capabilities": ["read", "runs"]},
        "any model": {"policy": {"hosts": []}},
        'the model "big"': {"policy": policy | {"models": ["big"]}},
        'the host "example.com"': {"policy": policy | {"hosts": ["example.com"]}},
        'the host "*.com"': {"policy": policy | {"hosts": ["*.com"]}},
        "a later expiry": {"expires_at": in_days(3)},
    }

    for reason, fields in [*wider.items(), ("a later expiry", {"expires_at": None})]:
        assert reason in refused(lead.post("/api/keys", json={"name": "new"} | fields))
        assert reason in refused(lead.patch("/api/keys/own", json=fields))
        assert reason in refused(lead.patch("/api/keys/lead", json=fields))
    refused(lead.post("/api/keys/strong/rotate"))
    refused(lead.patch("/api/keys/strong", json={"capabilities": [], "policy": policy}))
    refused(lead.delete("/api/keys/strong"))
    refused(lead.post("/api/members", json={"name": "new", "role": "builder", "password": PASSWORD}))
    refused(lead.patch("/api/members/ada", json={"password": PASSWORD}))
    narrower = {"name": "new", "policy": {"models": [], "hosts": ["*.eu.example.com", "API.example.com."]}}
    made = ok(lead.post("/api/keys", json=narrower))
    assert (made["capabilities"], made["made_by"]) == (["read"], "lead")
    assert made["expires_at"] == ok(lead.get("/api/me"))["expires_at"]


def test_no_admin_gets_at_the_operators_key(site):
    for admin in (site.member("ada", "admin"), site.organisation("acme")):
        refused(admin.post("/api/keys/operator/rotate"))
        assert admin.delete("/api/keys/operator").status_code == 409
        assert admin.patch("/api/keys/operator", json={"capabilities": []}).status_code == 409


def test_a_capped_key_cannot_take_over_one_that_is_outside_its_cap(site):
    lead = site.key("lead", capabilities=sorted(ALL_CAPABILITIES))
    site.key("free")
    site.key("own", lead)
    ok(site.operator.put("/api/keys/lead/caps", json={"cost": 5}))

    assert "monthly caps" in refused(lead.post("/api/keys/free/rotate"))
    ok(lead.post("/api/keys/own/rotate"))


def test_a_policy_limits_the_workflows_that_a_key_starts_and_changes(site):
    ok(site.publish(site.operator, chain(decision("review")), "theirs"))
    run = start(site.operator, "theirs")
    [asked] = ok(site.operator.get("/api/decisions"))["items"]
    bot = site.key("bot", is_person=True, policy={"workflows": ["mine"], "connections": [], "models": []})

    ok(site.publish(bot, chain(), "mine"))
    assert start(bot, "mine")["key"] == "bot"
    for reply in (
        site.publish(bot, chain(), "theirs"),
        bot.post("/api/workflows/theirs/runs"),
        bot.post(f"/api/runs/{run['id']}/cancel"),
        bot.post(f"/api/decisions/{asked['id']}/answer", json={"outcome": "approve"}),
    ):
        assert 'may not use the workflow "theirs"' in refused(reply)
    assert 'the connection "crm"' in refused(bot.delete("/api/connections/crm"))
    assert 'the model "big"' in refused(bot.put("/api/models/big", json={"model": "openai:gpt-5"}))


@pytest.mark.parametrize(
    ("host", "allowed"),
    [
        ("api.example.com", True),
        ("A.B.Example.com.", True),
        ("example.com", False),
        ("badexample.com", False),
        ("example.com.evil.test", False),
    ],
)
def test_a_wildcard_covers_the_names_below_a_host(host, allowed):
    assert Policy(hosts=["*.example.com"]).allows("host", host) == allowed
