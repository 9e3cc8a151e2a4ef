import asyncio
import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from agent_nodes.expressions import Mapping, UrlTemplate
from agent_nodes.fields import ConnectionName, Sees, Strict
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json
from resources.tools.config import AllowedHosts

if TYPE_CHECKING:
    from resources.tools.http_client import HttpClient


def _in_capitals(method: Any) -> Any:
    return method.upper() if isinstance(method, str) else method


Method = Annotated[
    Literal["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"], BeforeValidator(_in_capitals)
]


OnAPage = Annotated[Mapping | None, Sees(("body", "headers", "status"))]

ZERO_BASED_OFFSET_NAME = re.compile("offset|skip", re.IGNORECASE)
OFFSET_NAME = re.compile(
    r"offset|skip|(^|\W)(from|first[-_]?result|start[-_]?(at|index|position|row)?)\W?$", re.IGNORECASE
)


class Paginate(Strict):
    """With neither `next` nor `param`, the `Link` header names the next page."""

    items: OnAPage = Field(
        None, description="The list of items in a page, such as `$.body.data`. Defaults to the whole body."
    )
    next: OnAPage = Field(None, description="The next page's URL. If `param` is set, the next page's cursor.")
    param: str | None = Field(
        None,
        min_length=1,
        description="The parameter that carries the cursor. Without `next`, it carries the page number "
        "or the offset.",
    )
    param_in: Literal["query", "body"] = Field(
        "query", description="Where `param` is sent. In the body it may be a path, such as `variables.after`."
    )
    by: Literal["page", "offset"] | None = Field(
        None, description="Whether `param` counts pages or items. By default this is inferred from its name."
    )
    max_pages: int = Field(100, ge=1, description="The maximum number of pages to read.")
    on_limit: Literal["fail", "stop"] = Field(
        "fail", description="What to do if there are more than `max_pages` pages."
    )

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if self.by and (self.next or not self.param):
            raise ValueError('"by" says what "param" counts, so it needs "param" and no "next".')
        if self.param_in == "body" and not self.param:
            raise ValueError('"param_in" needs "param".')
        return self

    @property
    def counts(self) -> Literal["page", "offset"] | None:
        """What `param` counts. None if each page names the next."""
        if self.param is None or self.next is not None:
            return None
        return self.by or ("offset" if OFFSET_NAME.search(self.param) else "page")


class HttpTool(ToolKind):
    """Send an HTTP request. The result is the reply: parsed if it is JSON, else text or a file."""

    name = "http"

    class Config(ToolConfig):
        connection: ConnectionName | None = Field(
            None,
            description="An `api` connection that supplies the credentials. With one, `url` may be relative.",
        )
        method: Method = Field("GET", description="The HTTP method, in any letter case.")
        url: UrlTemplate = Field(
            description="The request's URL. Values from `input`, `nodes` and `run` are percent-encoded, "
            "unless the value is the whole URL."
        )
        allowed_hosts: AllowedHosts = Field(default_factory=list)
        query: Mapping | None = Field(None, description="Parameters to add to those in the URL.")
        headers: Mapping | None = Field(None, description="Header values by name.")
        body: Mapping | None = Field(
            None, description="The request's body. For POST, PUT and PATCH, it defaults to the input."
        )
        body_format: Literal["json", "form", "multipart", "raw"] = Field(
            "json", description="How the body is sent, unless a `Content-Type` header says otherwise."
        )
        on_redirect: Literal["fail", "get"] = Field(
            "fail",
            description="Whether to fail or follow with a GET, when a request other than GET or HEAD gets a "
            "301 or 302.",
        )
        response: Literal["body", "full"] = Field(
            "body", description="What the result contains. `full` adds the status and headers to the body."
        )
        paginate: Paginate | None = Field(None, description="Read every page, and return all their items.")
        timeout_seconds: float = Field(
            300, gt=0, description="The total time allowed for one call, or for one page."
        )

        @model_validator(mode="after")
        def _pages_give_items(self) -> Self:
            if self.paginate and self.response == "full":
                raise ValueError('With "paginate" the result is the items, so "response" cannot be full.')
            if self.paginate and self.paginate.param_in == "body" and not self.has_body:
                raise ValueError('"param_in: body" needs a request that has a body, such as a POST.')
            return self

        @property
        def has_body(self) -> bool:
            return self.body is not None or self.method in ("POST", "PUT", "PATCH")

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
