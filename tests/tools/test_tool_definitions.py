import subprocess
import sys

import pytest
from pydantic import ValidationError

from agent_nodes.tool_contract import parse_tool, tool_kind

HTTP = {"kind": "http", "url": "{{ vars.url }}"}
STDIO = {"kind": "mcp", "command": "server"}
REMOTE_MCP = {"kind": "mcp", "url": "{{ vars.url }}"}
PYTHON = {"kind": "python", "function": "tool.py:run"}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        (HTTP | {"method": "fetch"}, "'GET'"),
        ({"kind": "mcp"}, 'either "command" or "url"'),
        (STDIO | REMOTE_MCP, 'either "command" or "url"'),
        (REMOTE_MCP | {"env": {"A": "b"}}, 'go with "command"'),
        (STDIO | {"headers": {"A": "b"}}, 'go with "url"'),
        (STDIO | {"args": ["{{ input.text }}"]}, 'only "vars" and "secrets"'),
        (PYTHON | {"env": {"A": "{{ nodes.a.output }}"}}, 'only "vars" and "secrets"'),
        (PYTHON | {"function": "tool.py"}, '"file.py:name"'),
        (PYTHON | {"function": "package.module:run"}, '"file.py:name"'),
    ],
)
def test_a_wrong_definition_is_refused_with_the_remedy(fields, said):
    with pytest.raises(ValidationError, match=said):
        parse_tool(fields)


def test_only_tools_that_run_code_here_need_the_operator():
    configs = map(parse_tool, (HTTP, REMOTE_MCP, STDIO, PYTHON))

    assert [tool_kind(config.kind).needs_operator(config) for config in configs] == [False, False, True, True]


@pytest.mark.parametrize("method", ["get", "HEAD", "PUT", "DELETE", "post", "PATCH"])
def test_only_post_and_patch_are_not_repeated_after_a_crash(method):
    idempotent = tool_kind("http").is_idempotent(parse_tool(HTTP | {"method": method}))

    assert idempotent == (method not in ("post", "PATCH"))


def test_reading_a_definition_imports_no_client_library():
    script = (
        "import sys; from agent_nodes.tool_contract import parse_tool;"
        f"list(map(parse_tool, {[HTTP, STDIO, PYTHON]})); print(*sys.modules)"
    )

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert "resources.tools.kinds" in loaded
    assert not {"mcp", "httpx", "httpx2", "anyio"} & set(loaded)
