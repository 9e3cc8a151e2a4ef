"""What a node type is: a config model, and a coroutine that turns a step into a result.

A node's view of the step that it is working on.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Protocol, TypeVar

from pydantic import Field, PlainSerializer, PlainValidator, WithJsonSchema

from agent_nodes import plugins
from agent_nodes.connection_contract import Outgoing
from agent_nodes.decisions import Answer, Question
from agent_nodes.errors import StepError
from agent_nodes.expressions import Expression, Mapping
from agent_nodes.fields import Name, Sees, Strict
from agent_nodes.files import Files
from agent_nodes.models import Agent, Message, ModelReply, ModelRequest, Prompt, ToolDescription
from agent_nodes.values import Json

T = TypeVar("T")

Point = Literal[
    "before_step",
    "after_step",
    "step_error",
    "state_machine_state",
    "group_chat_round",
    "iteration_item",
    "agent_based_delegation",
    "sub_workflow_entry",
    "sub_workflow_exit",
]

ERROR = "error"
"""The edge condition that is taken when the source fails."""

TIMEOUT = "timeout"
"""The one outcome that does not also take the edges without a condition."""

MAX_DURATION_SECONDS = 100 * 365 * 86_400
"""Keeps an instant within what a date can say."""


class Memory(Protocol):
    """What a workflow keeps across runs and versions. These are journaled calls too."""

    async def get(self, key: str) -> list[Json]:
        """Return the value in a list, or an empty list."""

    async def set(self, key: str, value: Json, ttl_seconds: float | None) -> None: ...

    async def delete(self, key: str) -> None: ...

    async def unseen(self, key: str, ids: Sequence[Json], ttl_seconds: float | None) -> list[int]:
        """Return the indexes of the ids that are new. They count as seen once the run has succeeded."""


class Step(Protocol):
    """Every coroutine here is a journaled call: when the step is entered again, it answers as before.

    Calls are matched by their order, so use `parallel`, not `asyncio.gather`. A call whose answer is
    not there yet suspends the step with a `BaseException`, which a node must let pass.
    """

    @property
    def input(self) -> Json: ...

    @property
    def scope(self) -> dict[str, Json]:
        """The names that an expression sees."""

    @property
    def memory(self) -> Memory: ...

    @property
    def files(self) -> Files: ...

    def evaluate(self, expression: Expression[T], **names: Json) -> T: ...

    def agent(self, name: str) -> Agent: ...

    def prompt(self, name: str) -> Prompt: ...

    def has_edge(self, outcome: str) -> bool:
        """Say whether an edge from this node names the outcome."""

    def log(self, message: str) -> None:
        """Add a line to the run's events. Entering the step again does not repeat it."""

    async def call(
        self, kind: str, arguments: Json, perform: Callable[[], Awaitable[Json]], *, idempotent: bool = False
    ) -> Json:
        """Do something with an effect, once. If a crash cuts it off, only an idempotent one is repeated."""

    async def call_model(self, request: ModelRequest) -> ModelReply:
        """Take one turn. A reply with a `problem` is returned, and is taken again by a retry."""

    async def describe_tool(self, name: str) -> ToolDescription: ...

    async def describe_workflow(self, name: str, version: int | None = None) -> ToolDescription: ...

    async def call_tool(self, name: str, input: Json, *, by_agent: bool = False) -> Json: ...

    async def read_thread(self, thread: str, most_messages: int) -> list[Message]: ...

    async def extend_thread(self, thread: str, messages: Sequence[Message]) -> None: ...

    async def clear_thread(self, thread: str) -> None: ...

    async def send(self, message: Outgoing) -> Json: ...

    async def wait_for_event(self, name: str, key: str | None, deadline_seconds: float | None) -> list[Json]:
        """Return the event's payload in a list, or at the deadline an empty list."""

    async def sleep(self, seconds: float) -> None: ...

    async def sleep_until(self, instant: datetime) -> None: ...

    async def ask(self, question: Question, answer: Answer | None = None) -> Answer | None:
        """Wait for the answer, or return None at the deadline. A given `answer` is only put on record."""

    async def run_child(
        self, workflow: str, input: Json, version: int | None = None, *, started_via: str = "workflow"
    ) -> Json: ...

    async def map(
        self, items: list[Json], concurrency: int, *, stop_on_error: bool
    ) -> list[Json | StepError]:
        """Run the node type's `each` as one step per item. Return each item's output or error, in order."""

    async def run_nested(self, config: "NodeConfig", input: Json) -> "Result":
        """Run a nested node, with its own timeout and attempts, or raise its last error.

        What it sets is seen by the rest of this step, and by the run once this step has succeeded.
        """

    async def checkpoint(self, point: Point, **names: Json) -> None:
        """Let the debugger stop here. It shows the `names`, and a breakpoint's condition sees them."""

    async def parallel(self, branches: Sequence[Callable[["Step"], Awaitable[Any]]]) -> list[Any]:
        """Run the branches at once, each on a step of its own. All settle before an error is raised."""


class NodeConfig(Strict):
    """The fields that every node has, also one nested in another."""

    type: str
    label: str | None = Field(None, description="A title for the editor.")
    notes: str | None = Field(None, description="Remarks for the editor.")
    timeout_seconds: float | None = Field(
        None, gt=0, description="How long an attempt may work. Time spent waiting does not count."
    )
    max_attempts: int = Field(1, ge=1, description="The number of attempts, including the first.")
    retry_delay_seconds: float = Field(
        1, ge=0, le=MAX_DURATION_SECONDS, description="The pause before the second attempt."
    )
    retry_backoff: float = Field(2, ge=1, description="The factor by which each later pause grows.")
    max_busy_retries: int = Field(
        7, ge=0, description="How many times to repeat a call if its server is busy or cannot be reached."
    )
    idempotent: bool | None = Field(
        None,
        description="Whether it is safe to repeat a call that may have taken effect. Defaults to the "
        "tool's setting.",
    )
    set: Annotated[dict[Name, Mapping], Sees(("output",))] = Field(
        default_factory=dict, description="Variables to set when the step succeeds."
    )


@dataclass(frozen=True)
class Result:
    output: Json
    outcome: str | None = None


@dataclass(frozen=True)
class Join:
    """When a node starts: after `count` incoming edges are taken or, with None, once all are settled."""

    count: int | None = None
    cancel_rest: bool = False


class NodeType(ABC):
    """One instance serves every step, so it keeps no state."""

    name: ClassVar[str]
    Config: ClassVar[type[NodeConfig]]
    nestable: ClassVar[bool] = True

    @abstractmethod
    async def run(self, config: Any, step: "Step") -> Result:
        """Do the work, or raise `StepError`.

        This is entered again from the top after a wait or a crash, so whatever has an effect or may
        give another answer next time must go through `step`.
        """

    def outcomes(self, config: Any) -> Sequence[str]:
        """Return the outcomes that an edge from this node may name."""
        return ()

    def join(self, config: Any) -> Join:
        return Join()

    def each(self, config: Any) -> NodeConfig | None:
        """Return the nested node that `step.map` runs for each item, if this node maps."""
        return None


@cache
def node_type(name: str) -> NodeType:
    found: NodeType = plugins.load(plugins.NODE_TYPES, name)()
    return found


def parse_node(fields: Any) -> NodeConfig:
    """Validate a node's fields with the config model of the type that they name."""
    chosen: type[NodeType] = plugins.choose(plugins.NODE_TYPES, fields, "type", "node")
    return chosen.Config.model_validate(fields)


def _parse_nested(fields: Any) -> NodeConfig:
    chosen: type[NodeType] = plugins.choose(plugins.NODE_TYPES, fields, "type", "node")
    if not chosen.nestable:
        raise ValueError(f'A node of type "{chosen.name}" cannot be nested. Put it in a child workflow.')
    return parse_node(fields)


def _as_given(config: NodeConfig) -> Json:
    return config.model_dump(mode="json", exclude_unset=True)


NestedNode = Annotated[
    NodeConfig,
    PlainValidator(_parse_nested),
    PlainSerializer(_as_given),
    WithJsonSchema({"x-nested-node": True}),
]
"""A node without an id, inside another node's config."""
