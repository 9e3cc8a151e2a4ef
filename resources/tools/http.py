import asyncio
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from agent_nodes.expressions import Mapping, UrlTemplate
from agent_nodes.fields import ConnectionName
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json

if TYPE_CHECKING:
    from resources.tools.http_client import HttpClient


def _in_capitals(method: Any) -> Any:
    return method.upper() if isinstance(method, str) else method


Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"], BeforeValidator(_in_capitals)
]


class HttpTool(ToolKind):
    """Send an HTTP request. The result is the reply: parsed if it is JSON, else text."""

    name = "http"

    class Config(ToolConfig):
        connection: ConnectionName | None = Field(
            None, description="An `api` connection. It gives the credentials, and `url` may be relative."
        )
        method: Method = Field("GET", description="In any letter case.")
        url: UrlTemplate = Field(description="Values from `input`, `nodes` and `run` are percent-encoded.")
        query: Mapping | None = Field(None, description="Parameters to add to those in the URL.")
        headers: Mapping | None = Field(None, description="Header values by name.")
        body: Mapping | None = Field(None, description="By default the input, for POST, PUT and PATCH.")
        body_format: Literal["json", "form", "multipart"] = Field("json", description="How the body is sent.")
        response: Literal["body", "full"] = Field("body", description="`full` adds the status and headers.")
        timeout_seconds: float = Field(300, gt=0, description="How long one call may take in all.")

    def __init__(self) -> None:
        self._client: HttpClient | None = None
        self._opening = asyncio.Lock()

    async def call(self, config: Config, context: ToolContext) -> Json:
        async with self._opening:
            self._client = self._client or await asyncio.to_thread(_open_client)
        return await self._client.call(config, context)

    @classmethod
    def is_idempotent(cls, config: Config) -> bool:
        return config.method not in ("POST", "PATCH")

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()


def _open_client() -> "HttpClient":
    # Validation imports this module, and has no use for an HTTP library or its certificates.
    from resources.tools.http_client import HttpClient

    return HttpClient()
