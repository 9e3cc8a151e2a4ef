"""The types for working with language models.

`Agent` and `Prompt` are what a workflow or the library defines. A node turns one into a `ModelRequest`, and
gets a `ModelReply`. Requests and replies are independent of any provider, and can be stored in the journal.
"""

from typing import Any, Literal, Self

from pydantic import BaseModel, Field, model_validator

from agent_nodes.expressions import Template
from agent_nodes.fields import ModelName, Strict, ToolName
from agent_nodes.files import File
from agent_nodes.schemas import JsonSchema
from agent_nodes.values import Json

INVALID_OUTPUT = "invalid_output"
"""The code of a reply's `problem` when it breaks the output schema. The model can be asked to fix it."""


class ModelChoice(Strict):
    """The fields that say which model answers, and how."""

    model: ModelName | None = Field(
        None, description='One of the organisation\'s named models. Defaults to "default".'
    )
    instructions: Template | None = Field(None, description="The system prompt.")
    output_schema: JsonSchema | None = Field(
        None, description="Return a value that fits this schema, instead of text."
    )
    temperature: float | None = Field(
        None, ge=0, description="How much replies vary. Defaults to the model's own setting."
    )
    max_tokens: int | None = Field(None, ge=1, description="The maximum number of tokens in one reply.")


class Agent(ModelChoice):
    """A model with instructions and tools."""

    description: str | None = Field(None, description="What the agent is for.")
    tools: list[ToolName] = Field(default_factory=list, description="The tools that the agent may call.")
    require_tool: bool = Field(False, description="Whether the agent must call a tool before it answers.")
    max_turns: int = Field(10, ge=1, description="The maximum number of model calls for one answer.")

    @model_validator(mode="after")
    def _can_call_a_required_tool(self) -> Self:
        if self.require_tool and (not self.tools or self.max_turns < 2):
            raise ValueError('"require_tool" needs "tools", and a "max_turns" of at least 2.')
        return self


class Prompt(ModelChoice):
    """A message for one model call."""

    description: str | None = Field(None, description="What the prompt is for.")
    message: Template = Field(description="The message to send to the model.")


class Usage(BaseModel, frozen=True):
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float | None = 0.0
    """In US dollars; None if any of the tokens have no known price."""

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            input_tokens=self.input_tokens + other.input_tokens,
            output_tokens=self.output_tokens + other.output_tokens,
            cost=None if self.cost is None or other.cost is None else self.cost + other.cost,
        )


class ToolDescription(BaseModel):
    name: str
    description: str
    input_schema: dict[str, Any]


class ToolCall(BaseModel):
    id: str
    tool: str
    input: Json
    malformed: str | None = None
    """Why the model's arguments could not be parsed. `input` is then None."""


class Message(BaseModel):
    role: Literal["user", "assistant", "tool"]
    text: str = ""
    attachments: list[File] = []
    """For the role "user". The bytes are read when the model is called, and are never journaled."""
    tool_calls: list[ToolCall] = []
    answers: ToolCall | None = None
    """For the role "tool": the call whose result is in `text`."""
    native: Json = None
    """Provider-specific data that must be sent back in later turns, such as signed reasoning."""
    results_cut_at: int | None = None
    """For the role "assistant": the length to which tool results were truncated for this turn."""


class ModelRequest(BaseModel):
    model: str = "default"
    agent: str | None = None
    """The agent's name, to label the turn in the journal. It is not sent to the model."""
    instructions: str | None = None
    messages: list[Message]
    tools: list[ToolDescription] = []
    require_tool: bool = False
    forbid_tools: bool = False
    """True if `tools` only explains earlier turns. The server can then enforce the output schema."""
    output_schema: dict[str, Any] | None = None
    temperature: float | None = None
    max_tokens: int | None = None


class ModelReply(BaseModel):
    message: Message
    output: Json = None
    """If there are no tool calls: the text, or the parsed value if there is an `output_schema`."""
    problem: dict[str, Any] | None = None
    """A step's error, if the reply was paid for but is unusable. The call then counts as failed."""
    model: str
    scripted: bool = False
    usage: Usage = Usage()
    warnings: list[str] = Field(default_factory=list, exclude=True)
    """Lines for the step's log, such as which pages of an attachment were left out."""
