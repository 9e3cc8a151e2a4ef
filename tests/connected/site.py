"""A loopback API whose routes a test writes, and an OAuth2 provider on it."""

import json
import threading
from dataclasses import dataclass
from urllib.parse import parse_qsl

from agent_runtime.services.connections import put_connection
from definitions.reader import Source
from tests.support.building import chain, node
from tests.support.local_server import LocalServer, QuietHandler


@dataclass
class Request:
    target: str
    headers: object
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2]))

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))


@dataclass
class Reply:
    body: object = None
    """Bytes are sent as they are, and anything else as JSON."""
    status: int = 200
    headers: dict | None = None


class Site(LocalServer):
    """A route is a `Reply`, or a function from a request to one. Other paths echo the request's headers."""

    def __init__(self):
        super().__init__(_Handler)
        self.routes = {}
        self.requests = []

    def calls(self, path):
        return [request for request in self.requests if request.path == path]


class _Handler(QuietHandler):
    def do_GET(self):
        request = Request(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
        self.server.requests.append(request)
        route = self.server.routes.get(request.path, Reply(dict(self.headers)))
        reply = route(request) if callable(route) else route
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        usual = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (usual | (reply.headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


class Provider:
    """Issues tokens at /token. A refresh token works once, and only the newest access token opens /data."""

    def __init__(self, site):
        self.issued = 0
        self.accepted = None
        self.expires_in = 3600
        self.may_answer = threading.Event()
        self.may_answer.set()
        self.fields = {
            "token_url": f"{site.url}/token",
            "client_id": "app",
            "client_secret": "the-client-secret",
            "refresh_token": "refresh-0",
        }
        site.routes |= {"/token": self._issue, "/data": self._serve}

    def _issue(self, request):
        self.may_answer.wait(30)
        if (given := request.form.get("refresh_token")) not in (None, f"refresh-{self.issued}"):
            return Reply({"error": "invalid_grant", "error_description": f"{given} is used up"}, 400)
        self.issued += 1
        self.accepted = f"access-{self.issued}"
        rotated = {"refresh_token": f"refresh-{self.issued}", "expires_in": self.expires_in}
        return Reply({"access_token": self.accepted, "token_type": "Bearer"} | rotated)

    def _serve(self, request):
        sent = request.headers["Authorization"]
        return Reply({"sent": sent}, 200 if sent == f"Bearer {self.accepted}" else 401)


def connect(home, name="shop", **fields):
    put_connection(home.app, home.key, name, Source.of({"kind": "api"} | fields))


def calling(**tool):
    """A workflow whose output is the result of one HTTP tool."""
    return chain(node("call", "tool", tool="it"), tools={"it": {"kind": "http"} | tool})
