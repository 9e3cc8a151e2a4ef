import re

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.server.replies import AS_BROWSER, refusal
from tests.support.building import call, chain, decision
from tests.support.server import KEY

CODE_TOOLS = [{"kind": "python", "function": "tools.py:add"}, {"kind": "mcp", "command": "some-server"}]


def graphql_socket(server, **headers):
    address = f"ws://127.0.0.1:{server.port}/dagster/graphql"
    return connect(address, subprotocols=["graphql-ws"], additional_headers=headers, proxy=None)


def test_every_route_but_health_hooks_and_visitors_pages_needs_a_key(server, stranger):
    paths = server.http.get("/api/openapi.json").json()["paths"]
    routes = [(method, re.sub(r"\{\w+\}", "1", path)) for path in paths for method in paths[path]]
    routes += [
        ("GET", path) for path in ("/", "/api/docs", "/api/executions", "/decisions/1", "/dagster/runs")
    ]
    routes += [("POST", "/dagster/graphql"), ("POST", "/dagster/report_asset_materialization/x")]

    open_routes = [route for route in routes if stranger.request(*route).status_code != 401]

    probes = {("get", "/api/health"), ("get", "/api/ready")}
    # These have a secret in their address, and know nothing of a made-up one.
    by_address = {route for route in open_routes if route[1].startswith(("/api/hooks/", "/api/pages/"))}
    assert set(open_routes) - by_address == probes
    assert {stranger.request(*route).status_code for route in by_address} == {404}


@pytest.mark.parametrize("header", [b"Bearer wrong", b"Bearer", f"Basic {KEY}".encode(), b"Bearer \xff"])
def test_a_wrong_key_is_refused(stranger, header):
    reply = stranger.get("/api/runs", headers={"Authorization": header})

    assert refusal(reply) == (401, "unauthorized")
    assert reply.headers["WWW-Authenticate"] == "Bearer"


def test_dagsters_websocket_opens_for_the_operator_alone(server, program):
    for headers in ({}, {"Authorization": program.headers["Authorization"]}):
        with pytest.raises(InvalidStatus), graphql_socket(server, **headers):
            pass

    with graphql_socket(server, Authorization=f"Bearer {KEY}") as socket:
        socket.send('{"type": "connection_init"}')
        assert "connection_ack" in socket.recv(30)


def test_dagster_is_for_the_operator_only(program):
    assert refusal(program.post("/dagster/graphql", json={"query": "{version}"})) == (403, "forbidden")
    assert refusal(program.get("/dagster/runs")) == (403, "forbidden")


@pytest.mark.parametrize("tool", CODE_TOOLS, ids=["python", "stdio"])
def test_only_the_operator_defines_a_tool_that_runs_code(server, program, name, tool):
    definition = chain(
        call("add", tool="code"), tools={"code": tool}, variables={"remote": server.remote.url}
    )

    assert refusal(program.put(f"/api/workflows/{name}", json=definition)) == (403, "forbidden")
    assert refusal(program.put(f"/api/tools/{name}", json=tool)) == (403, "forbidden")
    assert server.http.put(f"/api/workflows/{name}", json=definition).is_success


def test_a_run_acts_as_its_key_and_a_program_cannot_answer_for_a_person(server, program, name):
    server.publish(chain(decision("review")), name)
    run = program.post(f"/api/workflows/{name}/runs?wait=30").json()
    [asked] = server.client.decisions(run["id"])

    reply = program.post(f"/api/decisions/{asked.id}/answer", json={"outcome": "approve"})

    assert run["key"] == "a-program"
    assert refusal(reply) == (403, "forbidden")


def test_a_link_signs_a_browser_in_until_it_signs_out(server, stranger):
    link = server.command("keys", "link").stdout.strip()
    assert stranger.get(link[:-5]).status_code == 401

    reply = stranger.get(link)

    assert (reply.status_code, reply.headers["Location"]) == (303, "/")
    assert "HttpOnly" in reply.headers["Set-Cookie"]
    assert stranger.get("/api/runs").is_success
    assert stranger.get("/dagster/runs").is_success
    stranger.post("/sign-out")
    assert stranger.get("/api/runs").status_code == 401


def test_a_cookie_is_no_link(stranger):
    cookie = stranger.post("/sign-in", data={"token": KEY}).cookies["dagwright_session"]

    assert stranger.get("/sign-in", params={"ticket": cookie}).status_code == 401


@pytest.mark.parametrize("path", ["/dagster/runs", "/api/docs"])
def test_a_browser_is_led_through_the_sign_in_to_the_page_it_wanted(stranger, path):
    form = stranger.get(path, headers=AS_BROWSER, follow_redirects=True)
    assert f'name="next" value="{path}"' in form.text

    assert stranger.post("/sign-in", data={"token": "wrong", "next": path}).status_code == 401
    assert stranger.post("/sign-in", data={"token": KEY, "next": path}).headers["Location"] == path


@pytest.mark.parametrize(
    "target", ["//elsewhere.invalid", "https://elsewhere.invalid", "/\\elsewhere.invalid"]
)
def test_the_sign_in_never_leads_to_another_site(stranger, target):
    assert stranger.post("/sign-in", data={"token": KEY, "next": target}).headers["Location"] == "/"


def test_the_sign_in_form_takes_no_upload(stranger):
    assert refusal(stranger.post("/sign-in", files={"token": b"x"})) == (400, "bad_request")


@pytest.mark.parametrize(
    "headers",
    [{"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}],
    ids=["cross-site", "another-port", "no-origin"],
)
def test_another_sites_page_cannot_use_the_sign_in(server, stranger, name, headers):
    server.publish(chain(), name)
    stranger.post("/sign-in", data={"token": KEY})
    start = f"/api/workflows/{name}/runs"

    assert refusal(stranger.post(start, headers=headers)) == (403, "forbidden")
    assert refusal(stranger.get("/dagster/graphql?query={version}", headers=headers)) == (403, "forbidden")
    assert stranger.get("/api/docs", headers=headers).is_success
    assert stranger.post(start, headers={"Origin": server.url}).is_success


def test_another_sites_page_cannot_open_the_websocket(server, stranger):
    cookie = stranger.post("/sign-in", data={"token": KEY}).headers["Set-Cookie"].partition(";")[0]

    with (
        pytest.raises(InvalidStatus),
        graphql_socket(server, Cookie=cookie, Origin="http://elsewhere.invalid"),
    ):
        pass


def test_rotating_or_revoking_a_key_ends_its_token_and_its_sign_ins(server, stranger):
    def status(token):
        return stranger.get("/api/runs", headers={"Authorization": f"Bearer {token}"}).status_code

    first = server.command("keys", "create", "rotated", "--person").stdout.strip()
    stranger.post("/sign-in", data={"token": first})
    assert stranger.get("/api/runs").status_code == 200

    second = server.command("keys", "rotate", "rotated").stdout.strip()
    assert (status(first), stranger.get("/api/runs").status_code, status(second)) == (401, 401, 200)

    server.command("keys", "revoke", "rotated")
    assert status(second) == 401
    assert re.search("rotated +person +revoked", server.command("keys", "list").stdout)
