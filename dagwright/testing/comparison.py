"""Finds the first difference between a run and its test, and describes it.

Only the first is reported. One wrong step usually makes every later step wrong, so steps are compared in the
order in which they ended, and the run as a whole comes last.
"""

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
    explicit_fields,
    first_mismatch,
)
from dagwright.testing.simulation import NO_RESULT, Simulator, TracedStep
from definitions.problems import dotted
from definitions.workflow import Workflow

SHOWN_CHARACTERS = 600


RAN = ("succeeded", "failed")


@dataclass(frozen=True)
class Difference:
    """How a run differs from its test. `str()` gives the text that a report shows."""

    step: str | None
    """The step's label, or None if the difference is in the run as a whole."""
    message: str
    expected: str | None = None
    actual: str | None = None

    @property
    def headline(self) -> str:
        return self.message if self.step is None else f'Step "{self.step}": {self.message}'

    def __str__(self) -> str:
        sides = [] if self.expected is None else [f"expected: {self.expected}", f"actual:   {self.actual}"]
        return "\n".join([self.headline, *sides])


@dataclass(frozen=True)
class Comparison:
    """One case and the run that it produced. The private methods yield differences, likeliest cause first."""

    case: Case
    workflow: Workflow
    run: RunDocument
    steps: list[TracedStep]
    simulator: Simulator

    def first_difference(self) -> Difference | None:
        """Return None if the run did what the case expects."""
        in_order = sorted(self.steps, key=lambda step: step.order)
        found = (difference for step in in_order for difference in self._step_differences(step))
        return next(found, None) or next(self._run_differences(), None)

    def _step_differences(self, step: TracedStep) -> Iterator[Difference]:
        expect, label, record = self.case.expect, str(step.path), step.record
        expected = expect.steps.get(label, ExpectedStep())
        fields = explicit_fields(expected)
        is_path_checked = (
            label in self.workflow.nodes and expect.path is not None and record.status != "waiting"
        )
        if is_path_checked and (record.status in RAN) != (label in (expect.path or ())):
            what = "ran, but is not on" if record.status in RAN else f"was {record.status}, but is on"
            yield self._path_difference(label, f"It {what} the expected path.")
        if record.started_at is None and fields.keys() - {"status"}:
            yield Difference(label, f"It was {record.status}, so it has nothing to compare.")
        # If an edge's mapping failed, the step has no input. Its error is then the more useful report.
        if "input" in fields and not (
            record.error and record.input is None and self._failed_unexpectedly(step)
        ):
            yield from _value_differences(label, "input", fields.pop("input"), record.input)
        yield from _calls_without_stand_in(step)
        if step.path in self.simulator.blocked and expect.final_status != "waiting":
            yield Difference(label, self.simulator.blocked[step.path])
        if self._failed_unexpectedly(step):
            wanted = expected.status or "succeeded"
            yield Difference(label, "It failed.", wanted, _format_error(record.error))
        for name, wanted_value in fields.items():
            yield from _value_differences(label, name, wanted_value, getattr(record, name))
        if self.run.error and self.run.error.node == label and expect.error:
            yield from _value_differences(label, "error", expect.error, self.run.error.model_dump())
        if "output" in explicit_fields(expect) and [label] == self._outputs_that_ran:
            yield from _value_differences(label, "output", expect.output, record.output)

    def _failed_unexpectedly(self, step: TracedStep) -> bool:
        """Say whether the step failed where the test expects the run, or this step, to go on."""
        expect, label = self.case.expect, str(step.path)
        if step.record.status != "failed":
            return False
        if expected := expect.steps.get(label):
            if expected.status == "failed" or expected.error:
                return False
            if explicit_fields(expected).keys() & {"status", "outcome", "output", "assigned"}:
                return True
        failed_node = self.run.error and self.run.error.node
        if failed_node != step.path.keys[0].node or not self._caused_run_error(step):
            return False
        return expect.final_status != "failed" or (expect.error and expect.error.node) not in (
            None,
            failed_node,
        )

    def _caused_run_error(self, step: TracedStep) -> bool:
        """Say whether the run's error came from this step, and not from another item or child step."""
        assert self.run.error and step.record.error
        return self.run.error.message.endswith(step.record.error["message"])

    def _run_differences(self) -> Iterator[Difference]:
        expect, run = self.case.expect, self.run
        labels = {label for step in self.steps for label in step.path.labels}
        for node in self.workflow.nodes:
            if node in (expect.path or ()) and node not in self._actual_path and node not in self._waiting:
                yield self._path_difference(node, "It never ran, but is on the expected path.")
        for label in (label for label in expect.steps if label not in labels):
            yield Difference(label, "It never ran, so it has nothing to compare.")
        yield from self._out_of_order()
        if run.status != expect.final_status:
            actual = _format_error(run.error.model_dump()) if run.error else run.status
            yield Difference(None, "The run's status differs.", expect.final_status, actual)
        if expect.error:
            yield from _value_differences(None, "error", expect.error, run.error and run.error.model_dump())
        if "output" in explicit_fields(expect):
            yield from _value_differences(None, "output", expect.output, run.output)
        if run.status == "succeeded":
            yield from self._unused_stand_ins_and_answers(labels)

    def _out_of_order(self) -> Iterator[Difference]:
        """Parallel branches may be listed in any order, but no node before one that leads to it."""
        path = self.case.expect.path or []
        rank = {node: index for index, node in enumerate(path)}
        for edge in self.workflow.edges:
            if rank.get(edge.source, -1) > rank.get(edge.target, inf) and self._ended_first(
                edge.source, edge.target
            ):
                yield self._path_difference(edge.source, f'It ran before "{edge.target}", not after.')

    def _ended_first(self, source: str, target: str) -> bool:
        # A merge can continue before all its branches end, so a source may end after its target.
        path = self._actual_path
        return path.index(source) < path.index(target) if {source, target} <= set(path) else False

    def _unused_stand_ins_and_answers(self, labels: set[str]) -> Iterator[Difference]:
        maps = {str(step.path): step.record for step in self.steps if step.record.status == "succeeded"}
        for label in [*self.case.stand_ins, *self.case.answers]:
            node, _, item = label.rpartition("[")
            record = maps.get(node)
            if label not in labels and item[:-1].isdigit() and record and record.item_count is not None:
                yield Difference(label, f"The test names this item, but the map has {record.item_count}.")
        for (path, label), used in self.simulator.answers_given.items():
            if isinstance(given := self.case.answers[label], list) and used < len(given):
                yield Difference(str(path), "It took fewer answers than given.", str(len(given)), str(used))

    @cached_property
    def _actual_path(self) -> list[str]:
        ran = [step for step in self.steps if step.record.status in RAN]
        in_order = (str(step.path) for step in sorted(ran, key=lambda step: step.order))
        return [label for label in in_order if label in self.workflow.nodes]

    @cached_property
    def _waiting(self) -> list[str]:
        return [step.node for step in self.run.steps if step.status == "waiting"]

    @cached_property
    def _outputs_that_ran(self) -> list[str]:
        succeeded = (step.node for step in self.run.steps if step.status == "succeeded")
        return [node for node in succeeded if node in self.workflow.outputs]

    def _path_difference(self, label: str, message: str) -> Difference:
        return Difference(
            label, message, ", ".join(self.case.expect.path or ()), ", ".join(self._actual_path)
        )


def _calls_without_stand_in(step: TracedStep) -> Iterator[Difference]:
    """Report model and tool calls that the test does not cover.

    This reads the calls and not the step's error, because an agent or an error edge may have handled the
    failure.
    """
    label = str(step.path)
    for call in step.calls:
        code = call.error and call.error["code"]
        if code == NO_RESULT:
            yield Difference(
                label,
                f'It would call the tool "{call.name}" with {_format_value(call.request)}. '
                'Give the step a stand-in, or the tool a result in "tools".',
            )
        elif code == "model_not_configured":
            said = [message.get("text", "") for message in call.request["messages"]][-1:]
            yield Difference(
                label,
                f'It would call the model "{call.name}" with {_format_value("".join(said))}. '
                'Give the step a stand-in, or add a reply to "replies".',
            )


def _value_differences(label: str | None, field: str, expected: Json, actual: Json) -> Iterator[Difference]:
    if isinstance(expected, ExpectedError):
        expected = {CONTAINS: explicit_fields(expected)}
    if mismatch := first_mismatch(expected, actual, (field,)):
        owner = "The run's" if label is None else "Its"
        within = f" at {dotted(mismatch.path)}" if len(mismatch.path) > 1 else ""
        yield Difference(label, f"{owner} {field} differs{within}.", *_format_sides(mismatch))


def _format_sides(mismatch: Mismatch) -> tuple[str, str]:
    expected, actual = _json(mismatch.expected), _json(mismatch.actual)
    # Show two long texts from shortly before their first difference.
    shared = len(commonprefix([expected, actual]))  # noqa: RUF071
    if shared > SHOWN_CHARACTERS // 2:
        expected, actual = (f"…{side[shared - 100 :]}" for side in (expected, actual))
    return _truncate(expected), _truncate(actual)


def _format_error(error: Json) -> str:
    return _truncate(f"{error['code']}: {error['message']}")


def _format_value(value: Json) -> str:
    return _truncate(_json(value))


def _json(value: Json) -> str:
    return "(nothing)" if value is Absent else json.dumps(value, ensure_ascii=False)


def _truncate(text: str) -> str:
    return shorten(text, SHOWN_CHARACTERS)
