from pydantic import Field

from agent_nodes.fields import WorkflowName
from agent_nodes.models import ToolDescription
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json


class WorkflowTool(ToolKind):
    """Start a child run with the input. The result is its output."""

    name = "workflow"
    journals_itself = True

    class Config(ToolConfig):
        workflow: WorkflowName = Field(description="The workflow to run.")
        version: int | None = Field(
            None,
            ge=1,
            description="The version to run. Defaults to the one that is published when the tool is called.",
        )

    async def describe(self, config: Config, context: ToolContext) -> ToolDescription:
        if config.description and config.input_schema:
            return await super().describe(config, context)
        child = await context.step.describe_workflow(config.workflow, config.version)
        return ToolDescription(
            name=context.name,
            description=config.description or child.description,
            input_schema=config.input_schema or child.input_schema,
        )

    async def call(self, config: Config, context: ToolContext) -> Json:
        via = "agent" if context.by_agent else "workflow"
        return await context.step.run_child(
            config.workflow, context.scope["input"], config.version, started_via=via
        )
