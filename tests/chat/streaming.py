"""A stand-in for a model that streams, and that stops half way for as long as a test wants."""

import json
import threading

from tests.support.local_server import LocalServer, QuietHandler
from tests.support.remote import completion


class StreamingModel(LocalServer):
    """`script` turns a request into pieces: text to send, events to wait for, and last any tool calls."""

    def __init__(self, script):
        super().__init__(_Handler)
        self.script = script
        self.requests = []
        self._gates = []

    @property
    def config(self):
        return {"model": "stand-in", "base_url": f"{self.url}/v1"}

    def gate(self):
        self._gates.append(threading.Event())
        return self._gates[-1]

    def handle_error(self, request, client_address):
        """Its caller is killed on purpose."""

    def __exit__(self, *_):
        for gate in self._gates:
            gate.set()
        super().__exit__()


class _Handler(QuietHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Connection", "close")
        self.end_headers()
        *pieces, last = self.server.script(request)
        for piece in pieces:
            if isinstance(piece, threading.Event):
                piece.wait()
            else:
                chunk = json.loads(completion(piece).split("\n")[0].removeprefix("data: "))
                chunk["choices"][0]["finish_reason"] = chunk["usage"] = None
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
                self.wfile.flush()
        self.wfile.write(completion(last).encode())
