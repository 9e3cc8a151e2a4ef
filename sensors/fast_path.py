"""Starts the runs of chat messages and events at once, without waiting for Dagster's sensor loop."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.triggering import start_all_pending
from resources.store.database import StoreUnavailableError
from resources.store.triggers import TriggerRecord

logger = logging.getLogger(__name__)

FAST_KINDS = ("telegram", "event")


class FastPath:
    """Passes occurrences to the intake right after their listener has stored them, on the listener's thread.

    Dagster evaluates a sensor every five seconds at best, which is too slow for a person in a chat or for a
    chain of workflows. The fast path is only a shortcut: the occurrences are pending before it runs, so if
    it fails or the process dies, their sensor requests the runs. If both try, the intake starts one run.
    """

    def __init__(self, app: AppContext) -> None:
        self._app = app
        self._busy: set[int] = set()

    def serves(self, trigger: TriggerRecord) -> bool:
        return self._app.settings.trigger_fast_path and trigger.kind in FAST_KINDS

    def is_busy_with(self, trigger: TriggerRecord) -> bool:
        """The trigger's sensor requests nothing meanwhile, because its runs would be duplicates."""
        return trigger.id in self._busy

    @contextmanager
    def starting_runs_of(self, triggers: Sequence[TriggerRecord]) -> Iterator[None]:
        """Wrap the commit that stores the triggers' occurrences, and start their runs after it."""
        served = {trigger.id for trigger in triggers if self.serves(trigger)}
        self._busy.update(served)
        try:
            yield
            for trigger_id in sorted(served):
                self._start(trigger_id)
        finally:
            self._busy.difference_update(served)

    def _start(self, trigger_id: int) -> None:
        try:
            start_all_pending(self._app, trigger_id)
        except StoreUnavailableError as outage:
            self._app.store.warn(outage)
        except Exception:
            logger.exception(
                "The runs of trigger %s could not be started, and are left to its sensor", trigger_id
            )
