import io
import json
import logging
import signal
import socket

import pytest

from resources.monitoring.logs import JsonLines, TextLines
from tests.access.site import hooked
from tests.operating.scraping import samples
from tests.support.building import chain, each, node, transform
from tests.support.home import Home
from tests.support.server import Server
from tests.support.waiting import until


@pytest.mark.parametrize("formatter", [JsonLines(), TextLines()])
@pytest.mark.parametrize(
    "address",
    [
        "/api/hooks/hunter2",
        "/api/hooks/runs/hunter2/paid",
        "/answer/hunter2",
        "/sign-in?ticket=hunter2",
        "http://127.0.0.1/bot12:hunter2/getMe",
        "redis://:hunter2@127.0.0.1",
    ],
)
def test_a_secret_address_is_hidden_in_a_message_and_in_a_traceback(formatter, address):
    error = ValueError(f"no {address}")
    record = logging.LogRecord("any", logging.ERROR, "", 0, 'GET "%s"', (address,), (ValueError, error, None))

    line = formatter.format(record)

    assert ("hunter2" in line, line.count("[hidden]")) == (False, 2)


@pytest.mark.logs_errors
def test_a_line_logged_inside_a_step_names_its_run_step_and_item(home, monkeypatch):
    async def broken(self, config, step):
        raise RuntimeError("two\nlines")

    monkeypatch.setattr("agent_nodes.builtin.input_output.TransformNode.run", broken)
    handler = logging.StreamHandler(written := io.StringIO())
    handler.setFormatter(JsonLines())
    monkeypatch.setattr(logging.getLogger("agent_runtime"), "handlers", [handler])

    run = home.run(chain(node("lines", "map", items=[1], each=each(transform("")))))

    [line] = map(json.loads, written.getvalue().splitlines())
    assert (line["level"], line["run_id"], line["step"], line["item"]) == ("error", run.id, "lines", 0)
    assert line["exception"].endswith("RuntimeError: two\nlines")


def test_a_server_logs_only_json_counts_its_runs_and_deletes_old_ones(tmp_path, remote, database):
    with Home(tmp_path / "home", remote, **database) as earlier:
        earlier.pass_time(-3 * 86_400)
        old = earlier.start(chain()).parked()
    settings = {"log_format": "JSON", "log_level": "info", "keep_runs_days": 2}

    with Server(tmp_path, **settings, **database) as server:
        server.publish(hooked(transform("copy")))
        hook = server.http.get("/api/workflows/flow/triggers").json()["items"][0]["url"]
        run_id = server.http.post(hook, json="a-private-value").json()["run_id"]
        until(lambda: samples(server.http.get("/api/metrics").text).get(("runs_total", "succeeded")) == 1)
        with socket.create_connection(("127.0.0.1", server.port)) as confused:
            confused.sendall(b"not HTTP\r\n\r\n")
            confused.recv(1)
        until(lambda: "Deleted for their age: 1 runs" in server.log.read_text())
        assert (server.http.get(f"/api/runs/{old.id}").status_code, server.dagster_status(old.id)) == (
            404,
            None,
        )
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(60) == 0

    text = server.log.read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    told = [(line.get("step"), line["status"]) for line in lines if line.get("run_id") == run_id]
    assert told == [(step, "succeeded") for step in ("start", "copy", "end", None)]
    assert "uvicorn.error" in {line["logger"] for line in lines}
    assert not [secret for secret in (hook[-20:], "a-private-value", "ticket") if secret in text]
