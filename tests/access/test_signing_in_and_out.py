from concurrent.futures import ThreadPoolExecutor

import pytest

from agent_runtime.services.app import open_app
from resources.store.keys import named_key
from tests.access.site import ok, open_decision, sign_in, start
from tests.server.replies import hidden_fields
from tests.support.building import chain, decision
from tests.support.server import KEY
from ui_extensions.access.sessions import COOKIE, create_sign_in_link, key_for_link


@pytest.fixture
def link(site):
    return create_sign_in_link(site.home.app, site.home.app.operator()).removeprefix(site.home.app.link(""))


def copy_of(site, browser):
    return site.client(Cookie=f"{COOKIE}={browser.cookies[COOKIE]}")


def is_signed_in(browser):
    return browser.get("/api/me").is_success


def test_a_cookie_answers_no_decision_after_sign_out_and_other_browsers_go_on(site):
    ok(site.publish(site.operator, chain(decision("review"))))
    answer = f"/api/decisions/{open_decision(site.operator, start(site.operator))['id']}/answer"
    laptop, phone = site.member("ada", "decider"), site.client()
    sign_in(phone, "ada")
    kept = copy_of(site, laptop)
    assert is_signed_in(kept)

    laptop.post("/sign-out")

    assert kept.post(answer, json={"outcome": "approve"}).status_code == 401
    ok(phone.post(answer, json={"outcome": "approve"}))


def test_signing_in_again_ends_the_session_that_the_browser_had(site):
    browser = site.member("ada", "viewer")
    earlier = copy_of(site, browser)

    browser.post("/sign-in", data={"token": KEY})

    assert (is_signed_in(earlier), is_signed_in(browser)) == (False, True)


def button(browser, link):
    """Open the link from another site's page, and return the form of its button."""
    return hidden_fields(browser.get(link, headers={"Sec-Fetch-Site": "cross-site"}))


def test_a_link_works_once(site, link):
    first, second = site.client(), site.client()

    assert [browser.get(link).status_code for browser in (first, second)] == [303, 401]
    assert (is_signed_in(first), is_signed_in(second)) == (True, False)


@pytest.mark.parametrize(
    "headers",
    [{"User-Agent": "Slackbot-LinkExpanding 1.0"}, {"Sec-Purpose": "prefetch"}],
    ids=["chat", "prefetch"],
)
def test_a_preview_of_a_link_neither_signs_in_nor_uses_it_up(site, link, headers):
    previewer, browser = site.client(), site.client()

    assert "Sign in as operator" in previewer.get(link, headers=headers).text
    browser.get(link)

    assert (is_signed_in(previewer), is_signed_in(browser)) == (False, True)


def test_of_browsers_that_race_for_a_link_one_gets_in_and_no_server_takes_it_again(site, link):
    browsers = [site.client() for _ in range(4)]
    forms = {browser: button(browser, link) for browser in browsers}

    with ThreadPoolExecutor(4) as pool:
        replies = list(pool.map(lambda browser: browser.post("/sign-in", data=forms[browser]), browsers))

    assert sorted(reply.status_code for reply in replies) == [303, 401, 401, 401]
    [winner] = filter(is_signed_in, browsers)
    assert "Continue as operator" in winner.get(link).text
    assert "has been used" in site.client().get(link).text
    with open_app(site.home.app.settings) as other_server:
        assert key_for_link(other_server, link.partition("=")[2]) is None


def test_a_second_click_after_a_lost_reply_signs_in_but_not_after_sign_out(site, link):
    browser = site.client()
    form = button(browser, link)
    browser.post("/sign-in", data=form)
    browser.cookies.clear()

    browser.post("/sign-in", data=form)
    assert is_signed_in(browser)

    browser.post("/sign-out")
    assert browser.post("/sign-in", data=form).status_code == 401


def test_the_ticket_alone_works_once(site, link):
    alone = {"ticket": link.partition("=")[2]}

    assert [site.client().post("/sign-in", data=alone).status_code for _ in range(2)] == [303, 401]


def test_a_link_lasts_an_hour_and_a_session_thirty_days(site, link):
    browser = site.member("ada", "viewer")
    form = button(site.client(), link)

    site.home.pass_time(3_601)
    assert site.client().post("/sign-in", data=form).status_code == 401
    assert is_signed_in(browser)

    site.home.pass_time(30 * 86_400)
    assert not is_signed_in(browser)


def test_rotating_a_key_ends_its_links(site):
    site.key("ci")
    with site.home.app.store.read() as db:
        key = named_key(db, site.home.key.organisation_id, "ci")
    form = button(site.client(), create_sign_in_link(site.home.app, key))

    ok(site.operator.post("/api/keys/ci/rotate"))

    assert site.client().post("/sign-in", data=form).status_code == 401
