import unicodedata
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import select

from agent_runtime.services.app import open_app
from agent_runtime.services.organisations import TooManyTriesError, check_password
from resources.store import keys as tries
from resources.store import locks
from resources.store.tables.access import members
from tests.access.site import PASSWORD, ok, refused, sign_in, start
from tests.support.building import chain, decision
from tests.support.server import KEY


def test_a_member_signs_in_to_their_own_organisation(site):
    admin = {"name": "ada", "password": PASSWORD}
    ok(site.operator.post("/api/organisations", json={"name": "acme", "admin": admin}))
    browser = site.client()

    assert sign_in(browser, "ada").status_code == 401
    assert sign_in(browser, " ada ", organisation="Acme ").status_code == 303

    me = ok(browser.get("/api/me"))
    assert (me["name"], me["organisation"], me["role"]) == ("ada", "acme", "admin")
    assert (me["is_person"], me["is_operator"]) == (True, False)
    with site.home.app.store.read() as db:
        assert db.scalar(select(members.c.password_hash)).startswith("$argon2id$")


@pytest.mark.parametrize(
    ("role", "may"),
    [
        ("admin", {"read", "start", "publish", "answer", "set a secret", "make a key"}),
        ("builder", {"read", "start", "publish", "answer"}),
        ("decider", {"read", "answer"}),
        ("viewer", {"read"}),
    ],
)
def test_a_role_says_what_a_member_may_do(site, role, may):
    ok(site.publish(site.operator, chain(decision("review"))))
    start(site.operator)
    [asked] = ok(site.operator.get("/api/decisions"))["items"]
    member = site.member("ada", role)

    replies = {
        "read": member.get("/api/runs"),
        "start": member.post("/api/workflows/flow/runs"),
        "publish": site.publish(member, chain(), "other"),
        "answer": member.post(f"/api/decisions/{asked['id']}/answer", json={"outcome": "approve"}),
        "set a secret": member.put("/api/secrets/token", json={"value": "x"}),
        "make a key": member.post("/api/keys", json={"name": "bot"}),
    }

    assert {what for what, reply in replies.items() if reply.is_success} == may
    assert all(f"has the role {role}" in refused(replies[what]) for what in replies.keys() - may)


def test_a_wrong_organisation_name_or_password_look_alike(site):
    site.member("ada", "viewer")
    tried = [("ada", "wrong", "default"), ("bob", PASSWORD, "default"), ("ada", PASSWORD, "nowhere")]

    replies = [sign_in(site.client(), *each) for each in tried]

    pages = {
        reply.text.replace(f'value="{name}"', "").replace(f'value="{organisation}"', "")
        for reply, (name, _, organisation) in zip(replies, tried, strict=True)
    }
    assert [reply.status_code for reply in replies] == [401] * 3
    assert len(pages) == 1


def test_what_was_typed_stays_text_on_the_page(site):
    page = sign_in(site.client(), '"><b>\0', "typed-password").text

    assert "<b>" not in page
    assert "typed-password" not in page


@pytest.mark.parametrize("name", ["ada", "nobody"])
def test_tries_at_an_account_are_limited_on_every_server_until_time_passes(site, name):
    site.member("ada", "viewer")
    app = site.home.app

    def guess(number):
        try:
            return check_password(app, "default", name, "a wrong guess", f"192.0.2.{number}")
        except TooManyTriesError:
            return "limited"

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(guess, range(14))).count(None) == tries.MAX_ATTEMPTS_PER_ACCOUNT

    reply = sign_in(site.client(), name)
    assert reply.status_code == 429
    assert 0 < int(reply.headers["Retry-After"]) <= tries.WINDOW_SECONDS
    with open_app(app.settings) as another_server, pytest.raises(TooManyTriesError):
        check_password(another_server, "default", name, PASSWORD, "192.0.2.99")
    site.home.pass_time(tries.WINDOW_SECONDS)
    assert sign_in(site.client(), name).status_code == (303 if name == "ada" else 401)


def test_tries_from_one_address_are_limited_across_accounts(site):
    site.member("ada", "viewer")
    now, accounts = site.home.app.clock(), map(str, range(tries.MAX_ATTEMPTS_PER_ADDRESS))
    site.home.app.store.write(
        lambda db: [tries.count_attempt(db, each, "192.0.2.7", now) for each in accounts], locks.INSTALLATION
    )

    assert sign_in(site.client(address="192.0.2.7"), "ada").status_code == 429
    assert sign_in(site.client(address="192.0.2.8"), "ada").status_code == 303


def test_changing_a_password_ends_the_other_sign_ins(site):
    here, elsewhere, new = site.member("ada", "viewer"), site.client(), "crème brûlée à deux"
    sign_in(elsewhere, "ada")

    def change(current, new):
        return here.put("/api/me/password", json={"current": current, "new": new})

    assert change("a wrong guess", new).json()["error"]["code"] == "wrong_password"
    assert change(PASSWORD, "short").json()["error"]["code"] == "weak_password"
    ok(change(PASSWORD, new))

    assert (here.get("/api/me").status_code, elsewhere.get("/api/me").status_code) == (200, 401)
    assert sign_in(elsewhere, "ada").status_code == 401
    assert sign_in(elsewhere, "ada", unicodedata.normalize("NFD", new)).status_code == 303


def test_a_new_role_holds_at_once_and_a_new_password_signs_out(site):
    ada = site.member("ada", "builder")

    ok(site.operator.patch("/api/members/ada", json={"role": "viewer"}))
    assert ok(ada.get("/api/me"))["capabilities"] == ["read"]

    ok(site.operator.patch("/api/members/ada", json={"password": "another password"}))
    assert ada.get("/api/me").status_code == 401


def test_a_removed_member_is_signed_out_for_good_even_if_added_again(site):
    ada = site.member("ada", "builder")

    assert site.operator.delete("/api/members/ada").status_code == 204

    assert ada.get("/api/me").status_code == 401
    assert sign_in(site.client(), "ada").status_code == 401
    assert ok(site.operator.get("/api/members"))["items"] == []
    assert ok(site.member("ada", "viewer").get("/api/me"))["role"] == "viewer"
    assert ada.get("/api/me").status_code == 401


def test_an_admin_cannot_lock_themselves_out_or_get_a_members_token(site):
    ada = site.member("ada", "admin")

    assert ada.delete("/api/members/ada").status_code == 409
    assert ada.patch("/api/members/ada", json={"password": "without the old one"}).status_code == 409
    assert ada.post("/api/keys/ada/rotate").status_code == 404
    assert ada.post("/api/keys", json={"name": "ada"}).status_code == 409


def test_another_sites_page_cannot_sign_a_visitor_in(site):
    site.member("ada", "viewer")

    assert sign_in(site.client(**{"Sec-Fetch-Site": "cross-site"}), "ada").status_code == 403


@pytest.mark.parametrize(
    ("wanted", "is_followed"),
    [
        ("/workflows/%D0%BC", True),
        ("/usage?key=ci&since=2026-01-01", True),
        ("/dagster/graphql?query=mutation", False),
        ("/dagster/%67raphql?query=mutation", False),
        ("/runs/%2e%2E/dagster/graphql?query=mutation", False),
    ],
)
def test_a_sign_in_leads_on_to_a_page_with_its_query_and_to_no_request(site, wanted, is_followed):
    reply = site.client().post("/sign-in", data={"token": KEY, "next": wanted})

    assert reply.headers["Location"] == (wanted if is_followed else "/")
