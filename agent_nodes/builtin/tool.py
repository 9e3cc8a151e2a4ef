from pydantic import Field

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.fields import ToolName


class ToolNode(NodeType):
    """Call a tool with the input. The output is its result."""

    name = "tool"

    class Config(NodeConfig):
        tool: ToolName = Field(description="The tool to call, from this workflow or the library.")

    async def run(self, config: Config, step: Step) -> Result:
        return Result(await step.call_tool(config.tool, step.input))
