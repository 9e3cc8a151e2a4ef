"""The words that the store, validation and the client share.

They lie here so that `import dagwright` needs no package named `definitions` or `resources`. A Dagster
project often has modules of those names, which would hide ours.
"""

from typing import Literal

from pydantic import BaseModel

RunStatus = Literal["queued", "running", "waiting", "paused", "succeeded", "failed", "cancelled", "expired"]
StepStatus = Literal["running", "waiting", "succeeded", "failed", "skipped", "cancelled"]
CallStatus = Literal["started", "waiting", "succeeded", "failed", "cancelled"]
DecisionStatus = Literal["open", "answered", "split", "expired", "cancelled"]

OPEN_RUN: tuple[RunStatus, ...] = ("queued", "running", "waiting", "paused")


class Problem(BaseModel, frozen=True):
    """`field` is a path such as `cases[0].when`: from the node if it lies in one, else from the top."""

    code: str
    message: str
    node: str | None = None
    field: str | None = None
    line: int | None = None
    severity: Literal["error", "warning"] = "error"
