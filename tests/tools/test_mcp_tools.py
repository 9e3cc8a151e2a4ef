import logging
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from resources.channels.api import ApiConnection
from tests.support.building import chain, node
from tests.tools.calling import Tool, have_ended, read_pids, until

SERVER = str(Path(__file__).with_name("mcp_server.py"))
STDIO = {"kind": "mcp", "command": sys.executable, "args": [SERVER]}


@pytest.fixture(scope="module")
def http():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, SERVER, "--http", str(listener.fileno())]
        with subprocess.Popen(command, pass_fds=[listener.fileno()], stderr=subprocess.DEVNULL) as process:
            yield {"kind": "mcp", "url": f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"}
            process.kill()


@pytest.fixture(params=["stdio", "http"])
def server(request):
    return STDIO if request.param == "stdio" else request.getfixturevalue("http")


def test_the_result_is_the_structured_content(server):
    assert Tool(server, name="add").call({"a": 2, "b": 3}) == {"total": 5}


def test_without_structured_content_the_result_is_the_text_however_long(server):
    assert Tool(server | {"tool": "repeat"}).call({"text": "é", "times": 1_500_000}) == "é" * 1_500_000


def test_a_list_that_the_sdk_also_writes_out_as_text_is_given_once(http):
    assert Tool(http, name="totals").call({}) == {"result": [{"total": 1}, {"total": 2}]}


def test_an_image_is_a_file_in_the_steps_output(home, http):
    run = home.run(chain(node("draw", "tool", tool="chart")) | {"tools": {"chart": http}}, {})

    (image,) = run.output["_files"]
    assert (run.output["_text"], image["content_type"]) == ("Sales by month:", "image/png")
    assert home.app.files(home.key.organisation_id).find(image["file"]) == b"\x89PNG"


def test_a_connection_gives_the_address_and_the_credentials(http):
    fields = {"kind": "api", "base_url": http["url"].removesuffix("/mcp"), "token": "open-sesame"}
    connection = SimpleNamespace(name="desk", config=ApiConnection.Config(**fields))
    tool = Tool({"kind": "mcp", "url": "/mcp", "connection": "desk"}, name="header")
    tool.rest["connection"] = connection

    assert tool.call({"name": "authorization"}) == "Bearer open-sesame"


def test_the_server_describes_its_tool(server):
    described = Tool(server | {"tool": "add"}, name="plus").describe()

    assert (described.name, described.description) == ("plus", "Add two numbers.")
    assert described.input_schema["required"] == ["a"]


def test_the_definition_overrides_the_servers_description(http, refusing_url):
    described = Tool(http | {"description": "Mine."}, name="add").describe()
    assert (described.description, described.input_schema["required"]) == ("Mine.", ["a"])

    whole = {"kind": "mcp", "url": refusing_url, "description": "Mine.", "input_schema": {"type": "object"}}
    assert Tool(whole).describe().input_schema == {"type": "object"}


@pytest.mark.parametrize("era", ["early", "late"])
def test_a_stdio_server_of_either_era_is_called_even_for_a_tool_on_its_second_page(era):
    script = str(Path(__file__).with_name("one_era_server.py"))

    assert Tool(STDIO | {"args": [script, era]}, name="greet").call() == era


def test_an_address_for_the_older_transport_is_named_as_such(remote):
    remote.routes["/sse"] = (405, b"{}")

    assert "streamable HTTP" in Tool({"kind": "mcp", "url": f"{remote.url}/sse"}).error().message


def test_an_unknown_tool_gets_a_suggestion(server):
    error = Tool(server, name="repaet").error()

    assert (error.code, error.retryable) == ("not_found", False)
    assert 'Did you mean "repeat"?' in error.message


def test_a_tools_failure_is_a_tool_error(server):
    error = Tool(server, name="refuse").error()

    assert error.code == "tool_error"
    assert "the shop is closed" in error.message


@pytest.mark.parametrize("times", [2_000, 2_000_000])
def test_a_result_past_the_size_limit_is_refused(server, times):
    error = Tool(server, name="repeat", max_value_bytes=1_000).error({"text": "x", "times": times})

    assert error.code == "limit_exceeded"


def test_a_stdio_server_gets_only_what_the_definition_gives_it(tmp_path, monkeypatch):
    monkeypatch.setenv("DAGWRIGHT_OPERATOR_KEY", "operator")
    monkeypatch.setenv("OPENAI_API_KEY", "model")
    fields = STDIO | {"args": [SERVER, "{{ vars.text }}", 80], "env": {"TOKEN": "{{ secrets.token }}"}}
    given = {"secrets": {"token": "t0"}, "variables": {"text": "$HOME; *"}}

    seen = Tool(fields, name="surroundings", folder=tmp_path, **given).call()

    assert (seen["folder"], seen["args"], seen["env"]["TOKEN"]) == (str(tmp_path), ["$HOME; *", "80"], "t0")
    assert not {"DAGWRIGHT_OPERATOR_KEY", "OPENAI_API_KEY"} & set(seen["env"])


def test_cancelling_leaves_no_process_behind(tmp_path):
    note = tmp_path / "pids"

    pids = Tool(STDIO, name="block").cancel({"note": str(note)}, when=lambda: read_pids(note))

    assert have_ended(pids[:1])
    assert until(lambda: have_ended(pids))


def test_cancelling_stops_the_work_on_an_http_server(http, tmp_path):
    note = tmp_path / "note"

    Tool(http, name="wait").cancel({"note": str(note)}, when=note.exists)

    assert until(lambda: note.read_text() == "stopped")


def test_a_server_that_never_answers_is_given_up_on():
    error = Tool({"kind": "mcp", "command": "sleep", "args": [600], "timeout_seconds": 0.05}).error()

    assert (error.code, error.retryable, error.outcome_unknown) == ("timeout", True, False)


def test_a_call_that_was_sent_and_had_no_answer_may_have_taken_effect(http, tmp_path):
    error = Tool(http | {"timeout_seconds": 3}, name="wait").error({"note": str(tmp_path / "note")})

    assert (error.code, error.outcome_unknown) == ("timeout", (tmp_path / "note").exists())


def test_a_server_that_dies_is_quoted_without_its_secrets(capfd):
    fields = STDIO | {"args": ["-c", "import sys; sys.exit('bad token ' + sys.argv[1])", "{{ secrets.key }}"]}

    error = Tool(fields, secrets={"key": "hunter2"}).error()

    assert error.code == "connection_failed"
    assert error.message.endswith("bad token [secret key]")
    assert "hunter2" not in capfd.readouterr().err


def test_a_missing_program_is_named():
    error = Tool({"kind": "mcp", "command": "no-such-server --stdio"}).error()

    assert (error.code, error.retryable) == ("not_found", False)
    assert '"args"' in error.message


def test_headers_reach_an_http_server_and_secrets_no_log(http, caplog):
    caplog.set_level(logging.DEBUG)
    fields = http | {"url": http["url"] + "?key={{ secrets.key }}", "headers": {"X-Key": "{{ secrets.key }}"}}

    assert Tool(fields, name="header", secrets={"key": "hunter2"}).call({"name": "x-key"}) == "hunter2"
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize(("status", "retryable"), [(401, False), (503, True)])
def test_an_http_servers_refusal_keeps_its_status(remote, status, retryable):
    remote.routes["/"] = (status, b"{}")

    error = Tool({"kind": "mcp", "url": remote.url}).error()

    assert (error.code, error.details["status"], error.retryable) == ("http_error", status, retryable)


def test_a_refused_connection_is_named_and_retried(refusing_url):
    error = Tool({"kind": "mcp", "url": refusing_url}).error()

    assert (error.code, error.busy) == ("connection_failed", True)
    assert "Connection refused" in error.message
