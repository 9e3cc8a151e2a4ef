"""A difference between a run and its test, in words."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from math import inf
from os.path import commonprefix

from agent_nodes.values import Json, shorten
from agent_runtime.services.documents import RunDocument
from agent_runtime.services.test_export import CONTAINS
from dagwright.testing.format import (
    Absent,
    Case,
    ExpectedError,
    ExpectedStep,
    Mismatch,
    first_mismatch,
    written,
)
from dagwright.testing.simulation import NO_RESULT, Player, Traced
from definitions.problems import dotted
from definitions.workflow import Workflow

SHOWN_CHARACTERS = 600


@dataclass(frozen=True)
class Difference:
    step: str | None
    """Its label, or None if it is the run as a whole that differs."""
    message: str
    expected: str | None = None
    actual: str | None = None

    @property
    def headline(self) -> str:
        return self.message if self.step is None else f'Step "{self.step}": {self.message}'

    def __str__(self) -> str:
        sides = [] if self.expected is None else [f"expected: {self.expected}", f"actual:   {self.actual}"]
        return "\n".join([self.headline, *sides])


def differences(label: str | None, field: str, expected: Json, actual: Json) -> Iterator[Difference]:
    if isinstance(expected, ExpectedError):
        expected = {CONTAINS: written(expected)}
    if mismatch := first_mismatch(expected, actual, (field,)):
        owner = "The run's" if label is None else "Its"
        within = f" at {dotted(mismatch.path)}" if len(mismatch.path) > 1 else ""
        yield Difference(label, f"{owner} {field} differs{within}.", *_sides(mismatch))


def _sides(mismatch: Mismatch) -> tuple[str, str]:
    expected, actual = _json(mismatch.expected), _json(mismatch.actual)
    # Two long texts are shown from shortly before the place where they part.
    shared = len(commonprefix([expected, actual]))  # noqa: RUF071
    if shared > SHOWN_CHARACTERS // 2:
        expected, actual = (f"…{side[shared - 100 :]}" for side in (expected, actual))
    return _cut(expected), _cut(actual)


def error_text(error: Json) -> str:
    return _cut(f"{error['code']}: {error['message']}")


def shown(value: Json) -> str:
    return _cut(_json(value))


def _json(value: Json) -> str:
    return "(nothing)" if value is Absent else json.dumps(value, ensure_ascii=False)


def _cut(text: str) -> str:
    return shorten(text, SHOWN_CHARACTERS)


RAN = ("succeeded", "failed")


@dataclass(frozen=True)
class Comparison:
    case: Case
    workflow: Workflow
    run: RunDocument
    steps: list[Traced]
    player: Player

    def first_difference(self) -> Difference | None:
        """Steps are taken in the order in which they ended, so a cause comes before its effects."""
        in_order = sorted(self.steps, key=lambda step: step.order)
        found = (difference for step in in_order for difference in self._of_step(step))
        return next(found, None) or next(self._of_run(), None)

    def _of_step(self, step: Traced) -> Iterator[Difference]:
        expect, label, record = self.case.expect, str(step.place), step.record
        expected = expect.steps.get(label, ExpectedStep())
        fields = written(expected)
        is_judged = label in self.workflow.nodes and expect.path is not None and record.status != "waiting"
        if is_judged and (record.status in RAN) != (label in (expect.path or ())):
            what = "ran, but is not on" if record.status in RAN else f"was {record.status}, but is on"
            yield self._off_path(label, f"It {what} the expected path.")
        if record.started_at is None and fields.keys() - {"status"}:
            yield Difference(label, f"It was {record.status}, so it has nothing to compare.")
        # An edge's mapping that fails leaves no input, and its error says more than that.
        if "input" in fields and not (record.error and record.input is None and self._is_a_surprise(step)):
            yield from differences(label, "input", fields.pop("input"), record.input)
        yield from _real_calls(step)
        if step.place in self.player.held_up and expect.final_status != "waiting":
            yield Difference(label, self.player.held_up[step.place])
        if self._is_a_surprise(step):
            wanted = expected.status or "succeeded"
            yield Difference(label, "It failed.", wanted, error_text(record.error))
        for name, wanted_value in fields.items():
            yield from differences(label, name, wanted_value, getattr(record, name))
        if self.run.error and self.run.error.node == label and expect.error:
            yield from differences(label, "error", expect.error, self.run.error.model_dump())
        if "output" in written(expect) and [label] == self._outputs_that_ran:
            yield from differences(label, "output", expect.output, record.output)

    def _is_a_surprise(self, step: Traced) -> bool:
        """Say whether the step failed where the test expects the run, or this step, to go on."""
        expect, label = self.case.expect, str(step.place)
        if step.record.status != "failed":
            return False
        if expected := expect.steps.get(label):
            if expected.status == "failed" or expected.error:
                return False
            if written(expected).keys() & {"status", "outcome", "output", "assigned"}:
                return True
        culprit = self.run.error and self.run.error.node
        if culprit != step.place.keys[0].node or not self._is_the_cause(step):
            return False
        return expect.final_status != "failed" or (expect.error and expect.error.node) not in (None, culprit)

    def _is_the_cause(self, step: Traced) -> bool:
        """An item or a child's step is to blame only if the run's error is made of its own."""
        assert self.run.error and step.record.error
        return self.run.error.message.endswith(step.record.error["message"])

    def _of_run(self) -> Iterator[Difference]:
        expect, run = self.case.expect, self.run
        labels = {label for step in self.steps for label in step.place.labels}
        for node in self.workflow.nodes:
            if node in (expect.path or ()) and node not in self._path and node not in self._waiting:
                yield self._off_path(node, "It never ran, but is on the expected path.")
        for label in (label for label in expect.steps if label not in labels):
            yield Difference(label, "It never ran, so it has nothing to compare.")
        yield from self._out_of_order()
        if run.status != expect.final_status:
            actual = error_text(run.error.model_dump()) if run.error else run.status
            yield Difference(None, "The run's status differs.", expect.final_status, actual)
        if expect.error:
            yield from differences(None, "error", expect.error, run.error and run.error.model_dump())
        if "output" in written(expect):
            yield from differences(None, "output", expect.output, run.output)
        if run.status == "succeeded":
            yield from self._left_over(labels)

    def _out_of_order(self) -> Iterator[Difference]:
        """Parallel branches may be listed in any order, but no node before one that leads to it."""
        path = self.case.expect.path or []
        rank = {node: index for index, node in enumerate(path)}
        for edge in self.workflow.edges:
            if rank.get(edge.source, -1) > rank.get(edge.target, inf) and self._ended_first(
                edge.source, edge.target
            ):
                yield self._off_path(edge.source, f'It ran before "{edge.target}", not after.')

    def _ended_first(self, source: str, target: str) -> bool:
        # Behind a merge that fired early, a source may end after its target has.
        path = self._path
        return path.index(source) < path.index(target) if {source, target} <= set(path) else False

    def _left_over(self, labels: set[str]) -> Iterator[Difference]:
        maps = {str(step.place): step.record for step in self.steps if step.record.status == "succeeded"}
        for label in [*self.case.stand_ins, *self.case.answers]:
            node, _, item = label.rpartition("[")
            record = maps.get(node)
            if label not in labels and item[:-1].isdigit() and record and record.item_count is not None:
                yield Difference(label, f"The test names this item, but the map has {record.item_count}.")
        for (place, label), used in self.player.answers_given.items():
            if isinstance(given := self.case.answers[label], list) and used < len(given):
                yield Difference(str(place), "It took fewer answers than given.", str(len(given)), str(used))

    @cached_property
    def _path(self) -> list[str]:
        ran = [step for step in self.steps if step.record.status in RAN]
        in_order = (str(step.place) for step in sorted(ran, key=lambda step: step.order))
        return [label for label in in_order if label in self.workflow.nodes]

    @cached_property
    def _waiting(self) -> list[str]:
        return [step.node for step in self.run.steps if step.status == "waiting"]

    @cached_property
    def _outputs_that_ran(self) -> list[str]:
        succeeded = (step.node for step in self.run.steps if step.status == "succeeded")
        return [node for node in succeeded if node in self.workflow.outputs]

    def _off_path(self, label: str, message: str) -> Difference:
        return Difference(label, message, ", ".join(self.case.expect.path or ()), ", ".join(self._path))


def _real_calls(step: Traced) -> Iterator[Difference]:
    """Read from the calls, because an agent or an error edge would swallow the failure that they gave."""
    label = str(step.place)
    for call in step.calls:
        code = call.error and call.error["code"]
        if code == NO_RESULT:
            yield Difference(
                label,
                f'It would call the tool "{call.name}" with {shown(call.request)}. '
                'Give the step a stand-in, or the tool a result in "tools".',
            )
        elif code == "model_not_configured":
            said = [message.get("text", "") for message in call.request["messages"]][-1:]
            yield Difference(
                label,
                f'It would call the model "{call.name}" with {shown("".join(said))}. '
                'Give the step a stand-in, or add a reply to "replies".',
            )
