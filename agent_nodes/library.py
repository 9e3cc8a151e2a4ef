"""Agents and prompts, as a workflow file or an organisation's library defines them."""

from typing import Self

from pydantic import Field, model_validator

from agent_nodes.expressions import Template
from agent_nodes.fields import ModelName, Strict, ToolName
from agent_nodes.schemas import JsonSchema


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
