"""What a run and its children did, with each step under the label by which a test names it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import inf

from agent_runtime.engine.stand_ins import labels_of
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.records import CallRecord, StepKey, StepRecord
from resources.store.runs import read_calls, read_steps


@dataclass(frozen=True)
class Place:
    """A step of the root run, or of a child: then after the steps that started each run above it."""

    keys: tuple[StepKey, ...]

    def __str__(self) -> str:
        return "/".join(map(str, self.keys))

    @property
    def labels(self) -> list[str]:
        """Return every label that names the step, the closest first."""
        return ["/".join(segments) for segments in product(*map(labels_of, self.keys))]


@dataclass
class Traced:
    place: Place
    record: StepRecord
    order: tuple[float, ...]
    """Sorts steps by when they ended, and a child's before the step that started it."""
    calls: list[CallRecord] = field(default_factory=list)


def trace(
    db: Connection, run_id: str, above: tuple[StepKey, ...] = (), order: tuple[float, ...] = ()
) -> Iterator[Traced]:
    steps = {
        step.key: Traced(Place((*above, step.key)), step, (*order, step.ended_position or inf, inf))
        for step in read_steps(db, run_id)
    }
    for call in read_calls(db, run_id):
        step = steps[call.step_key]
        step.calls.append(call)
        if call.kind == CallKind.CHILD and call.awaits:
            yield from trace(db, call.awaits, step.place.keys, (*step.order[:-1], call.position))
    yield from steps.values()
