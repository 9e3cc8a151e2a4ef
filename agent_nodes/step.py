"""A node's view of the step that it is working on."""

from collections.abc import Awaitable, Callable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from agent_nodes.connection_contract import Outgoing
from agent_nodes.errors import StepError
from agent_nodes.expressions import Expression
from agent_nodes.files import Files
from agent_nodes.library import Agent, Prompt
from agent_nodes.messages import Message, ModelReply, ModelRequest, ToolDescription
from agent_nodes.questions import Answer, Question
from agent_nodes.values import Json

if TYPE_CHECKING:
    from agent_nodes.contract import NodeConfig, Result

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
