from pydantic import Field

from agent_nodes.fields import WorkflowName
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json


class WorkflowTool(ToolKind):
    """Start a child run with the input. The result is its output."""

    name = "workflow"
    journals_itself = True

    class Config(ToolConfig):
        workflow: WorkflowName = Field(description="The workflow to run.")
        version: int | None = Field(None, ge=1, description="By default the newest when the call is made.")

    async def call(self, config: Config, context: ToolContext) -> Json:
        via = "agent" if context.by_agent else "workflow"
        return await context.step.run_child(
            config.workflow, context.scope["input"], config.version, started_via=via
        )
