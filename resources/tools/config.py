"""The arguments and environment variables that a tool's definition hands to a program.

The limit on one call, which holds also for a node that sets no timeout.

The input of a tool that takes named arguments.

The field by which a tool lets a URL from data lead to an address that is not public.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints

from agent_nodes.errors import StepError
from agent_nodes.expressions import Template
from agent_nodes.tool_contract import ToolContext
from agent_nodes.values import Json, to_text


def _network_entry(written: str) -> str:
    # Validation imports this module, and has no other use for the store's libraries.
    from resources.access import network_entry

    return network_entry(written)


AllowedHosts = Annotated[
    list[Annotated[str, AfterValidator(_network_entry)]],
    Field(
        description="Hosts or networks that a `url` taken from data may reach, in addition to public "
        "addresses."
    ),
]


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


@asynccontextmanager
async def deadline(tool: str, seconds: float) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(seconds):
            yield
    except TimeoutError:
        message = f'Tool "{tool}" had no answer within {seconds:g} seconds (the tool\'s "timeout_seconds").'
        raise StepError("timeout", message, retryable=True, outcome_unknown=True) from None


def _scalar_text(value: Any) -> Any:
    return to_text(value) if isinstance(value, bool | int | float) else value


def _reads_no_data(template: Template) -> Template:
    # The program may be a shell, or may take a value that starts with "-" for an option.
    if any(reference.root not in ("vars", "secrets") for reference in template.references):
        raise ValueError('This may read only "vars" and "secrets". Pass a run\'s data in the tool\'s input.')
    return template


Setting = Annotated[
    Template,
    BeforeValidator(_scalar_text, json_schema_input_type=str | bool | float),
    AfterValidator(_reads_no_data),
]
"""An argument or a variable's value. Numbers and booleans need no quotes."""

Environment = dict[Annotated[str, StringConstraints(pattern=r"^[^=\x00]+$")], Setting]


def require_own_machine(context: ToolContext) -> None:
    """Publishing refuses such a tool too, but a program can read every file and secret of the server."""
    if context.reach.is_confined:
        problem = "runs a program on the server, which only the operator's own organisation may do"
        raise StepError("forbidden", f'Tool "{context.name}" {problem}.')


def evaluate_environment(environment: Environment, context: ToolContext) -> dict[str, str]:
    return {name: value.evaluate(context.scope, context.limits) for name, value in environment.items()}
