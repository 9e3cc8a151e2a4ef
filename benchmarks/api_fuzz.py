"""Send a server of its own the requests that Schemathesis makes up. No reply may be a 5xx."""

import argparse
import shutil
import subprocess
import tempfile
from pathlib import Path

from dagwright import Client
from resources.access import CAPABILITIES
from tests.support.building import decision, transform
from tests.support.server import Server
from tests.triggers.helpers import on

# These call an address, or bring in a workflow that could.
CALLING_OUT = "/(test|try|mcp|examples/.*)$"
# One never ends, and the other would leave no open run to work on.
IN_THE_WAY = "/runs/.*/(events|cancel)$"

REAL_THINGS = """
[parameters]
"path.name" = "flow"
"path.node" = "a"
"path.id" = "{run}"
"path.token" = "{hook}"
"query.wait" = 0

[[operations]]
include-path-regex = "/decisions/"
parameters = {{ "path.id" = "{decision}" }}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other options go to `schemathesis run`.")
    parser.add_argument("--made-up-names", action="store_true", help="in paths, in place of real ones")
    options, passed_on = parser.parse_known_args()
    if not (program := shutil.which("schemathesis")):
        parser.error("Install schemathesis, and put it on PATH.")
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)) as server:
        token = _key_without_hosts(server)
        config = '[parameters]\n"query.wait" = 0' if options.made_up_names else _real_things(server, token)
        Path(folder, "schemathesis.toml").write_text(config)
        command = [
            program,
            "run",
            f"{server.url}/api/openapi.json",
            f"--header=Authorization: Bearer {token}",
        ]
        command += ["--checks=not_a_server_error", f"--exclude-path-regex={CALLING_OUT}|{IN_THE_WAY}"]
        code = subprocess.run([*command, *passed_on], cwd=folder, check=False).returncode
        print(server.log.read_text() if code else "")
    raise SystemExit(code)


def _key_without_hosts(server: Server) -> str:
    """Its organisation runs no code on the server, and its runs and triggers may call no address."""
    server.http.post("/api/organisations", json={"name": "fuzz"}).raise_for_status()
    key = {"name": "fuzzer", "is_person": True, "capabilities": CAPABILITIES, "policy": {"hosts": []}}
    made = server.http.post("/api/keys", json=key, headers={"Dagwright-Organisation": "fuzz"})
    return str(made.raise_for_status().json()["token"])


def _real_things(server: Server, token: str) -> str:
    """Without them, most routes would only ever say 404."""
    client, headers = Client(server.url, token), {"Authorization": f"Bearer {token}"}
    flow = on({"kind": "webhook"}, do=[transform("a"), decision("review")]) | {"tools": {}}
    client.publish("flow", flow)
    start = {"debug": {"pause_on_entry": True}}
    paused = server.http.post("/api/workflows/flow/runs?wait=30", json=start, headers=headers)
    [hook] = server.http.get("/api/workflows/flow/triggers", headers=headers).json()["items"]
    [question] = client.decisions(client.wait(client.start("flow").id).id)
    return REAL_THINGS.format(run=paused.json()["id"], hook=hook["url"].split("/")[-1], decision=question.id)


if __name__ == "__main__":
    main()
