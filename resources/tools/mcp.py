import asyncio
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from agent_nodes.expressions import Mapping, UrlTemplate
from agent_nodes.fields import ConnectionName
from agent_nodes.models import ToolDescription
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json
from resources.tools.config import AllowedHosts, Environment, Setting

if TYPE_CHECKING:
    from resources.tools.mcp_client import McpClient


class McpTool(ToolKind):
    """Call one tool of an MCP server. The result is its structured content or text, with any files."""

    name = "mcp"

    class Config(ToolConfig):
        tool: str | None = Field(
            None, description="The tool's name on the server. Defaults to its name in the workflow."
        )
        command: str | None = Field(
            None, min_length=1, description="The program to start as an MCP server over stdio."
        )
        args: list[Setting] = Field(default_factory=list, description="The program's arguments.")
        env: Environment = Field(default_factory=dict, description="The program's environment variables.")
        url: UrlTemplate | None = Field(None, description="The address of a streamable HTTP server.")
        allowed_hosts: AllowedHosts = Field(default_factory=list)
        connection: ConnectionName | None = Field(
            None,
            description="An `api` connection that supplies the credentials. With one, `url` may be relative.",
        )
        headers: Mapping | None = Field(None, description="Header values by name, sent to `url`.")
        timeout_seconds: float = Field(300, gt=0, description="The total time allowed for one call.")

        @model_validator(mode="after")
        def _has_one_transport(self) -> Self:
            if (self.command is None) == (self.url is None):
                raise ValueError('An MCP tool needs either "command" or "url".')
            if self.url and (self.args or self.env):
                raise ValueError('"args" and "env" go with "command", not with "url".')
            if self.command and self.headers:
                raise ValueError('"headers" go with "url", not with "command".')
            if self.command and self.connection:
                raise ValueError('"connection" goes with "url", not with "command".')
            return self

    def __init__(self) -> None:
        self._client: McpClient | None = None
        self._opening = asyncio.Lock()

    async def call(self, config: Config, context: ToolContext) -> Json:
        client = await self._open()
        return await client.call(config, context)

    async def describe(self, config: Config, context: ToolContext) -> ToolDescription:
        if config.description is not None and config.input_schema is not None:
            return await super().describe(config, context)
        client = await self._open()
        listed = await client.look_up(config, context)
        return ToolDescription(
            name=context.name,
            description=config.description or listed.description or "",
            input_schema=config.input_schema or listed.input_schema,
        )

    @classmethod
    def needs_operator(cls, config: Config) -> bool:
        return config.command is not None

    async def _open(self) -> "McpClient":
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(_open_client)
        return self._client


def _open_client() -> "McpClient":
    # Validation imports this module, and the SDK is slow to import.
    from resources.tools.mcp_client import McpClient

    return McpClient()
