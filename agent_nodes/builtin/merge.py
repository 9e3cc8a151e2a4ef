from typing import Literal, Self

from pydantic import Field, model_validator

from agent_nodes.contract import Join, NodeConfig, NodeType, Result, Step


class MergeNode(NodeType):
    """Join branches. The output holds the edges that were taken when it fired."""

    name = "merge"
    nestable = False

    class Config(NodeConfig):
        mode: Literal["all", "any", "count"] = Field(
            "all", description="Fire when all edges are settled, at the first one taken, or at `count`."
        )
        count: int | None = Field(None, ge=1, description="How many taken edges the mode `count` needs.")
        cancel_rest: bool = Field(True, description="On firing early, cancel what leads only to this merge.")

        @model_validator(mode="after")
        def _count_goes_with_its_mode(self) -> Self:
            if (self.mode == "count") != (self.count is not None):
                raise ValueError('"mode: count" and "count" go together.')
            return self

    def join(self, config: Config) -> Join:
        if config.mode == "all":
            return Join()
        return Join(config.count or 1, config.cancel_rest)

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.input)
