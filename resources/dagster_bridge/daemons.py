"""Runs Dagster's own sensor daemon and scheduler on threads of this process."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from dagster._core.errors import DagsterUserCodeProcessError
from dagster._daemon.controller import DagsterDaemonController, create_daemon_of_type

from resources.dagster_bridge.automations import SourceError
from resources.dagster_bridge.workspace import Workspace
from resources.store.database import StoreUnavailableError


@contextmanager
def running_daemon(workspace: Workspace, daemon_type: str) -> Iterator[Callable[[], None]]:
    """Run the daemon until the block ends. Yield a function that raises if its thread has died."""
    # Whatever the instance's settings say, each daemon would upload the usage logs that any other use of
    # Dagster has left in ~/.dagster.
    os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
    with create_daemon_of_type(daemon_type, workspace.context.instance) as daemon:
        daemon._logger.addFilter(_is_worth_logging)
        with DagsterDaemonController(workspace.context, [daemon]) as controller:
            yield controller.check_daemon_threads


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """Drop the errors that Dagwright has logged already, and the warnings about resuming after downtime."""
    error = record.exc_info[1] if record.exc_info else None
    if isinstance(error, DagsterUserCodeProcessError):
        cause = error.user_code_process_error_infos[0].cause
        return not (cause and cause.cls_name == SourceError.__name__)
    return record.levelno >= logging.ERROR and not isinstance(error, StoreUnavailableError)
