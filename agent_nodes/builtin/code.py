"""The `code` node and the `code` tool kind, which run a builder's Python in a sandbox."""

from agent_nodes.code import Program
from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json


class CodeNode(NodeType):
    """Run Python in a sandbox. The output is what its `main(input)` returns."""

    name = "code"

    class Config(Program, NodeConfig):
        pass

    async def run(self, config: Config, step: Step) -> Result:
        return Result(await step.run_code(config, step.input))


class CodeTool(ToolKind):
    """Run Python in a sandbox. The result is what its `main(input)` returns."""

    name = "code"
    journals_itself = True

    class Config(Program, ToolConfig):
        pass

    async def call(self, config: Config, context: ToolContext) -> Json:
        return await context.step.run_code(config, context.input)
