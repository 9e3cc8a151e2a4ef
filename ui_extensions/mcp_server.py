"""The MCP server: published workflows as tools, beside the tools for those who write workflows."""

from asyncio import to_thread
from importlib.metadata import version
from typing import Any

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from agent_nodes.errors import DagwrightError, StepError, did_you_mean
from agent_nodes.models import ToolDescription
from agent_nodes.values import Json, digest, to_text
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import Start, choose_version, start_run
from agent_runtime.services.documents import RunDocument
from agent_runtime.services.inbox import list_decisions
from agent_runtime.services.workflows.listing import find_workflows
from definitions.workflow import Version
from resources.access import Rights
from resources.models import offered_tools
from ui_extensions.bodies import ENVELOPE_BYTES
from ui_extensions.mcp_tools import OWN_TOOLS
from ui_extensions.routes.runs import settled_run

INSTRUCTIONS = (
    f"Every tool but {', '.join(OWN_TOOLS)} starts a run of a published workflow, and gives its output. "
    "A run that waits or takes long goes on by itself: follow it with read_run, and do not start it again. "
    "To write a workflow, begin with read_format, and check it with validate_workflow."
)
SCRIPTED = "The scripted model, not a language model, gave replies in this run."


class McpReply(Response):
    """Answers one request with a server of its own, so there is no session to keep, lose or take over."""

    def __init__(self, app: AppContext, rights: Rights, wait_seconds: float) -> None:
        super().__init__()
        self._app = app
        self._rights = rights
        self._key = rights.key
        self._wait_seconds = wait_seconds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        server = Server(
            "dagwright",
            version=version("dagwright"),
            instructions=INSTRUCTIONS,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            # No argument is mirrored in a header. Without this, each call would first list every tool.
            get_tool_input_schema=lambda _: None,
        )
        most_bytes = self._app.settings.max_value_bytes + ENVELOPE_BYTES
        sessions = StreamableHTTPSessionManager(
            server, json_response=True, stateless=True, max_request_body_size=most_bytes
        )
        async with sessions.run():
            await sessions.handle_request(scope, receive, send)

    async def _list_tools(self, *_: Any) -> types.ListToolsResult:
        own = [
            types.Tool(
                name=name,
                description=tool.__doc__,
                input_schema=tool.model_json_schema(),
                annotations=types.ToolAnnotations(read_only_hint=True),
            )
            for name, tool in OWN_TOOLS.items()
            if not tool.needs or self._rights.capabilities.intersection(tool.needs)
        ]
        return types.ListToolsResult(tools=[*await to_thread(self._workflow_tools), *own])

    def _workflow_tools(self) -> list[types.Tool]:
        return [
            types.Tool(title=name, **offered_tools.offer(_describe(self._newest(name))).model_dump())
            for name in self._published().values()
            if "runs" in self._rights.capabilities and self._key.policy.allows("workflow", name)
        ]

    async def _call_tool(self, _: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            if tool := OWN_TOOLS.get(params.name):
                self._rights.require_any(tool.needs)
                return _result(await tool.parse(params.arguments or {}).answer(self._app, self._key))
            run_id = await to_thread(self._start, params.name, params.arguments or {})
        except DagwrightError as error:
            # As a result and not as a protocol error, so that the model can put its call right.
            return _result({"error": {"code": error.code, "message": error.message}}, is_error=True)
        run = await settled_run(self._app, self._key, run_id, self._wait_seconds)
        said = run.output if run.status == "succeeded" else await to_thread(self._without_output, run)
        result = _result(said, is_error=run.has_ended and run.status != "succeeded")
        result.meta = {"run_id": run.id}
        if run.scripted:
            result.content.append(types.TextContent(text=SCRIPTED))
        return result

    def _start(self, name: str, arguments: Json) -> str:
        self._rights.require("runs")
        if name not in (published := self._published()):
            hint = did_you_mean(name, [*published, *OWN_TOOLS])
            raise MCPError(types.INVALID_PARAMS, f'There is no tool "{name:.200}".{hint}')
        self._rights.require_use("workflow", published[name])
        newest = self._newest(published[name])
        call = offered_tools.read_call("", name, arguments, [_describe(newest)], self._app.settings)
        if call.malformed:
            raise StepError("invalid_input", call.malformed)
        return start_run(self._app, self._key, Start(newest, call.input, "api"))

    def _without_output(self, run: RunDocument) -> Json:
        said: dict[str, Json] = {"run_id": run.id, "status": run.status}
        if run.has_ended:
            return said | {"error": run.error and run.error.model_dump()}
        decisions = list_decisions(self._app, self._key, run_id=run.id, status="open").items
        return said | {
            "open_decisions": [each.model_dump(include={"id", "question", "outcomes"}) for each in decisions],
            "message": "The run goes on by itself. Follow it with read_run; calling again starts another.",
        }

    def _published(self) -> dict[str, str]:
        """Return the workflows' names by those of their tools."""
        workflows = find_workflows(self._app, self._key).items
        return {_tool_name(each.name): each.name for each in workflows if each.published}

    def _newest(self, workflow: str) -> Version:
        return choose_version(self._app, self._key.organisation_id, workflow)


def _tool_name(workflow: str) -> str:
    # A client hands the name on to its model's provider, whose rule is narrower than the protocol's.
    return (
        f"{workflow}_{digest(workflow):.8}" if workflow in OWN_TOOLS else offered_tools.legal_name(workflow)
    )


def _describe(version: Version) -> ToolDescription:
    workflow = version.workflow
    return ToolDescription(
        name=_tool_name(workflow.name),
        description=workflow.description or f'Run the workflow "{workflow.name}".',
        input_schema=workflow.input_schema or {"type": "object", "additionalProperties": True},
    )


def _result(value: Json, *, is_error: bool = False) -> types.CallToolResult:
    return types.CallToolResult(
        content=[types.TextContent(text=to_text(value))],
        structured_content=value if isinstance(value, dict) else None,
        is_error=is_error,
    )
