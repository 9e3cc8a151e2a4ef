"""Breakpoints and the positions at which a run can pause.

The API and the Python client use these models too.
"""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, field_validator

from agent_nodes.contract import Point
from agent_nodes.errors import StepError
from agent_nodes.expressions import Condition
from agent_nodes.limits import Limits
from agent_nodes.values import Json


class AliasedModel(BaseModel):
    """A model that accepts its fields' names or their aliases, and writes the aliases."""

    model_config = ConfigDict(extra="forbid", validate_by_name=True, serialize_by_alias=True)


class Position(AliasedModel):
    point: Point
    step_name: str = Field(alias="stepName")
    item: int | None
    parent_path: list[str] = Field(alias="parentPath", description="The steps that led to this child run.")
    run_id: str


class Breakpoint(AliasedModel):
    point: Point = "before_step"
    step_name: str | None = Field(None, alias="stepName", description="In any case. Empty means every step.")
    condition: Condition | None = Field(None, description="Sees the checkpoint's context.")
    once: bool = Field(False, description="Disables it after a hit.")
    parent_path: list[str] | None = Field(
        None, alias="parentPath", description="Limits it to one call path. `[]` is the root run."
    )
    enabled: bool = True

    @field_validator("condition", mode="before")
    @classmethod
    def _blank_is_none(cls, condition: Any) -> Any:
        return None if isinstance(condition, str) and not condition.strip() else condition

    def is_set_at(self, at: Position) -> bool:
        path = at.parent_path if self.parent_path is None else self.parent_path
        wanted = [name.casefold() for name in (*path, self.step_name or at.step_name)]
        here = [name.casefold() for name in (*at.parent_path, at.step_name)]
        return self.enabled and self.point == at.point and wanted == here

    def holds(self, context: dict[str, Json], limits: Limits) -> bool:
        try:
            return self.condition is None or self.condition.evaluate(context, limits)
        except StepError:
            # A breakpoint's faulty condition must not change how the run ends.
            return False


class DebugOptions(AliasedModel):
    pause_on_entry: bool = False
    break_on_error: bool = False
    breakpoints: list[Breakpoint] = []
