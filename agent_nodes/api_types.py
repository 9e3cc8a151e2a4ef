"""The statuses and the `Problem` type, which the store, validation and the client all use.

They are in this package so that `import dagwright` does not import `definitions` or `resources`. Dagster
projects often have modules with those names, which would shadow ours.
"""

from typing import Literal

from pydantic import BaseModel

RunStatus = Literal["queued", "running", "waiting", "paused", "succeeded", "failed", "cancelled", "expired"]
StepStatus = Literal["running", "waiting", "succeeded", "failed", "skipped", "cancelled"]
CallStatus = Literal["started", "waiting", "succeeded", "failed", "cancelled"]
DecisionStatus = Literal["open", "answered", "split", "expired", "cancelled"]

OPEN_RUN: tuple[RunStatus, ...] = ("queued", "running", "waiting", "paused")


class Problem(BaseModel, frozen=True):
    """An error or a warning about a definition.

    `field` is a path such as `cases[0].when`. It is relative to `node` if that is set, and otherwise to the
    file.
    """

    code: str
    message: str
    node: str | None = None
    field: str | None = None
    line: int | None = None
    severity: Literal["error", "warning"] = "error"
