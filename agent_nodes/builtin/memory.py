"""The nodes that remember things from one run to the next: `state` and `thread`."""

from typing import Annotated, Literal

from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping, Template
from agent_nodes.fields import Sees
from agent_nodes.models import Message
from agent_nodes.values import Json, as_key, to_text


class StateNode(NodeType):
    """Read or write the workflow's memory, which lasts across runs and versions."""

    name = "state"

    class Config(NodeConfig):
        op: Literal["get", "set", "delete", "unseen"] = Field(
            description="The operation. `unseen` removes from a list the items that other runs are handling "
            "or have handled."
        )
        key: Mapping = Field(
            description="The name under which the value, or the record of seen items, is stored."
        )
        value: Mapping | None = Field(
            None,
            description="The value to `set`, or the list for `unseen`; both default to the input. For "
            "`get`, the result if nothing is stored.",
        )
        item_id: Annotated[Mapping | None, Sees(("item", "index"))] = Field(
            None,
            description="What identifies an item, for `unseen`. Defaults to the item's `id`, or else the "
            "whole item.",
        )
        ttl_seconds: float | None = Field(
            None, gt=0, description="How long to remember the entry. By default it never expires."
        )

    async def run(self, config: Config, step: Step) -> Result:
        key = as_key(step.evaluate(config.key), "key")
        if config.op == "get":
            found = await step.memory.get(key)
            return Result(found[0] if found else step.evaluate(config.value) if config.value else None)
        if config.op == "delete":
            await step.memory.delete(key)
            return Result(step.input)
        value = step.evaluate(config.value) if config.value else step.input
        if config.op == "set":
            await step.memory.set(key, value, config.ttl_seconds)
            return Result(value)

        if not isinstance(value, list):
            raise StepError("not_a_list", f'"unseen" needs a list, but got: {to_text(value):.100}')
        ids = [_item_id(config, step, item, index) for index, item in enumerate(value)]
        return Result([value[index] for index in await step.memory.unseen(key, ids, config.ttl_seconds)])


def _item_id(config: StateNode.Config, step: Step, item: Json, index: int) -> Json:
    if config.item_id:
        return step.evaluate(config.item_id, item=item, index=index)
    return item["id"] if isinstance(item, dict) and item.get("id") is not None else item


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
