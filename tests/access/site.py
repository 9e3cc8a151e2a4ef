"""The REST API of the in-process home, behind its gate."""

from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

from resources.store import locks
from resources.store.keys import set_token
from tests.support.building import chain
from tests.support.server import KEY
from tests.support.waiting import until
from ui_extensions.access.gate import Gate
from ui_extensions.access.rules import DAGSTER

PASSWORD = "correct horse battery"


def ok(reply):
    assert reply.is_success, reply.text
    return reply.json() if reply.content else None


def refused(reply):
    """Return the message of a 403."""
    assert reply.status_code == 403, reply.text
    return reply.json()["error"]["message"]


def hooked(*nodes):
    definition = chain(*nodes)
    definition["nodes"][0]["starts_on"] = [{"kind": "webhook"}]
    return definition


class Site:
    def __init__(self, home, api):
        self.home = home
        self.api = api
        api.state.app = home.app
        home.app.store.write(lambda db: set_token(db, home.key, KEY), locks.INSTALLATION)

        async def either(scope, receive, send):
            await (PlainTextResponse("Dagster") if scope["path"].startswith(DAGSTER) else api)(
                scope, receive, send
            )

        self._gate = Gate(either, home.app, api)
        self.operator = self.client(KEY)

    def client(self, token=None, address="192.0.2.1", **headers):
        headers |= {"Authorization": f"Bearer {token}"} if token else {}
        return TestClient(self._gate, headers=headers, follow_redirects=False, client=(address, 1))

    def organisation(self, name, **fields):
        """Make one, and return a client with a key that has every right in it."""
        ok(self.operator.post("/api/organisations", json={"name": name, **fields}))
        within = self.client(KEY, **{"Dagwright-Organisation": name})
        everything = [each["name"] for each in ok(within.get("/api/capabilities"))["items"]]
        return self.key("boss", within, capabilities=everything, is_person=True)

    def key(self, name, maker=None, **fields):
        return self.client(
            ok((maker or self.operator).post("/api/keys", json={"name": name, **fields}))["token"]
        )

    def member(self, name, role, maker=None, organisation=""):
        new = {"name": name, "role": role, "password": PASSWORD}
        ok((maker or self.operator).post("/api/members", json=new))
        browser = self.client()
        assert sign_in(browser, name, organisation=organisation).status_code == 303
        return browser

    def publish(self, client, definition, name="flow"):
        return client.put(
            f"/api/workflows/{name}", json=definition | {"variables": {"remote": self.home.remote.url}}
        )


def sign_in(browser, name, password=PASSWORD, organisation=""):
    return browser.post("/sign-in", data={"organisation": organisation, "name": name, "password": password})


def start(client, name="flow", **fields):
    return ok(client.post(f"/api/workflows/{name}/runs?wait=120", json=fields))


def open_decision(client, run):
    return until(lambda: ok(client.get(f"/api/decisions?run_id={run['id']}&status=open"))["items"])[0]


def trigger_of(client, name="flow"):
    [trigger] = ok(client.get(f"/api/workflows/{name}/triggers"))["items"]
    return trigger
