import asyncio
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
from jsonschema import Draft202012Validator
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.support.building import chain, decision, node, output
from tests.support.server import KEY

ROOT = Path(__file__).parents[2]


class Mcp:
    """The official client, with a connection for each request."""

    def __init__(self, server, mode="auto", query=""):
        self._url, self._mode = f"{server.url}/api/mcp{query}", mode

    def tools(self):
        return {tool.name: tool for tool in self._use(lambda client: client.list_tools()).tools}

    def call(self, tool, **arguments):
        return self._use(lambda client: client.call_tool(tool, arguments))

    def _use(self, use):
        async def connected():
            async with (
                httpx2.AsyncClient(headers={"Authorization": f"Bearer {KEY}"}, timeout=60) as http,
                Client(streamable_http_client(self._url, http_client=http), mode=self._mode) as client,
            ):
                try:
                    return await use(client)
                except MCPError as error:
                    return error

        return asyncio.run(connected())


@pytest.fixture
def mcp(server):
    return Mcp(server)


@pytest.fixture(params=["auto", "legacy"])
def either_mcp(request, server):
    return Mcp(server, request.param)


def test_the_example_lists_runs_reads_and_validates(server):
    server.publish(chain(output(value="Hello, {{ input.name }}!")), "mcp-greet")
    command = [sys.executable, ROOT / "examples/connected/mcp_client.py", server.url, "mcp-greet"]

    said = subprocess.check_output(
        [*command, '{"name": "Ada"}'], env=os.environ | {"DAGWRIGHT_KEY": KEY}, text=True
    )

    tools, result, format, problem = said.splitlines()
    assert "mcp-greet," in tools
    assert (result, format) == ("Result: Hello, Ada!", "Format: # Workflow files")
    assert re.fullmatch(r'Line 4: .*"vaule".* Did you mean "value"\?', problem)


def test_a_workflow_is_a_tool_with_its_description_and_schema(server, either_mcp):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}, "any": True}, "required": ["n"]}
    server.publish(chain(description="Gives it back.", input_schema=schema), "mcp-echo")

    tool = either_mcp.tools()["mcp-echo"]
    result, refused = either_mcp.call("mcp-echo", n=3), either_mcp.call("mcp-echo", n="three")

    assert tool.description == "Gives it back."
    assert tool.input_schema == schema | {"properties": {"n": {"type": "integer"}, "any": {}}}
    assert (result.structured_content, result.is_error) == ({"n": 3}, False)
    assert server.client.get(result.meta["run_id"]).output == {"n": 3}
    assert (refused.is_error, refused.structured_content["error"]["code"]) == (True, "invalid_input")


def test_a_workflow_of_any_name_and_input_can_be_called(server, either_mcp):
    for name in ("mcp-счёт", "read_run"):
        server.publish(chain(input_schema={"type": "array"}), name)

    tools = {tool.title: name for name, tool in either_mcp.tools().items()}

    for name in ("mcp-счёт", "read_run"):
        assert re.fullmatch(r"\w+_[0-9a-f]{8}", tools[name], re.ASCII)
        assert either_mcp.call(tools[name], input=[1, 2]).content[0].text == "[1, 2]"


def test_a_run_that_waits_gives_its_id_and_can_be_read_later(server, mcp):
    server.publish(chain(decision("review"), output(value="$.input.outcome")), "mcp-review")

    waiting = mcp.call("mcp-review").structured_content
    server.client.answer(waiting["open_decisions"][0]["id"], "approve")
    run = mcp.call("read_run", run_id=waiting["run_id"], wait_seconds=30, steps=True).structured_content

    assert (waiting["status"], run["status"], run["output"]) == ("waiting", "succeeded", "approve")
    assert [step["node"] for step in run["steps"]] == ["start", "review", "end"]
    listed = mcp.call("list_runs", workflow="mcp-review").structured_content
    assert [each["id"] for each in listed["items"]] == [run["id"]]


def test_a_run_that_takes_long_gives_its_id_and_goes_on(server):
    server.publish(chain(node("nap", "wait", seconds=3600)), "mcp-slow")

    result = Mcp(server, query="?wait=0.05").call("mcp-slow")

    assert not result.is_error
    assert not server.client.get(result.structured_content["run_id"]).has_ended


def test_a_run_that_fails_is_an_error_with_its_cause(server, mcp):
    server.publish(chain(output(fail={"code": "sold_out", "message": "None left."})), "mcp-fails")

    result = mcp.call("mcp-fails")

    assert (result.is_error, result.structured_content["error"]["code"]) == (True, "sold_out")


def test_the_manual_and_the_schema_can_be_read(mcp):
    pages = mcp.call("read_format").content[0].text.rpartition("---")[2]
    schema = json.loads(mcp.call("read_schema").content[0].text)

    assert "expressions.md" in pages
    tools = (ROOT / "docs/reference/tools.md").read_text()
    for page in ("tools", "tools.md", "../reference/tools.md#bodies"):
        assert tools in mcp.call("read_format", page=page).content[0].text
    assert mcp.call("read_format", page="../CHANGELOG.md").is_error
    assert Draft202012Validator(schema).is_valid(chain())


def test_validating_stores_nothing(server, mcp):
    def checked(definition):
        return mcp.call("validate_workflow", definition=definition).structured_content

    assert checked(chain(name="mcp-draft", variables={"remote": ""})) == {"valid": True, "problems": []}
    assert checked("nodes: [")["valid"] is False
    assert server.http.get("/api/workflows/mcp-draft").status_code == 404


def test_a_wrong_call_says_what_is_wrong(either_mcp):
    assert 'Did you mean "read_run"?' in either_mcp.call("read_rum").message
    assert "run_id: Field required" in either_mcp.call("read_run").content[0].text
    assert either_mcp.call("read_run", run_id="none").structured_content["error"]["code"] == "not_found"


def test_a_request_that_is_not_mcp_is_refused(server):
    accepts = {"Accept": "application/json, text/event-stream", "Content-Type": "application/json"}

    assert server.http.post("/api/mcp", content=b"{oops", headers=accepts).status_code == 400
    assert server.http.get("/api/mcp", headers=accepts).status_code == 405
    assert httpx2.post(f"{server.url}/api/mcp", json={}, headers=accepts).status_code == 401
