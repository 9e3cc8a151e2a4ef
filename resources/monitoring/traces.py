"""Turns the journal of an ended run into OpenTelemetry spans, and sends them on a thread of their own.

Times and ids come from the journal, so waits, crashes and changes of worker leave no gap, and every machine
gives a span the same id.
"""

import hashlib
import logging
import os
import queue
import threading
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from itertools import islice
from typing import Any

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import SpanExporter
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from agent_nodes.errors import NotFoundError
from resources.monitoring import TypedStep
from resources.store.call_kinds import CallKind, Trait
from resources.store.database import Connection, Store, StoreUnavailableError
from resources.store.organisations import read_organisation
from resources.store.records import CARRIED, CallRecord, RunRecord, StepRecord
from resources.store.run_views import read_named_run, read_steps_and_calls
from resources.store.runs import read_ancestry

SCOPE = InstrumentationScope("dagwright")

logger = logging.getLogger(__name__)

MAX_UNSENT_RUNS = 10_000
SPANS_PER_REQUEST = 512
FLUSH_TIMEOUT_SECONDS = 3


class RunSpans:
    def __init__(self, db: Connection, run_id: str, resource: Resource) -> None:
        self._resource = resource
        self._trace_id = int(read_ancestry(db, run_id)[0].id.replace("-", ""), 16)
        self._run = read_named_run(db, run_id)
        self._organisation = read_organisation(db, self._run.organisation_id).name
        self._steps, calls = read_steps_and_calls(db, run_id)
        # A restart reuses some calls of the earlier run, whose trace has their spans.
        self._calls = [
            call for call in calls if call.attempt != CARRIED and not call.kind.has(Trait.BOOKKEEPING)
        ]

    def __iter__(self) -> Iterator[ReadableSpan]:
        run = self._run
        about: dict[str, Any] = {
            "workflow": run.workflow,
            "version": run.version,
            "organisation": self._organisation,
            "started_via": run.started_via,
        }
        parent = f"child of {run.id}" if run.parent_id else None
        yield self._span(f"run {run.workflow}", run.id, parent, run.created_at, run, about)
        for step in self._steps:
            if not step.started_at:
                continue
            parent = run.id if step.item is None else self._place(step.node, None)
            about = {"step": step.node, "item": step.item, "attempts": step.attempts, "reused": step.reused}
            place = self._place(step.node, step.item)
            yield self._span(f"step {step.node}", place, parent, step.started_at, step, about)
        for call in self._calls:
            name = f"{call.kind} {call.name}" if call.kind.has(Trait.FIXED_NAME) else call.kind
            has_child = call.kind == CallKind.CHILD and call.awaits
            place = f"child of {call.awaits}" if has_child else f"{run.id} {call.position}"
            about = {"step": call.node, "item": call.item, "attempt": call.attempt}
            kind = SpanKind.CLIENT if call.kind.has(Trait.OUTBOUND) else SpanKind.INTERNAL
            parent = self._place(call.node, call.item)
            yield self._span(name, place, parent, call.started_at, call, about, kind)

    def _place(self, node: str, item: int | None) -> str:
        return f"{self._run.id} {node} {item}"

    def _context(self, place: str) -> SpanContext:
        span_id = int.from_bytes(hashlib.sha256(place.encode()).digest()[:8])
        return SpanContext(self._trace_id, span_id, False, TraceFlags(TraceFlags.SAMPLED))

    def _span(
        self,
        name: str,
        place: str,
        parent: str | None,
        started_at: float,
        row: RunRecord | StepRecord | CallRecord,
        about: dict[str, Any],
        kind: SpanKind = SpanKind.INTERNAL,
    ) -> ReadableSpan:
        about |= {"run_id": self._run.id, "status": row.status}
        if row.input_tokens or row.output_tokens:
            about |= {name: getattr(row, name) for name in ("input_tokens", "output_tokens", "cost")}
        attributes = {f"dagwright.{name}": value for name, value in about.items() if value is not None}
        if row.error:
            # Not its message, which may quote a value.
            attributes["error.type"] = row.error["code"]
        return ReadableSpan(
            name,
            self._context(place),
            self._context(parent) if parent else None,
            self._resource,
            attributes,
            kind=kind,
            status=Status(StatusCode.ERROR if row.status in ("failed", "expired") else StatusCode.UNSET),
            start_time=int(started_at * 1e9),
            end_time=int(max(row.ended_at or self._run.ended_at or 0, started_at) * 1e9),
            instrumentation_scope=SCOPE,
        )


class Traces:
    """The SDK's own batching would drop most spans of a large map. This queues the ids of runs instead."""

    def __init__(self, store: Store, url: str) -> None:
        self._store = store
        self._exporter: SpanExporter = OTLPSpanExporter(url)
        name = os.environ.get("OTEL_SERVICE_NAME") or "dagwright"
        self._resource = Resource.create({"service.name": name, "service.version": version("dagwright")})
        self._unsent = queue.SimpleQueue[str | None]()
        self._is_dropping = self._is_closed = False
        self._thread = threading.Thread(target=self._send_all, name="traces", daemon=True)
        self._thread.start()

    def work_ended(self, run_id: str, steps: Sequence[TypedStep], calls: Sequence[CallRecord]) -> None:
        """Steps and calls are sent with their run."""

    def run_ended(self, run: RunRecord) -> None:
        was_dropping, self._is_dropping = self._is_dropping, self._unsent.qsize() >= MAX_UNSENT_RUNS
        if not self._is_dropping:
            self._unsent.put(run.id)
        elif not was_dropping:
            logger.warning("The collector is %s runs behind, so traces are dropped", MAX_UNSENT_RUNS)

    def close(self) -> None:
        self._unsent.put(None)
        self._thread.join(FLUSH_TIMEOUT_SECONDS)
        self._is_closed = True
        self._exporter.shutdown()

    def _send_all(self) -> None:
        while not self._is_closed and (first := self._unsent.get()):
            spans = self._spans(first)
            while some := list(islice(spans, SPANS_PER_REQUEST)):
                # It retries for a while, and logs why if it gives up.
                self._exporter.export(some)

    def _spans(self, first: str) -> Iterator[ReadableSpan]:
        """Yield the spans of this run, and of those that are queued behind it."""
        run_id: str | None = first
        with suppress(queue.Empty):
            while run_id and not self._is_closed:
                yield from self._read(run_id)
                run_id = self._unsent.get_nowait()
            self._unsent.put(None)

    def _read(self, run_id: str) -> Iterator[ReadableSpan]:
        try:
            with self._store.read() as db:
                spans = RunSpans(db, run_id, self._resource)
            yield from spans
        except (NotFoundError, StoreUnavailableError) as error:
            logger.warning("The trace of run %s is dropped: %s", run_id, error.message)
        except Exception:
            logger.exception("The trace of run %s could not be made", run_id)
