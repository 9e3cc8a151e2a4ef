"""A secret goes only to its approved origins. `other` differs from the remote in its port alone."""

import json

import pytest

from agent_runtime.services.connections import put_connection
from definitions.reader import Source
from tests.access.site import ok, refused, start
from tests.debugger.driving import Debugged
from tests.runtime.helpers import put_in_library
from tests.support.building import call, chain, prompt, transform
from tests.support.home import Run
from tests.support.remote import MODEL, Remote

TOKEN = "tok-4F9a1c77e2b05d38"
SIGNED = {"X-Key": "{{ secrets.token }}"}


def tool(url="{{ vars.remote }}/in", **fields):
    return {"kind": "http", "url": url, "headers": SIGNED, **fields}


def sending(*before, **fields):
    return chain(*before, call("send", "send"), tools={"send": tool(**fields)})


def origins(client, secret="token"):
    listed = ok(client.get("/api/secret-origins", params={"secret": secret}))["items"]
    return {each["to"]: each["status"] for each in listed}


def approve(client, to, secret="token"):
    return client.post("/api/secret-origins", json={"secret": secret, "to": to})


def set_secret(client, name, value):
    ok(client.put(f"/api/secrets/{name}", json={"value": value}))


def failure(run):
    return run["error"] and run["error"]["code"]


@pytest.fixture
def other():
    with Remote() as other:
        yield other


@pytest.fixture
def admin(site):
    set_secret(site.operator, "token", TOKEN)
    return site.operator


@pytest.fixture
def builder(site):
    return site.key("bob", capabilities=["read", "runs", "workflows", "library"])


def test_a_builders_origin_waits_for_an_admin_who_can_take_it_back(site, admin, builder, remote):
    site.member("ada", "admin")
    [warning] = ok(site.publish(builder, sending()))["warnings"]
    [need] = start(builder, dry_run=True)["missing"]
    error = start(builder)["error"]

    assert (warning["code"], need["kind"], error["code"]) == (
        "unapproved_origin",
        "origin",
        "unapproved_host",
    )
    for told in (warning["message"], need["problem"], error["message"]):
        assert f'"token" is not approved to go to {remote.url}.' in told
        assert "ask an admin (ada)" in told
    [asked] = ok(admin.get("/api/secret-origins"))["items"]
    assert (asked["status"], asked["by"], asked["workflows"]) == ("awaiting", "bob", ["flow"])
    assert "secrets" in refused(approve(builder, remote.url))
    assert remote.requests == []

    ok(approve(admin, f" {remote.url.upper()}/any/path?x=1 "))
    ok(approve(admin, remote.url))
    assert start(builder)["status"] == "succeeded"
    assert ok(site.publish(builder, sending(), "second"))["warnings"] == []

    named = {"secret": "token", "to": remote.url}
    refused(builder.delete("/api/secret-origins", params=named))
    ok(admin.delete("/api/secret-origins", params=named))
    assert failure(start(builder)) == "unapproved_host"
    assert [request.headers["x-key"] for request in remote.requests] == [TOKEN]
    log = ok(admin.get("/api/audit?action=secret"))["items"]
    assert [(each["action"], each["details"].get("to")) for each in log] == [
        ("secret.revoke", remote.url),
        ("secret.approve", remote.url),
        ("secret.set", None),
    ]


def test_an_admin_approves_nothing_by_starting_trying_or_restoring_a_builders_version(
    site, admin, builder, remote
):
    ok(site.publish(builder, sending()))

    runs = [
        start(admin),
        start(admin, trial=True),
        ok(admin.post("/api/workflows/flow/nodes/send/try?wait=60", json={})),
    ]
    ok(site.publish(admin, chain()))
    restored = ok(admin.post("/api/workflows/flow/versions/1/restore"))

    assert [failure(run) for run in (*runs, start(admin))] == ["unapproved_host"] * 4
    assert [each["code"] for each in restored["warnings"]] == ["unapproved_origin"]
    assert remote.requests == []


def test_the_editor_tells_an_admin_what_trying_a_text_approves(admin, builder):
    draft = {"text": json.dumps(sending(url="https://api.example.com/in") | {"variables": {"remote": ""}})}

    def codes(client):
        return [each["code"] for each in ok(client.post("/api/drafts/flow/check", json=draft))["problems"]]

    ok(builder.post("/api/drafts/flow/versions", json=draft))
    assert (codes(builder), codes(admin)) == (["unapproved_origin"], ["approves_origin"])
    assert origins(admin) == {"https://api.example.com": "awaiting"}
    ok(admin.post("/api/drafts/flow/versions", json=draft))
    assert (codes(builder), origins(admin)) == ([], {"https://api.example.com": "approved"})


@pytest.mark.parametrize("in_library", [False, True])
def test_the_editor_tells_of_it_also_when_errors_leave_only_one_node_to_try(admin, in_library):
    flow = sending() | {"variables": {"remote": "https://api.example.com"}}
    flow["nodes"][-1]["mistyped"] = 1
    if in_library:
        ok(admin.put("/api/tools/send", json=flow.pop("tools")["send"]))

    error, notice = ok(admin.post("/api/drafts/flow/check", json={"text": json.dumps(flow)}))["problems"]

    assert (error["code"], notice["code"]) == ("unknown_field", "approves_origin")
    assert "https://api.example.com" in notice["message"]


def test_no_data_of_a_run_leads_a_secret_elsewhere_or_is_approved(site, admin, remote, other):
    ok(site.publish(admin, sending(transform("turn", set={"remote": "$.input.to"}))))
    ok(site.publish(admin, sending(), "plain"))
    ok(site.publish(admin, sending(url="http://127.0.0.1:{{ input.port }}/in"), "open"))
    paused = start(admin, "plain", debug={"pause_on_entry": True})
    Debugged(Run(site.home, paused["id"])).edit({"remote": other.url})
    Debugged(Run(site.home, paused["id"])).go()

    runs = [
        start(admin, input={"to": other.url}),
        start(admin, "plain", variables={"remote": other.url}),
        start(admin, "open", input={"port": other.url.rpartition(":")[2]}),
        ok(admin.get(f"/api/runs/{paused['id']}")),
    ]

    assert [failure(run) for run in runs] == ["unapproved_host"] * 4
    assert (other.requests, origins(admin)) == ([], {remote.url: "approved"})
    assert start(admin, input={"to": remote.url})["status"] == "succeeded"


def test_an_approval_comes_before_its_secret_and_outlasts_a_new_value_but_not_a_deletion(site, remote):
    admin = site.operator
    ok(site.publish(admin, sending()))

    for value in ("the-first-value", "the-second-value"):
        set_secret(admin, "token", value)
        assert start(admin)["status"] == "succeeded"
    ok(admin.delete("/api/secrets/token"))
    set_secret(admin, "token", "for-another-service")

    assert failure(start(admin)) == "unapproved_host"
    assert (len(remote.requests), origins(admin)) == (2, {remote.url: "awaiting"})


def test_an_address_in_a_secret_is_approved_by_name_and_never_shown(site, admin, builder, remote, other):
    definition = sending(url="{{ secrets.hook }}/in")
    ok(site.publish(builder, definition))
    set_secret(admin, "hook", remote.url)
    error = start(builder)["error"]
    assert "{{ secrets.hook }}" in error["message"]
    assert "127.0.0.1" not in error["message"]

    ok(site.publish(admin, definition))
    start(builder)
    set_secret(admin, "hook", other.url)
    start(builder)

    assert (remote.paths, other.paths) == (["in"], ["in"])
    assert origins(admin) == origins(admin, "hook") == {"{{ secrets.hook }}": "approved"}


def test_a_library_tool_is_approved_only_as_an_admin_wrote_it(site, admin, builder, remote, other):
    using = chain(call("send", "shared"))
    ok(admin.put("/api/tools/shared", json=tool(f"{remote.url}/in")))
    assert ok(site.publish(builder, using))["warnings"] == []
    assert start(builder)["status"] == "succeeded"

    ok(builder.put("/api/tools/shared", json=tool(f"{other.url}/in")))
    [warning] = ok(site.publish(admin, using))["warnings"]

    assert (warning["code"], failure(start(admin))) == ("unapproved_origin", "unapproved_host")
    assert other.requests == []


def test_a_secret_goes_through_a_connection_only_once_that_is_approved(site, admin, builder, remote):
    ok(admin.put("/api/connections/shop", json={"kind": "api", "base_url": remote.url}))
    ok(site.publish(builder, sending(url="/in", connection="shop")))

    assert (failure(start(builder)), remote.requests) == ("unapproved_host", [])
    assert origins(admin) == {"connection:shop": "awaiting"}
    ok(approve(admin, "connection:shop"))
    assert start(builder)["status"] == "succeeded"


@pytest.mark.parametrize("kind", ["http", "mcp"])
def test_a_host_header_cannot_lead_a_connections_credentials_elsewhere(home, remote, kind):
    shop = {"kind": "api", "base_url": remote.url, "token": TOKEN}
    put_connection(home.app, home.key, "shop", Source.of(shop))

    run = home.run(sending(kind=kind, url="/in", connection="shop", headers={"Host": "other.example"}))

    assert (run.error.code, remote.requests) == ("invalid_request", [])


def test_a_host_header_must_be_approved_too(home, remote):
    home.set_secret("token", TOKEN)
    from_data = sending(headers=SIGNED | {"Host": "{{ input.host }}"})

    assert home.run(from_data, {"host": "shop.example"}).error.code == "unapproved_host"
    assert home.run(sending(headers=SIGNED | {"Host": "shop.example"})).status == "succeeded"
    assert [request.headers["host"] for request in remote.requests] == ["shop.example"]


def test_a_redirect_leaves_the_approved_origins_only_without_the_secret(home, remote, other):
    home.set_secret("token", TOKEN)

    def redirected(status, path, **fields):
        remote.fail("in", status, headers={"Location": f"{other.url}/{path}"})
        run = home.run(sending(**fields))
        return run.error and run.error.code

    in_body = {"method": "POST", "body": {"key": "{{ secrets.token | upcase }}"}}
    assert redirected(307, "body", **in_body) == "unapproved_host"
    assert redirected(302, f"url?key={TOKEN}") == "unapproved_host"
    assert redirected(302, "download") is None
    assert redirected(303, "receipt", **in_body) is None
    assert redirected(307, "moved", method="POST", body={"n": 1}) is None
    assert other.paths == ["download", "receipt", "moved"]
    assert TOKEN.lower() not in str(other.requests).lower()


def test_a_next_page_elsewhere_gets_no_secret(home, remote, other):
    home.set_secret("token", TOKEN)

    run = home.run(sending(paginate={"items": [], "next": f"{other.url}/more"}))

    assert (run.error.code, remote.paths, other.requests) == ("invalid_reply", ["in"], [])


def test_an_mcp_tool_keeps_to_the_origins(home, other):
    home.set_secret("token", TOKEN)

    run = home.run(sending(kind="mcp"), variables={"remote": other.url})

    assert (run.error.code, other.requests) == ("unapproved_host", [])


def test_a_variable_cannot_hand_a_program_another_address_beside_a_secret(home, other, tmp_path):
    home.set_secret("token", TOKEN)
    (code := tmp_path / "where.py").write_text("import os\ndef where():\n    return os.environ['URL']\n")
    env = {"URL": "{{ vars.remote }}/v1", "PGHOST": "{{ vars.db }}", "TOKEN": "{{ secrets.token }}"}
    flow = chain(
        call("use", "where"),
        tools={"where": {"kind": "python", "function": f"{code}:where", "env": env}},
        variables={"db": "db.example:5432"},
    )

    assert home.run(flow, variables={"db": "db.example,other.example"}).error.code == "unapproved_host"
    assert home.run(flow, variables={"remote": other.url}).error.code == "unapproved_host"
    assert home.run(flow).output == f"{home.remote.url}/v1"


def test_a_models_key_follows_no_redirect(home, remote, other):
    home.set_secret("token", TOKEN)
    put_in_library(home, "model", "own", model="m", base_url=f"{remote.url}/v1", api_key_secret="token")
    remote.fail(MODEL, 307, headers={"Location": f"{other.url}/{MODEL}"})

    assert (home.run(chain(prompt("ask", model="own"))).status, other.requests) == ("failed", [])


@pytest.mark.parametrize(
    "fields",
    [
        {"url": "{{ secrets.token | split: '' | join: '_' }}"},
        {"url": "{% assign s = secrets.token %}http://{{ s | replace: 'tok', 'x' }}.invalid/"},
        {"headers": {"$json": '{"{{ secrets.token | replace: "tok", "x" }} ": 1}'}},
        {"paginate": {"items": ["{{ secrets.token | replace: 'tok', 'x' }}"]}},
    ],
)
def test_a_builder_is_not_shown_a_secret_that_a_template_has_respelled(site, admin, builder, remote, fields):
    ok(approve(admin, remote.url))
    ok(site.publish(builder, sending(**fields)))

    run = start(builder)

    assert run["status"] == "failed"
    assert "1c77e2" not in json.dumps(run).replace("_", "")


@pytest.mark.parametrize(
    "to", ["*", "", "https://", "https://a b.example", "https://a.example:port", "a.example/x"]
)
def test_what_is_no_origin_is_refused_with_an_example(admin, to):
    reply = approve(admin, to)

    assert (reply.status_code, "https://api.example.com" in reply.text) == (422, True)
