"""Stand-ins: results given in advance, which replace a step's work in a workflow
test or a trial with pins.
"""

from typing import Any, Protocol, TypeVar

from pydantic import BaseModel

from agent_nodes.contract import TIMEOUT, NodeConfig, Result, Step, node_type
from agent_nodes.errors import DagwrightError, StepError, did_you_mean
from agent_nodes.fields import walk
from agent_nodes.values import Json
from resources.store.records import RunValues, StepKey, StepRecord

T = TypeVar("T")

FOR_EVER_SECONDS = 1_000 * 365 * 86_400


class StandIn(BaseModel):
    output: Any = None
    outcome: str | None = None
    error: dict[str, Any] | None = None
    """Fails the step, with this `code` and `message`."""
    assigned: dict[str, Any] = {}
    """Variables that the step sets besides its own `set`: those that its nested nodes would have set."""
    after_seconds: float = 0
    """How long the step takes, which decides a race between branches."""
    never_ends: bool = False

    async def play(self, step: Step) -> Result:
        if self.never_ends or self.after_seconds:
            await step.sleep(FOR_EVER_SECONDS if self.never_ends else self.after_seconds)
        return self.result()

    def result(self) -> Result:
        if self.error is not None:
            raise StepError.from_json(self.error)
        return Result(self.output, self.outcome)


class ToolStandIns(Protocol):
    """Answers every tool call in a workflow test, so that no real tool is called."""

    def __contains__(self, name: str) -> bool: ...

    async def call(self, name: str, input: Json) -> Json:
        """Return the tool's result, or raise `StepError`, also if none was given for it."""


def labels_of(key: StepKey) -> list[str]:
    """Return the labels that match a step, most specific first: "lines[2]", and then "lines[*]"."""
    return [str(key)] if key.item is None else [str(key), f"{key.node}[*]"]


def stand_in_for(step: StepRecord, values: RunValues) -> StandIn | None:
    given = (values.stand_ins[label] for label in labels_of(step.key) if label in values.stand_ins)
    return next(map(StandIn.model_validate, given), None)


def stand_ins_below(step: StepRecord, values: RunValues) -> dict[str, StandIn]:
    """Return the stand-ins for the step's child run. For the step "triage", "triage/classify" becomes
    "classify".
    """
    return {
        label.removeprefix(f"{own}/"): StandIn.model_validate(given)
        for own in reversed(labels_of(step.key))
        for label, given in values.stand_ins.items()
        if label.startswith(f"{own}/")
    }


def pins_of(private_child: str, pins: dict[str, T]) -> dict[str, T]:
    """Return the pins for a run of this private child, or with "" of the file's own workflow.

    In the child "enrich", "enrich.classify" is also "classify". The children's pins are all kept, since one
    child may start another.
    """
    if not private_child:
        return pins
    of_children = {label: pin for label, pin in pins.items() if "." in label}
    own = (label for label in of_children if label.startswith(f"{private_child}."))
    return of_children | {label.partition(".")[2]: pins[label] for label in own}


def choose_outcome(label: str, config: NodeConfig, outcome: str | None, output: Json) -> str | None:
    """Return a stand-in's outcome. Raise an error if the node cannot have it, or needs one and has none."""
    outcomes = node_type(config.type).outcomes(config)
    if outcome is None and set(outcomes) <= {TIMEOUT}:
        return None
    if outcome is None and isinstance(output, dict) and isinstance(output.get("outcome"), str):
        outcome = output["outcome"]
    if outcome in outcomes:
        return outcome
    if not outcomes:
        raise DagwrightError("unknown_outcome", f'The step "{label}" gives no outcome.')
    wrong = "needs an outcome" if outcome is None else f'has no outcome "{outcome:.100}"'
    hint = did_you_mean(outcome or "", outcomes) or f" Choose from: {', '.join(outcomes)}."
    raise DagwrightError("unknown_outcome", f'The step "{label}" {wrong}.{hint}')


def stand_in_from(step: StepRecord, config: NodeConfig) -> StandIn:
    """Return a stand-in that ends as this step did. The node's own `set` is still evaluated on its output."""
    if step.status == "failed":
        return StandIn(error=step.error)
    nested = (part.value for part in walk(config) if part.path and isinstance(part.value, NodeConfig))
    names = {name for each in nested for name in each.set}
    assigned = {name: value for name, value in (step.assigned or {}).items() if name in names}
    return StandIn(output=step.output, outcome=step.outcome, assigned=assigned)
