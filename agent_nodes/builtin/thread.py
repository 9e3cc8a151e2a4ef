from typing import Literal

from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.expressions import Template
from agent_nodes.models import Message
from agent_nodes.values import as_key, to_text


class ThreadNode(NodeType):
    """Read, append to or clear an agent's conversation, for example to record a person's reply."""

    name = "thread"

    class Config(NodeConfig):
        op: Literal["read", "append", "clear"] = Field(
            description="The operation. `read` returns a list of `{role, text}`, oldest first. The others "
            "pass the input on."
        )
        thread: Template = Field(description="The conversation's name, as in an agent node.")
        role: Literal["user", "assistant"] = Field("user", description="The role of the appended message.")
        text: Template | None = Field(None, description="The text to append. Defaults to the input, as text.")
        max_messages: int = Field(100, ge=1, description="How many of the latest messages to read.")

    async def run(self, config: Config, step: Step) -> Result:
        thread = as_key(step.evaluate(config.thread), "thread")
        if config.op == "read":
            messages = await step.read_thread(thread, config.max_messages)
            return Result([{"role": message.role, "text": message.text} for message in messages])
        if config.op == "append":
            text = step.evaluate(config.text) if config.text else to_text(step.input)
            await step.extend_thread(thread, [Message(role=config.role, text=text)])
        else:
            await step.clear_thread(thread)
        return Result(step.input)
