"""The `hand_over` tool kind, with which a node or an agent passes a chat's conversation to a person."""

from agent_nodes.models import ToolDescription
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json, to_text

DESCRIPTION = "Hand this conversation over to a person. Use it if the user asks for one, or you cannot help."
REASON = {"type": "string", "description": "What the person needs to know. The user does not see it."}


class HandOverTool(ToolKind):
    """Put the chat's conversation in the inbox, for a person to take. The input may have a `reason`."""

    name = "hand_over"
    journals_itself = True

    class Config(ToolConfig):
        pass

    async def describe(self, config: Config, context: ToolContext) -> ToolDescription:
        return ToolDescription(
            name=context.name,
            description=config.description or DESCRIPTION,
            input_schema=config.input_schema or {"type": "object", "properties": {"reason": REASON}},
        )

    async def call(self, config: Config, context: ToolContext) -> Json:
        reason = context.input.get("reason") if isinstance(context.input, dict) else context.input
        await context.step.chat.hand_over("" if reason is None else to_text(reason))
        return "A person has been asked to take over, and will answer in this chat."
