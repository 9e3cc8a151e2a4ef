"""Tells workers on other machines, through Celery, that a run is due.

There is one task, "advance this run", and it is only a hint, called a nudge. The store remains the queue: a
worker must still claim the run there, and its periodic sweep finds any run whose task was lost. So a broker
that is down delays runs but loses none, and a task that arrives twice does no harm.

`nudging` sends the tasks, and `nudged` receives them.
"""

import logging
import ssl
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from time import monotonic
from typing import Any
from urllib.parse import unquote, urlsplit

from celery import Celery
from celery.worker import state

from agent_nodes.errors import DagwrightError
from resources.redaction import Redactor
from resources.store.database import Changes, Listeners

logger = logging.getLogger(__name__)

ADVANCE = "dagwright.advance"
TIMEOUT_SECONDS = 2
# A task that could not be sent within this time is dropped, because a sweep has found the run by then.
STALE_SECONDS = 5


class _App(Celery):
    """A Celery app that ignores `CELERY_*` variables, which may belong to another program on the machine."""

    backend_cls = "disabled"

    def connection_for_read(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_read(url or self.conf["broker_read_url"], **options)

    def connection_for_write(self, url: str | None = None, **options: Any) -> Any:
        return super().connection_for_write(url or self.conf["broker_write_url"], **options)


def _app(url: str) -> Celery:
    app = _App("dagwright", set_as_current=False, fixups=[])
    app.conf.update(
        broker_read_url=url,
        broker_write_url=url,
        # By default Celery accepts any certificate. `ssl_` parameters in the URL override this.
        broker_use_ssl=url.startswith("rediss:") and {"ssl_cert_reqs": ssl.CERT_REQUIRED},
        broker_connection_retry_on_startup=True,
        broker_connection_max_retries=None,
        task_default_queue="dagwright",
        task_ignore_result=True,
        task_publish_retry=False,
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=1,
        worker_cancel_long_running_tasks_on_connection_loss=True,
    )
    return app


def reach_broker(url: str) -> None:
    """Connect and sign in once, or raise `DagwrightError` with the cause. This blocks."""
    options = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}
    try:
        with _app(url) as app, app.connection_for_write(transport_options=options) as connection:
            connection.ensure_connection(max_retries=0)
    except Exception as error:  # Redis, TLS and the URL's parameters each have errors of their own.
        cause = Redactor({"password": unquote(urlsplit(url).password or "")}).redact(str(error)).rstrip(".")
        fix = "Check that it is running, and the host, port and password in DAGWRIGHT_BROKER_URL."
        raise DagwrightError("broker_unavailable", f"Redis cannot be used: {cause}. {fix}") from None


class _Sender:
    """Sends tasks from one background thread, and logs an outage once instead of for every task."""

    def __init__(self, app: Celery) -> None:
        self._app = app
        self._is_failing = False

    def send(self, run_ids: set[str], woken_at: float) -> None:
        if monotonic() - woken_at > STALE_SECONDS:
            return
        try:
            for run_id in run_ids:
                self._app.send_task(ADVANCE, [run_id])
        except Exception as error:
            if not self._is_failing:
                logger.warning("The broker cannot be reached, so workers find runs by themselves: %s", error)
            self._is_failing = True
        else:
            self._is_failing = False


@contextmanager
def nudging(url: str, listeners: Listeners) -> Iterator[None]:
    """Send a task for each run that becomes claimable through a commit of this process."""
    with _app(url) as app:
        app.conf.broker_transport_options = {
            "socket_timeout": TIMEOUT_SECONDS,
            "socket_connect_timeout": TIMEOUT_SECONDS,
            "max_retries": 0,
        }
        sender, thread = _Sender(app), ThreadPoolExecutor(1, "nudges")

        def on_commit(changes: Changes) -> None:
            if changes.is_own and changes.claimable:
                thread.submit(sender.send, changes.claimable, monotonic())

        try:
            with listeners.listening(on_commit):
                yield
        finally:
            thread.shutdown(cancel_futures=True)


@contextmanager
def nudged(url: str, advance: Callable[[str], object]) -> Iterator[None]:
    """Run a Celery worker on a thread, which calls `advance` with the run id of each task.

    The task is acknowledged before the call. `advance` must return at once, since tasks are handled one by
    one.
    """
    app: Any = _app(url)
    # The pool looks a task up in the process's default application.
    app.set_default()

    def task(run_id: str) -> None:
        advance(run_id)

    app.task(task, name=ADVANCE, shared=False)
    worker = app.WorkController(
        pool="solo", concurrency=1, without_gossip=True, without_mingle=True, without_heartbeat=True
    )
    thread = threading.Thread(target=worker.start, name="celery", daemon=True)
    # This flag is global, and an earlier worker in this process may have left it set.
    state.should_stop = None
    thread.start()
    try:
        yield
    finally:
        # This is how Celery's own signal handlers stop a worker.
        state.should_stop = 0  # type: ignore[assignment]
        thread.join(TIMEOUT_SECONDS)
