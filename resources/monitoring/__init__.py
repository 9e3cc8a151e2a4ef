"""How metrics, traces and logs hear of a worker's work."""

from collections.abc import Sequence
from typing import Protocol

from resources.store.records import CallRecord, RunRecord, StepRecord

TypedStep = tuple[str, StepRecord]
"""A step, after the name of its node's type."""


class Observer(Protocol):
    """Called on the worker's event loop, after the commit, so it must return at once."""

    def work_ended(self, run_id: str, steps: Sequence[TypedStep], calls: Sequence[CallRecord]) -> None: ...

    def run_ended(self, run: RunRecord) -> None: ...
