"""Who may use a trigger's page, how much, and what they can reach through it."""

import pytest

from agent_nodes.errors import NotFoundError
from agent_nodes.visitor_pages import PageConfig
from agent_runtime.services.visits import admit_stranger, find_own_run, find_page, start_once
from tests.access.site import ok, trigger_of
from tests.chat.chatting import Visitor, chat, visit
from tests.support.building import output

ECHO = output(value="$.input.text")
BROWSER = {"Accept": "text/html"}


def test_a_page_is_for_the_organisations_members_by_default(site):
    definition = chat(output(value="$.input.user.name"))
    definition["nodes"][0]["starts_on"] = [{"kind": "chat"}]
    ok(site.publish(site.operator, definition))
    url = trigger_of(site.operator)["url"]

    assert visit(site).post("Hello").status_code == 401
    assert site.client().get(url, headers=BROWSER).headers["location"].startswith("/sign-in?next=%2Fchat")
    assert visit(site, site.organisation("acme")).post("Hello").status_code == 403
    assert visit(site, site.key("reader", capabilities=["read"])).post("Hello").status_code == 403
    assert visit(site, site.key("other", policy={"workflows": ["other"]})).post("Hello").status_code == 403
    member = visit(site, site.member("vic", "viewer"))
    assert member.ask("Hello")["text"] == "vic"
    member.client.headers["Sec-Fetch-Site"] = "cross-site"
    assert member.post("Hello").status_code == 403


def test_a_visitor_reaches_only_their_own_conversation_and_files(site, open_chat):
    first = open_chat(output(value={"text": "Here", "attachments": "$.input.attachments"}), attachments=True)
    second, internal = visit(site), ok(site.operator.post("/api/files", content="Salaries"))["file"]
    file = ok(first.upload(b"Mine"))["file"]

    assert first.ask("", attachments=[file])["attachments"][0]["name"] == "notes.txt"

    assert first.client.get(f"{first.path}/files/{file}").content == b"Mine"
    assert first.client.get(f"{first.path}/files/{internal}").status_code == 404
    assert first.post("Read this", attachments=[internal]).status_code == 422
    assert second.post("Read this", attachments=[file]).status_code == 422
    assert ok(second.client.get(f"{second.api}/conversations"))["items"] == []
    second.conversation = first.conversation
    assert second.post("Hello").status_code == 404
    for part in ("", "/events", f"/files/{file}"):
        assert second.client.get(second.path + part).status_code == 404
    assert second.client.get("/api/runs").status_code == 401


def test_an_open_page_has_limits_and_takes_no_files_by_default(open_chat):
    limits = PageConfig(kind="chat", access="anyone").limits_in_force
    visitor = open_chat(ECHO)

    assert (limits.per_visitor, limits.per_address, limits.per_day) == (50, 100, 500)
    assert visitor.upload(b"A file").status_code == 403
    assert "can have up to 4,000" in visitor.post("x" * 4_001).text


def test_a_new_identity_or_address_does_not_get_round_the_limits(site, home, open_chat):
    visitor = open_chat(ECHO, limits={"per_visitor": 1, "per_address": 2, "per_day": 4})

    def status(address):
        return visit(site, address=address).post("Hello").status_code

    assert [visitor.post("Hello", id=id).status_code for id in "aab"] == [200, 200, 429]
    assert [status(f"2001:db8::{last}") for last in (1, 2, 3)] == [200, 200, 429]
    assert [status(f"198.51.100.{last}") for last in (1, 2)] == [200, 429]
    assert len(ok(site.operator.get("/api/runs"))["items"]) == 4
    assert trigger_of(site.operator)["error"]["code"] == "limit_reached"
    home.pass_time(86_401)
    assert visitor.post("Hello").status_code == 200


def test_uploads_have_limits(open_chat):
    visitor = open_chat(attachments=True, limits={"file_megabytes": 0.01, "upload_megabytes_per_day": 0.015})

    assert [visitor.upload(b"x" * size).status_code for size in (20_000, 9_000, 9_000)] == [413, 200, 429]


def test_a_keys_refusal_is_not_explained_to_a_visitor(site, open_chat):
    visitor = open_chat(ECHO)
    site.key("bot", policy={"workflows": ["flow"]})
    path = f"/api/workflows/flow/triggers/{trigger_of(site.operator)['id']}"
    ok(site.operator.put(path, json={"key": "bot"}))
    ok(site.operator.delete("/api/keys/bot"))

    assert visitor.post("Hello").json()["error"]["message"] == "This page is not available at present."


def test_a_page_can_be_switched_off_or_given_a_new_address(site, open_chat):
    visitor = open_chat(ECHO)
    before = trigger_of(site.operator)
    path = f"/api/workflows/flow/triggers/{before['id']}"
    visitor.ask("Hello")

    ok(site.operator.put(path, json={"enabled": False}))
    assert visitor.post("Hello").status_code == 409
    assert site.client().get(f"{before['url']}/embed.js").status_code == 409
    ok(site.operator.put(path, json={"enabled": True}))
    after = ok(site.operator.post(f"{path}/new-address"))

    assert visitor.post("Hello").status_code == 404
    assert after["embed"] == f'<script src="{after["url"]}/embed.js" async></script>'
    assert Visitor(site.client(), after["url"]).ask("Hello")["text"] == "Hello"


def test_only_the_allowed_origins_may_frame_a_page(site, open_chat):
    open_chat(title="<b>Help</b>", allowed_origins=["HTTPS://Shop.example/", "https://*.bücher.example:8443"])

    reply = site.client().get(trigger_of(site.operator)["url"], headers=BROWSER)

    ancestors = "frame-ancestors 'self' https://shop.example https://*.xn--bcher-kva.example:8443"
    assert reply.headers["content-security-policy"].endswith(ancestors)
    assert "&lt;b&gt;Help" in reply.text


@pytest.mark.parametrize(
    "origin", ["example.com", "https://example.com/help", "https://a; script-src b", "*"]
)
def test_what_is_not_an_origin_is_refused(origin):
    with pytest.raises(ValueError, match="origin"):
        PageConfig(kind="chat", allowed_origins=[origin])


def test_a_double_submit_starts_one_run_that_only_its_sender_finds(site, home, open_chat):
    page = find_page(home.app, open_chat(ECHO).api.rpartition("/")[2])
    sender, other = (admit_stranger(page, letter * 32, "192.0.2.1") for letter in "ab")

    ids = {start_once(home.app, sender, "1", {"text": "Hello"}) for _ in range(2)}

    assert ids == {find_own_run(home.app, sender, "1").id}
    with pytest.raises(NotFoundError):
        find_own_run(home.app, other, "1")
