import pytest
from playwright.sync_api import expect

from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from resources.store import locks
from resources.store.home import place_hold
from tests.support.browser import browser_page
from tests.support.building import call, chain, decision
from tests.support.server import KEY
from tests.triggers.helpers import on


@pytest.mark.databases("sqlite")
@pytest.mark.browser
def test_the_operator_stops_what_should_not_go_on_in_any_organisation_and_releases(own_server):
    http, acme = own_server.http, {"Dagwright-Organisation": "acme"}
    run = own_server.run(chain(decision("review"), call("pay")), name="refund")
    http.post("/api/organisations", json={"name": "acme"}).raise_for_status()
    for method, path, body in (
        ("PUT", "workflows/salaries", on({"kind": "cron", "cron": "0 9 1 1 *"})),
        ("POST", "keys", {"name": "shop"}),
        ("POST", "members", {"name": "kim", "role": "decider", "password": "a long password"}),
        ("PUT", "publications/salaries", {"needs_entitlement": True}),
        ("PUT", "publications/salaries/entitlements/default", {}),
        ("PUT", "secrets/bank", {"value": "s3cret-value"}),
        ("POST", "secret-origins", {"secret": "bank", "to": "https://old.example"}),
    ):
        reply = http.request(method, f"/api/{path}", json=body, headers=acme)
        assert reply.is_success, reply.text
    with open_app(Settings(home=own_server.command.home)) as app:
        app.store.write(lambda db: place_hold(db, "restored"), locks.INSTALLATION)

    with browser_page(own_server.url) as page:
        page.request.post("/sign-in", form={"token": KEY}, max_redirects=0)
        page.goto("/workflows")
        page.get_by_role("link", name="See what is open").wait_for()
        page.get_by_role("link", name="See what is open").click()
        expect(page.get_by_role("table", name="Open runs")).to_contain_text("pay: tool")

        for verb, name in (
            ("Cancel run", "refund"),
            ("Switch off", "salaries"),
            ("Revoke", "shop"),
            ("Remove", "kim"),
            ("Revoke", "salaries for default"),
            ("Revoke", "bank to https://old.example"),
        ):
            page.get_by_role("button", name=f"{verb} {name}").click()
            page.get_by_role("dialog").get_by_role("button", name=verb).click()
            expect(page.get_by_role("dialog")).to_have_count(0)
        expect(page.get_by_role("table")).to_have_count(0)
        page.get_by_role("button", name="Release").click()
        page.get_by_role("dialog").get_by_role("button", name="Release").click()
        expect(page.get_by_text("This home is not on hold")).to_be_visible()

    assert own_server.client.get(run.id).status == "cancelled"
    assert http.get("/api/keys/shop", headers=acme).json()["state"] == "revoked"
