from typing import Annotated, Literal

from pydantic import Field

from agent_nodes.contract import NestedNode, NodeConfig, NodeType, Result, Step
from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping
from agent_nodes.fields import Sees
from agent_nodes.values import to_text


class MapNode(NodeType):
    """Run a node once for each item of a list. The output is the results, in the order of the items."""

    name = "map"
    nestable = False

    class Config(NodeConfig):
        items: Mapping = Field(description="The list to process.")
        each: Annotated[NestedNode, Sees(("item", "index"))] = Field(
            description="The node to run for each item, without an id. Its input is the item."
        )
        concurrency: int = Field(
            5,
            ge=1,
            description="How many items may be in progress at once, including items that are waiting.",
        )
        on_item_error: Literal["fail", "continue"] = Field(
            "fail",
            description="Whether a failed item fails the map. With `continue`, its result is `{error: "
            "{code, message}}`.",
        )

    def each(self, config: Config) -> NodeConfig:
        return config.each

    async def run(self, config: Config, step: Step) -> Result:
        items = step.evaluate(config.items)
        if not isinstance(items, list):
            raise StepError("not_a_list", f'"items" must give a list, but gave: {to_text(items):.100}')
        results = await step.map(items, config.concurrency, stop_on_error=config.on_item_error == "fail")
        return Result([{"error": r.to_json()} if isinstance(r, StepError) else r for r in results])
