"""The `orchestrator` node, in which one agent delegates tasks to others."""

from collections.abc import Awaitable
from functools import partial
from typing import Self

from pydantic import Field, model_validator

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.conversation import TOO_MANY_TURNS, Action, Budget, converse
from agent_nodes.errors import StepError
from agent_nodes.expressions import Template
from agent_nodes.fields import AgentName, ToolName, WorkflowName
from agent_nodes.models import ToolDescription
from agent_nodes.values import Json, to_text

TASK_SCHEMA = {
    "type": "object",
    "properties": {"task": {"type": "string", "description": "The task, with all that is needed to do it."}},
    "required": ["task"],
    "additionalProperties": False,
}


class OrchestratorNode(NodeType):
    """Let an agent pursue a goal with tools, agents and workflows. The output is `{result, delegations}`."""

    name = "orchestrator"

    class Config(NodeConfig):
        agent: AgentName = Field(description="The lead agent, which plans the work and writes the result.")
        goal: Template | None = Field(
            None, description="The goal to achieve. Defaults to the input, as text."
        )
        participants: list[AgentName] = Field(
            default_factory=list, description="Agents that the lead agent may delegate tasks to."
        )
        tools: list[ToolName] = Field(
            default_factory=list, description="Tools that the lead agent may call in addition to its own."
        )
        workflows: list[WorkflowName] = Field(
            default_factory=list, description="Workflows that the lead agent may start."
        )
        require_tool: bool = Field(
            False,
            description="Whether the lead agent must use a tool, participant or workflow before it answers.",
        )
        max_steps: int = Field(
            20, ge=1, description="The maximum number of turns for the lead agent. Replaces its `max_turns`."
        )
        budget_tokens: int | None = Field(
            None,
            ge=1,
            description="No new turn begins once the lead agent and the participants have used this many "
            "tokens.",
        )

        @model_validator(mode="after")
        def _can_call_a_required_tool(self) -> Self:
            if self.require_tool and (
                self.max_steps < 2 or not (self.participants + self.workflows or self.tools)
            ):
                raise ValueError(
                    '"require_tool" needs "participants", "tools" or "workflows", and at least 2 "max_steps".'
                )
            return self

    async def run(self, config: Config, step: Step) -> Result:
        own = step.agent(config.agent)
        agent = own.model_copy(
            update={
                "tools": [*own.tools, *config.tools],
                "require_tool": own.require_tool or config.require_tool,
                "max_turns": config.max_steps,
            }
        )
        goal = step.evaluate(config.goal) if config.goal else to_text(step.input)
        team = _Team(Budget(config.budget_tokens))
        actions = [team.participant(str(name), step) for name in dict.fromkeys(config.participants)]
        actions += [
            team.workflow(await step.describe_workflow(name)) for name in dict.fromkeys(config.workflows)
        ]
        try:
            result = await converse(step, agent, goal, name=config.agent, actions=actions, budget=team.budget)
        except StepError as error:
            if error.code != TOO_MANY_TURNS:
                raise
            raise StepError(
                "too_many_steps",
                f"The orchestrator had no result in step {config.max_steps}, its last. "
                'Raise "max_steps", or say in the goal when to stop.',
            ) from None
        return Result({"result": result, "delegations": team.delegations})


class _Team:
    """Presents agents and workflows to the orchestrator as tools, and records each delegation."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.delegations: list[dict[str, Json]] = []

    def participant(self, name: str, step: Step) -> Action:
        about = f'Give the agent "{name}" a task, and get its answer. {step.agent(name).description or ""}'
        tool = ToolDescription(
            name=f"delegate_to_{name}", description=about.strip(), input_schema=TASK_SCHEMA
        )
        return Action(tool, partial(self._delegate, name))

    def workflow(self, child: ToolDescription) -> Action:
        about = f'Run the workflow "{child.name}" with this input, and get its output. {child.description}'
        tool = child.model_copy(update={"name": f"start_{child.name}", "description": about.strip()})
        return Action(tool, partial(self._start, child.name))

    async def _delegate(self, name: str, step: Step, input: Json) -> Json:
        task = input["task"]

        async def work() -> Json:
            await step.checkpoint("agent_based_delegation", agent=name, task=task)
            step.log(f'Delegated to "{name}": {task:.200}')
            return await converse(step, step.agent(name), task, name=name, budget=self.budget)

        return await self._record({"agent": name, "task": task}, work())

    async def _start(self, name: str, step: Step, input: Json) -> Json:
        work = step.run_child(name, input, started_via="agent")
        return await self._record({"workflow": name, "input": input}, work)

    async def _record(self, delegation: dict[str, Json], work: Awaitable[Json]) -> Json:
        # Append before awaiting, so that the order is stable: a replay may finish parallel work in a
        # different order.
        self.delegations.append(delegation)
        try:
            delegation["result"] = await work
        except StepError as error:
            delegation["error"] = error.to_json()
            raise
        return delegation["result"]
