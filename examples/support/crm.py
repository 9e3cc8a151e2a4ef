"""Made-up customer records for the examples to call. Start it with: python examples/support/crm.py"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8081
CUSTOMERS = {
    "/customers/42": {"id": "42", "name": "Example Bakery", "plan": "business", "open_invoices": 1},
    "/customers/7": {"id": "7", "name": "Sample Cycles", "plan": "starter", "open_invoices": 0},
}


class Customers(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        body = json.dumps(CUSTOMERS.get(self.path, {"error": "There is no such customer."})).encode()
        self.send_response(200 if self.path in CUSTOMERS else 404)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


if __name__ == "__main__":
    print(f"Serving customers at http://127.0.0.1:{PORT}")
    ThreadingHTTPServer(("127.0.0.1", PORT), Customers).serve_forever()
