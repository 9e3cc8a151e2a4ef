from typing import Annotated, Literal

from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping
from agent_nodes.fields import Sees
from agent_nodes.values import Json, as_key, to_text


class StateNode(NodeType):
    """Use the workflow's memory, which lasts across runs and versions."""

    name = "state"

    class Config(NodeConfig):
        op: Literal["get", "set", "delete", "unseen"] = Field(
            description="`unseen` keeps the items of a list that no other run has, or has dealt with."
        )
        key: Mapping = Field(description="What the value, or the list of items seen, is kept under.")
        value: Mapping | None = Field(
            None,
            description="For `set` and `unseen`, by default the input. For `get`, the default.",
        )
        item_id: Annotated[Mapping | None, Sees(("item", "index"))] = Field(
            None, description="For `unseen`: what identifies an item. By default its `id`, or else all of it."
        )
        ttl_seconds: float | None = Field(
            None, gt=0, description="How long to remember; by default for ever."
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
