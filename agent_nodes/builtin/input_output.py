"""The nodes through which data enters a run, is reshaped, and leaves: `trigger`, `transform` and `output`."""

from typing import Self

from pydantic import Field, model_validator

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping, Template
from agent_nodes.fields import Name, NodeName, Strict
from agent_nodes.trigger_contract import Trigger


class TriggerNode(NodeType):
    """Begin the run. The output is the run's input."""

    name = "trigger"
    nestable = False

    class Config(NodeConfig):
        starts_on: list[Trigger] = Field(
            default_factory=list, description="What starts a run, besides a person or the API."
        )

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.input)


class TransformNode(NodeType):
    """Build a new value from the run's data."""

    name = "transform"

    class Config(NodeConfig):
        value: Mapping = Field(description="The value to output.")

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.evaluate(config.value))


class Failure(Strict):
    code: Name = Field(Name("failed"), description="The error's code, for programs.")
    message: Template = Field(description="What went wrong, for people.")


class OutputNode(NodeType):
    """Set the run's output, or fail the run. The output defaults to this node's input."""

    name = "output"
    nestable = False

    class Config(NodeConfig):
        value: Mapping | None = Field(None, description="The value to output.")
        include: list[NodeName] | None = Field(
            None,
            description="Return the outputs of these nodes, by id. Nodes that did not succeed are left out.",
        )
        fail: Failure | None = Field(None, description="Fail the run with this error.")

        @model_validator(mode="after")
        def _has_one_form(self) -> Self:
            if len(self.model_fields_set & {"value", "include", "fail"}) > 1:
                raise ValueError('An output takes only one of "value", "include" and "fail".')
            return self

    async def run(self, config: Config, step: Step) -> Result:
        if config.fail:
            raise StepError(config.fail.code, step.evaluate(config.fail.message))
        if config.include is not None:
            nodes = step.scope["nodes"]
            return Result({id: nodes[id]["output"] for id in config.include if "output" in nodes[id]})
        if "value" in config.model_fields_set:
            return Result(step.evaluate(config.value) if config.value else None)
        return Result(step.input)
