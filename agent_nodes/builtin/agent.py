"""The nodes that ask one model: `prompt`, and `agent`, which can also use tools."""

from functools import partial
from itertools import dropwhile
from typing import Self

from pydantic import Field, model_validator

from agent_nodes.chat import ChatMessage
from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.conversation import converse
from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping, Template
from agent_nodes.fields import AgentName, ModelName, PromptName
from agent_nodes.files import as_files
from agent_nodes.models import Agent, Message, ModelChoice
from agent_nodes.schemas import JsonSchema
from agent_nodes.values import to_text


class PromptNode(NodeType):
    """Send a model one message. The output is its text, or a value that is valid for `output_schema`."""

    name = "prompt"

    class Config(ModelChoice, NodeConfig):
        message: Template | None = Field(None, description="The message to send to the model.")
        prompt: PromptName | None = Field(
            None,
            description="A prompt from this workflow or the library. Fields set on the node override the "
            "prompt's.",
        )
        attachments: Mapping | None = Field(
            None, description="A file, or a list of files, to send with the message."
        )

        @model_validator(mode="after")
        def _has_a_message(self) -> Self:
            if self.message is None and self.prompt is None:
                raise ValueError('A prompt node needs a "message", or the name of a "prompt".')
            return self

    async def run(self, config: Config, step: Step) -> Result:
        layers = [step.prompt(config.prompt), config] if config.prompt else [config]
        fields = {name: value for layer in layers for name, value in layer if value is not None}
        agent = Agent().model_copy(update={name: fields.get(name) for name in ModelChoice.model_fields})
        attachments = as_files(step.evaluate(config.attachments)) if config.attachments else []
        return Result(await converse(step, agent, step.evaluate(fields["message"]), attachments=attachments))


class AgentNode(NodeType):
    """Let an agent answer a message, calling its tools as needed. The output is its answer."""

    name = "agent"

    class Config(NodeConfig):
        agent: AgentName = Field(description="The agent to use, from this workflow or the library.")
        message: Template | None = Field(
            None,
            description="The text to send. Defaults to the input as text, or to a chat's message.",
        )
        attachments: Mapping | None = Field(
            None, description="A file, or a list of files, to send with the message."
        )
        model: ModelName | None = Field(None, description="Overrides the agent's model.")
        output_schema: JsonSchema | None = Field(None, description="Overrides the agent's output schema.")
        thread: Template | None = Field(
            None, description="The name of a conversation to continue across runs."
        )
        max_history_messages: int = Field(
            20,
            ge=2,
            description="How many of the thread's or chat's latest messages to send. A question and its "
            "answer count as two.",
        )
        sees_chat: bool = Field(
            True, description="Whether to send a chat's earlier messages. A `thread` takes their place."
        )

    async def run(self, config: Config, step: Step) -> Result:
        given = step.chat.message or ChatMessage(text="" if config.message else to_text(step.input))
        message = step.evaluate(config.message) if config.message else given.text
        attachments = as_files(step.evaluate(config.attachments)) if config.attachments else given.attachments
        agent = step.agent(config.agent)
        agent = agent.model_copy(update={"model": config.model or agent.model})
        ask = partial(converse, step, agent, message, name=config.agent, output_schema=config.output_schema)
        if config.thread is None:
            latest = await step.chat.history(config.max_history_messages) if config.sees_chat else []
            return Result(await ask(attachments=attachments, history=_from_a_question(latest)))

        thread = step.evaluate(config.thread)
        if not thread.strip():
            # Otherwise all users with a blank id would read each other's conversation.
            raise StepError("missing_value", f'The thread "{config.thread.source}" gave an empty name.')
        latest = await step.read_thread(thread, config.max_history_messages)
        answer = await ask(attachments=attachments, history=_from_a_question(latest))
        asked = Message(role="user", text=message, attachments=attachments)
        await step.extend_thread(thread, [asked, Message(role="assistant", text=to_text(answer))])
        return Result(answer)


def _from_a_question(history: list[Message]) -> list[Message]:
    """A limit may split an exchange, and some models reject a history that starts with an answer."""
    return list(dropwhile(lambda earlier: earlier.role != "user", history))
