from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.expressions import Mapping


class TransformNode(NodeType):
    """Build a new value from the run's data."""

    name = "transform"

    class Config(NodeConfig):
        value: Mapping = Field(description="The value to output.")

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.evaluate(config.value))
