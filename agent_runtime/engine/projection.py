"""How the engine passes a run on to something that shows it elsewhere. The Dagster layer implements this.

A projection receives only what the journal has committed, and does its own writing in the background. No
step waits for it. The worker does keep a run's lease until the projection has caught up, so after a crash
the next worker to claim the run brings the projection up to date.
"""

from collections.abc import Callable

from agent_runtime.engine.journal import Batch, Journal
from definitions.workflow import Version


class Projection:
    """One run's projection, used on the worker's event loop. This base class projects nothing."""

    @property
    def hit_outage(self) -> bool:
        """Whether it stopped because its database was unavailable, and so should be tried again soon."""
        return False

    def is_behind(self, when_caught_up: Callable[[], None]) -> bool:
        """Return whether it has more to write. If so, call `when_caught_up` once it has finished."""
        return False

    def add_batch(self, batch: Batch) -> None:
        """Take in what one commit has stored."""

    def add_waits(self, journal: Journal) -> None:
        """Take in what the run is waiting for, now that it has nothing else to do."""

    async def catch_up(self) -> None:
        """Return once all that it has taken in is written, or it has failed."""

    async def finish(self, journal: Journal) -> None:
        """Write how the run ended. Raise if any part of the run could not be written."""


class Projector:
    """Makes the projection of each run that a worker claims. Workflow tests use this base class as it is."""

    @property
    def backlog(self) -> int:
        """How many runs are waiting to be written. A worker claims no more while this is high."""
        return 0

    def project(self, version: Version, journal: Journal) -> Projection:
        return Projection()
