from typing import Self

from pydantic import Field, model_validator

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.expressions import Condition
from agent_nodes.fields import Outcome, Strict


class Case(Strict):
    when: Condition = Field(description="The condition to test.")
    outcome: Outcome = Field(description="The outcome if the condition is true.")


class ConditionNode(NodeType):
    """Choose an outcome, and pass the input on."""

    name = "condition"

    class Config(NodeConfig):
        when: Condition | None = Field(
            None, description="The condition to test. The outcome is `true` or `false`."
        )
        cases: list[Case] = Field(
            default_factory=list,
            description="Conditions to test in order. The first true one decides the outcome.",
        )
        default: Outcome = Field("default", description="The outcome if no case is true.")

        @model_validator(mode="after")
        def _has_one_form(self) -> Self:
            if (self.when is None) == (not self.cases):
                raise ValueError('A condition needs either "when" or "cases".')
            return self

    def outcomes(self, config: Config) -> list[str]:
        if config.when:
            return ["true", "false"]
        return list(dict.fromkeys([*(case.outcome for case in config.cases), config.default]))

    async def run(self, config: Config, step: Step) -> Result:
        if config.when:
            return Result(step.input, "true" if step.evaluate(config.when) else "false")
        holding = (case.outcome for case in config.cases if step.evaluate(case.when))
        return Result(step.input, next(holding, config.default))
