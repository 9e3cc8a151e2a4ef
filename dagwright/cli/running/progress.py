"""A run's progress on standard error: a line for each step that ends, and on a terminal what is under way."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

from rich.text import Text

from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.documents import RunSummary
from dagwright.cli.terminal import notices, plain, say
from resources.store.records import OPEN_STEP, Event, StepKey
from resources.store.runs import read_events

MARKS = {
    "succeeded": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "cancelled": ("⊘", "dim"),
}
MOST_NAMED = 4
QUIET_ITEMS_FROM = 20


class Progress:
    def __init__(self, app: AppContext, run_id: str, from_start: bool) -> None:
        self._app = app
        self._run_id = run_id
        self._quiet_before = 0 if from_start else app.clock()
        self._after = 0
        self._open: dict[StepKey, tuple[float, str]] = {}
        self._streamed = ""
        self._status = notices.status("")

    def catch_up(self) -> None:
        with self._app.store.read() as db:
            while events := read_events(db, self._run_id, self._after, 1_000):
                self._after = events[-1].id or 0
                for event in events:
                    self._show(event)
        names = [
            f"{key} ({status})" if status == "waiting" else str(key)
            for key, (_, status) in self._open.items()
        ]
        more = f" and {len(names) - MOST_NAMED} more" if len(names) > MOST_NAMED else ""
        streamed = plain(f"  {' '.join(self._streamed.split())}", "dim")
        self._status.update(Text.assemble(plain(", ".join(names[:MOST_NAMED]) + more), streamed))

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._status.stop()
        yield
        self._status.start()

    def __enter__(self) -> Self:
        self._status.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._status.stop()

    def _show(self, event: Event) -> None:
        if event.kind not in ("step", "log", "text"):
            return
        key, is_new = StepKey(event.data["node"], event.data["item"]), event.happened_at >= self._quiet_before
        if event.kind == "text":
            self._streamed = (self._streamed + event.data["text"])[-50:]
        elif event.kind == "log":
            if is_new:
                say(f"  {key}: {event.data['message']}", "dim")
        elif (status := event.data["status"]) in OPEN_STEP:
            self._open[key] = self._open.get(key, (event.happened_at,))[0], status
        else:
            began_at, _ = self._open.pop(key, (event.happened_at, ""))
            self._streamed = ""
            if is_new and (status == "failed" or (key.item or 0) < QUIET_ITEMS_FROM):
                notices.print(_line(key, event, event.happened_at - began_at))


def _line(key: StepKey, event: Event, seconds: float) -> Text:
    status, error = event.data["status"], event.data["error"]
    mark, style = MARKS[status]
    detail = (
        duration(seconds) if status == "succeeded" else error["message"] if status == "failed" else status
    )
    return Text.assemble(plain(f"{mark} ", style), plain(str(key)), plain(f"  {detail}", "dim"))


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:,.1f} s"


def summary(run: RunSummary) -> str:
    parts = [f"Run {run.id[:8]} of {run.workflow} v{run.version}: {run.status}"]
    if run.ended_at:
        parts.append(duration((run.ended_at - run.created_at).total_seconds()))
    if (usage := run.usage).input_tokens or usage.output_tokens:
        parts.append(f"{usage.input_tokens:,} tokens in, {usage.output_tokens:,} out")
        parts.append("price unknown" if usage.cost is None else f"${usage.cost:.4f}")
    return " · ".join(parts)
