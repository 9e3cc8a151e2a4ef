"""Short ways to write a chat workflow, and to visit its page's API."""

import secrets
import uuid

from tests.access.site import ok, trigger_of
from tests.support.building import chain, node
from tests.support.waiting import until

ANSWER = node("answer", "agent", agent="helper")


def chat(*nodes, agent=None, build=chain, **trigger):
    """A chat that is open to anyone. Its agent `helper` may use the tools `get` and `person`."""
    tools = {"person": {"kind": "hand_over"}}
    definition = build(*(nodes or [ANSWER]), agents={"helper": agent or {}}, tools=tools)
    definition["nodes"][0]["starts_on"] = [{"kind": "chat", "access": "anyone"} | trigger]
    return definition


class Visitor:
    """One browser on a chat's page."""

    def __init__(self, client, url):
        self.client = client
        self.api = f"/api/pages/{url.rpartition('/')[2]}"
        self.conversation = str(uuid.uuid4())
        client.headers["Dagwright-Visitor"] = secrets.token_hex(16)

    @property
    def path(self):
        return f"{self.api}/conversations/{self.conversation}"

    def post(self, text, **more):
        return self.client.post(f"{self.path}/messages", json={"id": uuid.uuid4().hex, "text": text} | more)

    def upload(self, data, name="notes.txt"):
        return self.client.post(f"{self.api}/files", params={"name": name}, content=data)

    def read(self):
        return ok(self.client.get(self.path))

    def settled(self):
        def messages():
            found = self.read()["messages"]
            return all(each["status"] != "writing" for each in found) and found

        return until(messages)

    def ask(self, text, **more):
        """Return the reply."""
        id = uuid.uuid4().hex
        ok(self.post(text, id=id, **more))
        return next(each for each in self.settled() if each["id"] == f"{id}.reply")


def visit(site, client=None, **options):
    return Visitor(client or site.client(**options), trigger_of(site.operator)["url"])


def said(messages):
    return [(each["role"], each.get("text", each.get("content"))) for each in messages]
