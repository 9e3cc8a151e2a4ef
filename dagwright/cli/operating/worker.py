"""The command that works on the runs of a shared database."""

import gc
import signal
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from agent_nodes.errors import DagwrightError
from dagwright.cli.operating.logs import announce, logging_as_set
from dagwright.cli.operating.serve import Host

if TYPE_CHECKING:
    from agent_runtime.engine.app_context import AppContext

NO_DATABASE = "A worker needs DAGWRIGHT_DATABASE_URL. On SQLite, dagwright serve works on the runs itself."

Port = Annotated[
    int | None,
    typer.Option(min=1, max=65_535, help="Answer /api/health, /api/ready and /api/metrics on this port."),
]


def worker(host: Host = "127.0.0.1", port: Port = None) -> None:
    """Work on runs, beside other workers and servers on the same PostgreSQL database."""
    with logging_as_set() as settings, ExitStack() as stack:
        if settings.database_url is None:
            raise DagwrightError("invalid_setting", NO_DATABASE)
        from agent_runtime.dagster.deployment import DagsterDeployment
        from agent_runtime.services.app import open_app
        from agent_runtime.services.maintenance.hold import warn_of_hold
        from agent_runtime.services.workers import nudging_workers, working
        from resources.models.client import preload

        app = stack.enter_context(open_app(settings))
        wait_until_closing = _answering(stack, app, host, port) if port else app.closing.wait
        dagster = stack.enter_context(DagsterDeployment(app))
        # Loaded before the first claim, since other workers can have the runs until this one is warm.
        _ = dagster.instance
        if app.default_model:
            preload(app.default_model)
        gc.freeze()
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, lambda *_: app.closing.set())
        stack.enter_context(nudging_workers(app))
        name = stack.enter_context(working(app, dagster))
        announce(settings, f"Worker {name} is working on {app.home.name}", "bold")
        warn_of_hold(app)
        wait_until_closing()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        announce(settings, "Stopping. Calls under way may finish; press Ctrl-C again to cut them off.")


def _answering(stack: ExitStack, app: "AppContext", host: str, port: int) -> Callable[[], object]:
    from dagwright.server import answer_until_closing, listen
    from dagwright.worker_app import build_worker_app

    listener = stack.enter_context(listen(host, port))
    return partial(answer_until_closing, app, build_worker_app(app), listener)
