"""A knowledge base over REST, and a server that stands in for an embedding model."""

import json
import threading

from tests.access.site import ok
from tests.support.building import chain, node
from tests.support.local_server import LocalServer, QuietHandler

MEANINGS = [("car", "automobile"), ("doctor", "physician"), ("money", "refund")]
MANUAL = "\n\n".join(f"Rule {number}. {'Words that fill the page. ' * 30}" for number in range(80))
"""Eighty passages, which take three requests to embed."""


class Base:
    def __init__(self, client, name="docs", **settings):
        self.client, self.path = client, f"/api/knowledge/{name}"
        self.put(**settings)

    def put(self, **settings):
        return ok(self.client.put(self.path, json=settings))

    def add(self, name, text, wait=30):
        return ok(self.client.post(f"{self.path}/documents?wait={wait}", json={"name": name, "text": text}))

    def upload(self, name, data):
        return ok(self.client.post(f"{self.path}/documents?wait=30", files={"file": (name, data)}))

    def documents(self):
        return {each["name"]: each for each in ok(self.client.get(f"{self.path}/documents"))["items"]}

    def search(self, query, **fields):
        return ok(self.client.post(f"{self.path}/search", json={"query": query, **fields}))["items"]

    def find(self, query):
        return [each["document"] for each in self.search(query)]


def using(action="search"):
    """A workflow that passes its input to the base's tool."""
    tools = {"docs": {"kind": "knowledge", "base": "docs", "action": action}}
    return chain(node("use", "tool", tool="docs"), tools=tools)


class EmbeddingServer(LocalServer):
    """Gives synonyms the same direction. A text costs 10 tokens, and a million tokens cost a dollar."""

    def __init__(self):
        super().__init__(_Handler)
        self.requests, self.refusals = [], []
        self.holds_from, self.release = None, threading.Event()
        prices = {"input_price_per_million": 1, "output_price_per_million": 0}
        self.entry = {"model": "meanings", "base_url": f"{self.url}/v1", **prices}

    @property
    def texts(self):
        return [text for request in self.requests for text in request]

    def handle_error(self, request, client_address):
        """Callers are killed on purpose."""

    def __exit__(self, *_):
        self.release.set()
        super().__exit__()


class _Handler(QuietHandler):
    def do_POST(self):
        server = self.server
        texts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["input"]
        if server.refusals:
            self._send(server.refusals.pop(0), {"error": {"message": "Not today"}})
            return
        server.requests.append(texts)
        if len(server.requests) == server.holds_from:
            server.release.wait()
        vectors = [[sum(word in text.lower() for word in words) for words in MEANINGS] for text in texts]
        data = [{"index": index, "embedding": [*each, 0.01]} for index, each in enumerate(vectors)]
        self._send(200, {"data": data[::-1], "usage": {"prompt_tokens": 10 * len(texts)}})

    def _send(self, status, body):
        data = json.dumps(body).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
