"""The base of the servers that stand in for services."""

import selectors
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Serving:
    """Has a socket server serve for the length of a `with` block.

    Not with `serve_forever`, which polls: it either wakes all the time or is slow to stop.
    """

    daemon_threads = True
    # `handle_request` is called only when a connection is waiting.
    timeout = 0

    def __enter__(self):
        self._stop, stopped = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, args=[stopped], daemon=True)
        self._thread.start()
        return self

    def shutdown(self):
        self._stop.close()
        self._thread.join()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def _serve(self, stopped):
        with stopped, selectors.PollSelector() as selector:
            for each in (self, stopped):
                selector.register(each, selectors.EVENT_READ)
            while all(key.fileobj is self for key, _ in selector.select()):
                self.handle_request()


class LocalServer(Serving, ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.url = f"http://127.0.0.1:{self.server_port}"


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass
