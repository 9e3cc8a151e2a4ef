from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.expressions import Mapping


class TransformNode(NodeType):
    """Build a value from what the run has so far."""

    name = "transform"

    class Config(NodeConfig):
        value: Mapping = Field(description="The output.")

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.evaluate(config.value))
