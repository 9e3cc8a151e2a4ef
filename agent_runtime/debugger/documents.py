"""What the debugger says about a run."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, Field

from agent_runtime.debugger.breakpoints import Breakpoint, Position


class DebugState(BaseModel):
    paused: bool
    at: Position | None
    pause_wanted: bool = Field(description="Whether the run will stop at its next checkpoint.")
    break_on_error: bool
    breakpoints: list[Breakpoint]


class SnapshotSummary(BaseModel):
    number: int = Field(description="From 1, over the run and its children.")
    taken_at: datetime
    at: Position


class Snapshot(SnapshotSummary):
    context: dict[str, Any]


class Difference(BaseModel):
    path: str
    change: Literal["added", "removed", "changed"]
    before: Any = None
    after: Any = None


class EditDocument(BaseModel):
    by: str = Field(description="The name of the key.")
    edited_at: datetime
    at: Position
    variables: dict[str, Any]
    outputs: dict[str, Any]
