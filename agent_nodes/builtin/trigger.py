from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.trigger_contract import Trigger


class TriggerNode(NodeType):
    """Begin the run. The output is the run's input."""

    name = "trigger"
    nestable = False

    class Config(NodeConfig):
        starts_on: list[Trigger] = Field(
            default_factory=list, description="What starts a run, besides a person or the API."
        )

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.input)
