"""The limits on sizes, counts and times. Each is a setting: `max_nodes` is `DAGWRIGHT_MAX_NODES`."""

from pydantic import BaseModel, PositiveFloat, PositiveInt

from agent_nodes.errors import StepError

MEGABYTE = 1024 * 1024


class Limits(BaseModel):
    max_definition_bytes: PositiveInt = 5 * MEGABYTE
    max_nodes: PositiveInt = 2_000
    max_value_bytes: PositiveInt = 32 * MEGABYTE
    max_value_depth: PositiveInt = 100
    max_file_bytes: PositiveInt = 32 * MEGABYTE
    max_unpacked_bytes: PositiveInt = 256 * MEGABYTE
    max_conversion_memory_bytes: PositiveInt = 2_048 * MEGABYTE
    max_map_items: PositiveInt = 10_000
    max_child_depth: PositiveInt = 8
    max_template_iterations: PositiveInt = 1_000_000
    max_template_seconds: PositiveFloat = 5
    max_match_seconds: PositiveFloat = 1
    max_code_seconds: PositiveFloat = 10
    max_code_memory_bytes: PositiveInt = 256 * MEGABYTE
    max_code_calls: PositiveInt = 10_000
    call_timeout_seconds: PositiveFloat = 300

    def exceeded(self, limit: str, what: str) -> StepError:
        """Return the error for the field named `limit`. `what` is a clause: "The map has 12 items"."""
        value = f"{getattr(self, limit):,}".removesuffix(".0")
        return StepError("limit_exceeded", f"{what}; the limit is {value} (DAGWRIGHT_{limit.upper()}).")
