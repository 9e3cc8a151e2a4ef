from typing import Literal

from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result
from agent_nodes.fields import Strict
from agent_nodes.step import Step


class Manual(Strict):
    kind: Literal["manual"]


class TriggerNode(NodeType):
    """Begin the run. The output is the run's input."""

    name = "trigger"
    nestable = False

    class Config(NodeConfig):
        starts_on: list[Manual] = Field(
            default_factory=list, description="Any workflow can be started by hand or through the API."
        )

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.input)
