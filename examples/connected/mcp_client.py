"""Lists a server's workflows over MCP, runs one, reads the format, and validates a definition.

dagwright publish examples/hello.yaml
DAGWRIGHT_KEY=... python mcp_client.py http://127.0.0.1:3000 hello '{"names": ["Ada"]}'
"""

import asyncio
import json
import os
import sys

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

DRAFT = """\
name: draft
nodes:
  - {id: start, type: trigger}
  - {id: done, type: output, vaule: $.input}
edges:
  - {source: start, target: done}
"""


async def main(url: str, workflow: str, input: str = "{}") -> None:
    headers = {"Authorization": f"Bearer {os.environ['DAGWRIGHT_KEY']}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=60) as http,
        Client(streamable_http_client(f"{url}/api/mcp", http_client=http)) as client,
    ):
        listed = await client.list_tools()
        print("Tools:", ", ".join(tool.name for tool in listed.tools))

        ran = await client.call_tool(workflow, json.loads(input))
        print("Failed:" if ran.is_error else "Result:", ran.content[0].text)

        manual = await client.call_tool("read_format")
        print("Format:", manual.content[0].text.splitlines()[0])

        checked = await client.call_tool("validate_workflow", {"definition": DRAFT})
        for problem in checked.structured_content["problems"]:
            print(f"Line {problem['line']}: {problem['message']}")


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
