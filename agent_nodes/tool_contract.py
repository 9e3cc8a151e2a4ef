"""What a tool kind is: a config model, and a coroutine that calls the tool."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar, cast

from pydantic import AnyUrl, Field, PlainValidator, WithJsonSchema

from agent_nodes import plugins
from agent_nodes.connection_contract import Connection
from agent_nodes.contract import Step
from agent_nodes.expressions import Expression, Template, UrlTemplate
from agent_nodes.expressions.templating.outputs import Provenance
from agent_nodes.fields import Strict, walk
from agent_nodes.limits import Limits
from agent_nodes.models import ToolDescription
from agent_nodes.reach import ANYWHERE, Reach
from agent_nodes.schemas import JsonSchema
from agent_nodes.values import Json

T = TypeVar("T")


class ToolConfig(Strict):
    """The fields that every tool has."""

    kind: str
    description: str | None = Field(None, description="Tells an agent what the tool does.")
    input_schema: JsonSchema | None = Field(None, description="The schema that the tool's input must fit.")
    idempotent: bool | None = Field(
        None, description="Whether it is safe to repeat a call that may have taken effect."
    )


@dataclass(frozen=True)
class Page:
    items: list[Json]
    position: Json
    """Where the call goes on after it. It may hold a secret."""


class PageJournal:
    """The pages that a call has read, so that its next attempt does not begin at the first again.

    This one, for a call outside a run, keeps none.
    """

    def read(self) -> list[Page]:
        return []

    async def add(self, page: Page) -> None:
        """Return once the page is on disk."""

    def clear(self) -> None:
        """Forget every page."""


@dataclass(frozen=True)
class ToolContext:
    name: str
    scope: dict[str, Json]
    """The step's names, with the tool's own `input` and the `secrets` that its definition names."""
    limits: Limits
    folder: Path | None
    """Where the workflow's file was, if it came from one."""
    idempotency_key: str
    step: Step
    by_agent: bool = False
    connection: Connection | None = None
    """The one that the tool's `connection` field names, if it has such a field."""
    also_secret: Callable[[str, str], None] = lambda name, value: None
    """Names a value that was learned during the call, such as a token, so that it is redacted too."""
    reach: Reach = ANYWHERE
    """Where the call may go. A kind that opens connections of its own must keep to it."""
    pages: PageJournal = field(default_factory=PageJournal)
    data_variables: dict[str, Provenance] = field(default_factory=dict)
    """The variables that a `set` has filled with data, which a URL does not trust."""

    @property
    def input(self) -> Json:
        return self.scope["input"]

    def evaluate(self, expression: Expression[T]) -> T:
        """Unlike `step.evaluate`, this sees the tool's own input and its secrets."""
        if isinstance(expression, UrlTemplate):
            url = expression.distrusting(self.data_variables).evaluate(self.scope, self.limits)
            return cast(T, url)
        return expression.evaluate(self.scope, self.limits)


class ToolKind(ABC):
    """One instance serves every call on a worker's event loop, so it may keep connections."""

    name: ClassVar[str]
    Config: ClassVar[type[ToolConfig]]
    journals_itself: ClassVar[bool] = False
    """True if `call` works through `context.step`, and so may wait. Otherwise it is one journaled call."""

    @abstractmethod
    async def call(self, config: Any, context: ToolContext) -> Json:
        """Return the result for `context.input`, or raise `StepError`. Stop when cancelled."""

    async def describe(self, config: Any, context: ToolContext) -> ToolDescription:
        return ToolDescription(
            name=context.name,
            description=config.description or "",
            input_schema=config.input_schema or {"type": "object", "properties": {}},
        )

    @classmethod
    def is_idempotent(cls, config: Any) -> bool:
        """Give the default for a tool that does not say."""
        return False

    @classmethod
    def addresses(cls, config: Any) -> list[str]:
        """Return the URLs or hosts, as templates, to which the tool sends its secrets.

        Publishing approves the origins that these fix. By default they are the config's `UrlTemplate`s, and
        its fields whose names end in url, uri, endpoint or host. A kind that knows its own address adds it.
        """
        found = []
        for part in walk(config):
            is_named = part.path and str(part.path[-1]).endswith(("url", "uri", "endpoint", "host"))
            if isinstance(part.value, UrlTemplate) or (is_named and isinstance(part.value, Template)):
                found.append(part.value.source)
            elif is_named and isinstance(part.value, str | AnyUrl) and part.path[0] != "input_schema":
                found.append(str(part.value))
        return found

    @classmethod
    def needs_operator(cls, config: Any) -> bool:
        """Say whether the tool runs code on this machine, so that only the operator may define it."""
        return False

    async def close(self) -> None:  # noqa: B027
        """Let go of connections and processes."""


def tool_kind(name: str) -> type[ToolKind]:
    found: type[ToolKind] = plugins.load(plugins.TOOL_KINDS, name)
    return found


def parse_tool(fields: Any) -> ToolConfig:
    """Validate a tool's fields with the config model of the kind that they name."""
    chosen: type[ToolKind] = plugins.choose(plugins.TOOL_KINDS, fields, "kind", "tool")
    return chosen.Config.model_validate(fields)


Tool = Annotated[ToolConfig, PlainValidator(parse_tool), WithJsonSchema({"x-tool": True})]
