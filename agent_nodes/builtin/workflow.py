from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.fields import WorkflowName


class WorkflowNode(NodeType):
    """Start a child run with the input, and wait for its output."""

    name = "workflow"

    class Config(NodeConfig):
        workflow: WorkflowName = Field(description="The workflow to run.")
        version: int | None = Field(
            None,
            ge=1,
            description="The version to run. Defaults to the one that is published when the step runs.",
        )

    async def run(self, config: Config, step: Step) -> Result:
        return Result(await step.run_child(config.workflow, step.input, config.version))
