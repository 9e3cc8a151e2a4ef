from typing import Literal, Self

from pydantic import Field, model_validator

from agent_nodes.contract import Join, NodeConfig, NodeType, Result, Step


class MergeNode(NodeType):
    """Join branches. The output combines the values of the edges taken so far."""

    name = "merge"
    nestable = False

    class Config(NodeConfig):
        mode: Literal["all", "any", "count"] = Field(
            "all",
            description="When to continue: after all branches, after the first edge is taken, or after "
            "`count` edges are taken.",
        )
        count: int | None = Field(
            None, ge=1, description="How many edges must be taken, in the mode `count`."
        )
        cancel_rest: bool = Field(
            True, description="When continuing early, cancel the nodes that lead only to this merge."
        )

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
