"""Results that are given beforehand, in place of a step's work: a workflow test's, or a pinned output."""

from typing import Any

from pydantic import BaseModel

from agent_nodes.contract import Result
from agent_nodes.errors import StepError
from resources.store.records import RunValues, StepRecord


class StandIn(BaseModel):
    output: Any = None
    outcome: str | None = None
    error: dict[str, Any] | None = None
    """Fails the step, with this `code` and `message`."""
    assigned: dict[str, Any] = {}
    """Variables that nodes nested in the step would have set."""

    def result(self) -> Result:
        if self.error is not None:
            raise StepError.from_json(self.error)
        return Result(self.output, self.outcome)


def stand_in_for(step: StepRecord, values: RunValues) -> StandIn | None:
    """They are named as steps are, and "lines[*]" serves every item of a map that has none of its own."""
    given = values.stand_ins.get(str(step.key))
    if given is None and step.item is not None:
        given = values.stand_ins.get(f"{step.node}[*]")
    return None if given is None else StandIn.model_validate(given)
