"""The node contract: a `NodeType` has a name, a config model, and a `run` that returns a `Result`.

    class Greet(NodeType):
        name = "greet"

        class Config(NodeConfig):
            text: Template

        async def run(self, config: Config, step: Step) -> Result:
            return Result(step.evaluate(config.text))

A node reaches the outside world only through its `Step`, which journals each call. That is what lets a run
survive a crash, and wait for days without using a thread. docs/reference/plugins.md lists the public members.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any, ClassVar, Literal, Protocol, TypeVar

from pydantic import BaseModel, Field, PlainSerializer, PlainValidator, WithJsonSchema

from agent_nodes import plugins
from agent_nodes.chat import Chat
from agent_nodes.code import Program
from agent_nodes.connection_contract import Outgoing
from agent_nodes.errors import StepError
from agent_nodes.expressions import Expression, Mapping
from agent_nodes.fields import Name, Sees, Strict
from agent_nodes.files import File, Files, Reading
from agent_nodes.knowledge import Knowledge
from agent_nodes.models import Agent, Message, ModelReply, ModelRequest, Prompt, ToolDescription
from agent_nodes.values import Json

T = TypeVar("T")

ERROR = "error"
"""The condition of an edge that is taken when its source fails."""

TIMEOUT = "timeout"
"""The outcome at a deadline. Unlike other outcomes, it does not take the unconditional edges."""

MAX_DURATION_SECONDS = 100 * 365 * 86_400
"""The upper bound of a delay or a deadline, so that its end still fits in a `datetime`."""


@dataclass(frozen=True)
class Result:
    output: Json
    outcome: str | None = None
    """Selects the edges whose `condition` has this name. It must be one of `NodeType.outcomes`."""


class NodeType(ABC):
    """A type of node. One instance serves every step, so it must keep no state."""

    name: ClassVar[str]
    """What a workflow writes as `type`. It must match the name of the entry point."""
    Config: ClassVar[type["NodeConfig"]]
    nestable: ClassVar[bool] = True
    """Whether it may be used inside another node, such as a map or a state machine."""

    @abstractmethod
    async def run(self, config: Any, step: "Step") -> Result:
        """Do the work, or raise `StepError`. This runs on an event loop that all runs share: never block.

        After a wait or a crash, it is replayed from the top. So anything that has an effect, or whose result
        may vary, must go through `step`.
        """

    def outcomes(self, config: Any) -> Sequence[str]:
        """Return the outcomes that an edge from this node may use as its condition."""
        return ()

    def join(self, config: Any) -> "Join":
        """Return when the node starts. By default it waits for all of its incoming edges."""
        return Join()

    def each(self, config: Any) -> "NodeConfig | None":
        """Return the nested node that `step.map` runs for each item, or None if this node is not a map."""
        return None


class NodeConfig(Strict):
    """The fields that every node has, including a nested one."""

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
class Join:
    """When a node with several incoming edges starts."""

    count: int | None = None
    """Start once this many edges are taken. With None, wait until every edge is taken or skipped."""
    cancel_rest: bool = False
    """On starting early, cancel the unfinished steps that lead only to this node."""


class Notice(BaseModel):
    """A message that announces an open decision, optionally after a delay and repeatedly."""

    connection: str
    to: list[str]
    subject: str
    text: str
    after_seconds: float = 0
    every_seconds: float | None = None


class ConversationEntry(BaseModel):
    title: str = Field(description="Who spoke, or which tool was called or gave a result.")
    text: str


class ProposedCall(BaseModel):
    """The call of a tool that a decision approves or rejects."""

    tool: str
    conversation: list[ConversationEntry] = Field(description="What led an agent to the call, oldest first.")
    left_out: int = Field(description="How many earlier entries the conversation omits.")


class Question(BaseModel):
    text: str
    outcomes: list[str]
    kind: Literal["human", "key", "agent", "sender"] = "human"
    names: list[str] = []
    """Who may answer, among deciders of that `kind`. Empty means anyone."""
    form: dict[str, Any] | None = None
    """A JSON Schema for the fields to fill in with the answer. `values` holds their initial values."""
    values: dict[str, Any] = {}
    quorum: int = 1
    people: dict[str, list[str]] = {}
    """The addresses and chat ids of each person, so that someone with several counts once."""
    deadline_seconds: float | None = None
    on_deadline: str | None = None
    """The outcome that the node takes at the deadline. It is here so that deciders can be shown it."""
    fails_at_deadline: bool = False
    notices: list[Notice] = []
    call: ProposedCall | None = None
    """Set for a tool's approval. The call's input is in `values`."""

    @property
    def names_and_addresses(self) -> list[str]:
        """The names in `names`, followed by their addresses from `people`."""
        return [*self.names, *(address for name in self.names for address in self.people.get(name, ()))]


class Decider(BaseModel, frozen=True):
    kind: Literal["human", "key", "agent", "sender", "deadline"]
    name: str | None


class Answer(BaseModel):
    outcome: str
    by: Decider
    comment: str | None = None
    fields: dict[str, Any] = {}


class Step(Protocol):
    """What a running node can see and do. The engine provides the implementation.

    The coroutines are journaled: once a call has finished, a replay returns its stored result without
    repeating the work. Calls are matched to the journal by their order, so use `parallel`, never
    `asyncio.gather`.

    A call that has to wait, such as `sleep` or `ask`, suspends the step by raising a `BaseException`. A node
    must not catch it.
    """

    @property
    def input(self) -> Json: ...

    @property
    def scope(self) -> dict[str, Json]:
        """The values that expressions can read, by name: `input`, `vars`, `nodes` and so on."""

    @property
    def memory(self) -> "Memory": ...

    @property
    def chat(self) -> Chat: ...

    @property
    def files(self) -> Files: ...

    def knowledge(self, name: str) -> Knowledge:
        """Return a knowledge base that the config names in a `KnowledgeName` field."""

    def evaluate(self, expression: Expression[T], **names: Json) -> T:
        """Evaluate an expression in `scope`, extended with `names`."""

    def agent(self, name: str) -> Agent:
        """Return the definition of an agent that the config names in an `AgentName` field."""

    def prompt(self, name: str) -> Prompt:
        """Return the definition of a prompt that the config names in a `PromptName` field."""

    def has_edge(self, outcome: str) -> bool:
        """Return whether an edge from this node has the outcome as its condition."""

    def log(self, message: str) -> None:
        """Add a line to the run's events. A replay does not add it again."""

    async def call(
        self, kind: str, arguments: Json, perform: Callable[[], Awaitable[Json]], *, idempotent: bool = False
    ) -> Json:
        """Await `perform()` once, and journal its result.

        If a crash interrupts the call, it is repeated only if it is `idempotent`.
        """

    async def call_model(self, request: ModelRequest) -> ModelReply:
        """Make one model turn. An unusable reply is returned with a `problem`, and a retry asks again."""

    async def describe_tool(self, name: str) -> ToolDescription: ...

    async def describe_workflow(self, name: str, version: int | None = None) -> ToolDescription: ...

    async def call_tool(
        self, name: str, input: Json, *, by_agent: bool = False, conversation: Sequence[Message] = ()
    ) -> Json:
        """Call a tool. If the call needs approval, wait for that, and show the approver `conversation`."""

    async def read_thread(self, thread: str, most_messages: int) -> list[Message]:
        """Return the latest messages of a conversation that is kept across runs, oldest first."""

    async def extend_thread(self, thread: str, messages: Sequence[Message]) -> None: ...

    async def clear_thread(self, thread: str) -> None: ...

    async def send(self, message: Outgoing) -> Json:
        """Send an email or a chat message, and return what identifies it."""

    async def read_file(self, file: File, reading: Reading) -> Json:
        """Return a table's rows or a document's text, as the `read_file` node does."""

    async def write_file(self, name: str, value: Json, columns: list[str] | None = None) -> File:
        """Make a file in the format that its name's extension says, as the `write_file` node does."""

    async def wait_for_event(self, name: str, key: str | None, deadline_seconds: float | None) -> list[Json]:
        """Wait for an event. Return `[payload]`, or `[]` at the deadline, since a payload may be null."""

    async def sleep(self, seconds: float) -> None: ...

    async def sleep_until(self, instant: datetime) -> None: ...

    async def ask(self, question: Question, answer: Answer | None = None) -> Answer | None:
        """Open a decision and wait for its answer. Return None at the deadline.

        Pass `answer` to record a decision that is already made, for example by an agent, without waiting.
        """

    async def run_child(
        self, workflow: str, input: Json, version: int | None = None, *, started_via: str = "workflow"
    ) -> Json:
        """Start a child run, wait for it, and return its output."""

    async def run_code(self, program: Program, input: Json) -> Json:
        """Run Python in the sandbox, and return what its `main(input)` returns."""

    async def map(
        self, items: list[Json], concurrency: int, *, stop_on_error: bool
    ) -> list[Json | StepError]:
        """Run `NodeType.each` as one step per item. Return each item's output or error, in order."""

    async def run_nested(self, config: NodeConfig, input: Json) -> Result:
        """Run a nested node with its own timeout and retries. Raise its last error if it fails.

        The variables that it sets are visible to the rest of this step at once, and to the run when this step
        succeeds.
        """

    async def checkpoint(self, point: "Point", **names: Json) -> None:
        """Let the debugger pause here. It displays `names`, and a breakpoint's condition can read them."""

    async def parallel(self, branches: Sequence[Callable[["Step"], Awaitable[Any]]]) -> list[Any]:
        """Run the branches concurrently, and return their results in order.

        Each branch is passed its own `Step`, and must make its calls through it. If a branch fails, the
        others finish before the error is raised.
        """


class Memory(Protocol):
    """A workflow's key-value store, which lasts across runs and versions. Its calls are journaled too."""

    async def get(self, key: str) -> list[Json]:
        """Return `[value]`, or `[]` if the key is not set."""

    async def set(self, key: str, value: Json, ttl_seconds: float | None) -> None: ...

    async def delete(self, key: str) -> None: ...

    async def unseen(self, key: str, ids: Sequence[Json], ttl_seconds: float | None) -> list[int]:
        """Return the indexes of the ids that are new. They count as seen once the run succeeds."""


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
"""The kinds of checkpoint at which the debugger can pause."""


@cache
def node_type(name: str) -> NodeType:
    """Return the shared instance of an installed node type."""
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


def _dump_as_written(config: NodeConfig) -> Json:
    return config.model_dump(mode="json", exclude_unset=True)


NestedNode = Annotated[
    NodeConfig,
    PlainValidator(_parse_nested),
    PlainSerializer(_dump_as_written),
    WithJsonSchema({"x-nested-node": True}),
]
"""A config field that contains another node, without an id, such as a map's `each`."""
