"""The input of a tool that takes named arguments."""

from agent_nodes.errors import StepError
from agent_nodes.tool_contract import ToolContext
from agent_nodes.values import Json


def read_arguments(context: ToolContext) -> dict[str, Json]:
    """Return the input, which must be an object. Null stands for no arguments."""
    arguments = context.scope["input"]
    if arguments is None:
        return {}
    if not isinstance(arguments, dict):
        raise StepError(
            "invalid_input",
            f'The input of tool "{context.name}" must be an object of named arguments. '
            'Build one with the edge\'s "data_mapping".',
        )
    return arguments
