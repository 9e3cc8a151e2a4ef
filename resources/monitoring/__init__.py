"""Metrics, traces and logs. None of them contains a run's inputs or outputs.

Each of the three is an `Observer`, which the worker tells about the steps, calls and runs that have ended.
"""

from collections.abc import Sequence
from typing import Protocol

from resources.store.records import CallRecord, RunRecord, StepRecord

TypedStep = tuple[str, StepRecord]
"""The name of a node type, and a step of that type."""


class Observer(Protocol):
    """Is called on the worker's event loop after each commit, so its methods must return at once."""

    def work_ended(self, run_id: str, steps: Sequence[TypedStep], calls: Sequence[CallRecord]) -> None: ...

    def run_ended(self, run: RunRecord) -> None: ...
