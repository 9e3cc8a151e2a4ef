import json

import pytest

from tests.connected.site import Reply, calling

TOKEN = "open-sesame"


def guarded(request):
    return Reply(status=200 if request.headers["Authorization"] == f"Bearer {TOKEN}" else 401)


def test_a_connection_is_put_used_and_deleted_over_rest_and_never_read_back(server, site, provider):
    path, fields = "/api/connections/kept", {"kind": "api", "base_url": site.url, "test_path": "/data"}

    replies = [server.http.put(path, json=fields | {"oauth2": provider.fields})]
    replies += [server.http.post(f"{path}/test"), server.http.get(path), server.http.get("/api/connections")]
    run = server.run(calling(connection="kept", url="/data"), name="uses-kept")

    assert (replies[1].json()["ok"], run.status, provider.issued) == (True, "succeeded", 1)
    assert replies[2].json()["fields"]["oauth2"]["client_id"] == "app"
    seen = "".join([*(reply.text for reply in replies), run.model_dump_json(), server.log.read_text()])
    assert not [secret for secret in ("the-client-secret", "refresh-0", "access-1") if secret in seen]
    assert [server.http.delete(path).status_code for _ in range(2)] == [204, 404]
    assert server.http.post(f"{path}/test").status_code == 404


def test_a_named_secret_is_looked_up_at_each_use(server, site):
    site.routes["/me"] = guarded
    fields = {"kind": "api", "base_url": site.url, "token": "{{ secrets.door }}", "test_path": "me"}
    server.http.put("/api/connections/door", json=fields).raise_for_status()

    def tried(value=None):
        if value:
            server.http.put("/api/secrets/door", json={"value": value}).raise_for_status()
        return server.http.post("/api/connections/door/test").json()

    assert "dagwright secrets set door" in tried()["message"]
    assert [tried(value)["ok"] for value in ("wrong", TOKEN)] == [False, True]


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"kind": "apy"}, 'Did you mean "api"?'),
        ({"tokn": TOKEN}, 'Did you mean "token"?'),
        ({"token": [TOKEN]}, "must be text"),
        ({"token": TOKEN, "username": "al"}, "only one of"),
        ({"base_url": f"http://al:{TOKEN}@127.0.0.1"}, "base_url"),
        ({"oauth2": {"token_url": TOKEN, "client_secret": TOKEN}}, "token_url"),
        ({"token": "**********"}, "Give its value again"),
    ],
)
def test_a_wrong_connection_is_refused_without_quoting_a_secret(server, fields, said):
    given = {"kind": "api", "base_url": "http://127.0.0.1"} | fields

    reply = server.http.put("/api/connections/wrong", json=given)

    assert (reply.status_code, TOKEN in reply.text) == (422, False)
    assert any(said in problem["message"] for problem in reply.json()["error"]["problems"])


def test_the_command_line_keeps_and_tests_connections(dagwright, site):
    site.routes["/me"] = guarded
    fields = f"kind: api\nbase_url: {site.url}\ntest_path: /me\ntoken: {TOKEN}\n"

    put = dagwright("connections", "put", "shop", "-", input=fields)
    shown, good = dagwright("connections", "show", "shop"), dagwright("connections", "test", "shop")
    site.routes["/me"] = Reply(status=401)
    bad = dagwright("connections", "test", "shop")
    listed, deleted = dagwright("connections", "list"), dagwright("connections", "delete", "shop")

    assert [done.returncode for done in (put, shown, good, bad, listed, deleted)] == [0, 0, 0, 1, 0, 0]
    assert json.loads(shown.stdout)["fields"]["token"] == "**********"
    assert ("Check the credentials" in bad.stderr, "shop" in listed.stdout) == (True, True)
