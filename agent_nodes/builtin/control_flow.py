"""The nodes that choose a branch, join branches, and repeat a node: `condition`, `merge` and `map`."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from agent_nodes.contract import Join, NestedNode, NodeConfig, NodeType, Result, Step
from agent_nodes.errors import StepError
from agent_nodes.expressions import Condition, Mapping
from agent_nodes.fields import Outcome, Sees, Strict
from agent_nodes.values import to_text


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


class MergeNode(NodeType):
    """Join branches. The output combines the values of the edges taken so far."""

    name = "merge"
    nestable = False

    class Config(NodeConfig):
        mode: Literal["all", "any", "count"] = Field(
            "all",
            description="When to continue: after all branches, after the first edge is taken, or after "
            "`count` edges are taken.",
        )
        count: int | None = Field(
            None, ge=1, description="How many edges must be taken, in the mode `count`."
        )
        cancel_rest: bool = Field(
            True, description="When continuing early, cancel the nodes that lead only to this merge."
        )

        @model_validator(mode="after")
        def _count_goes_with_its_mode(self) -> Self:
            if (self.mode == "count") != (self.count is not None):
                raise ValueError('"mode: count" and "count" go together.')
            return self

    def join(self, config: Config) -> Join:
        if config.mode == "all":
            return Join()
        return Join(config.count or 1, config.cancel_rest)

    async def run(self, config: Config, step: Step) -> Result:
        return Result(step.input)


class MapNode(NodeType):
    """Run a node once for each item of a list. The output is the results, in the order of the items."""

    name = "map"
    nestable = False

    class Config(NodeConfig):
        items: Mapping = Field(description="The list to process.")
        each: Annotated[NestedNode, Sees(("item", "index"))] = Field(
            description="The node to run for each item, without an id. Its input is the item."
        )
        concurrency: int = Field(
            5,
            ge=1,
            description="How many items may be in progress at once, including items that are waiting.",
        )
        on_item_error: Literal["fail", "continue"] = Field(
            "fail",
            description="Whether a failed item fails the map. With `continue`, its result is `{error: "
            "{code, message}}`.",
        )

    def each(self, config: Config) -> NodeConfig:
        return config.each

    async def run(self, config: Config, step: Step) -> Result:
        items = step.evaluate(config.items)
        if not isinstance(items, list):
            raise StepError("not_a_list", f'"items" must give a list, but gave: {to_text(items):.100}')
        results = await step.map(items, config.concurrency, stop_on_error=config.on_item_error == "fail")
        return Result([{"error": r.to_json()} if isinstance(r, StepError) else r for r in results])
