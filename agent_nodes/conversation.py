"""An agent's turns, from a message to an answer.

A step is entered again after a wait or a crash, so all here follows from what `step` answers.

A number of tokens that several agents spend from.
"""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from agent_nodes.contract import Step
from agent_nodes.errors import REFUSALS, StepError, did_you_mean
from agent_nodes.files import File
from agent_nodes.models import INVALID_OUTPUT, Agent, Message, ModelRequest, ToolCall, ToolDescription, Usage
from agent_nodes.schemas import violations
from agent_nodes.values import Json, to_text

MOST_CORRECTIONS = 2
TOO_MANY_TURNS = "too_many_turns"

BEYOND_MENDING = frozenset({"interrupted", "replay_diverged", "missing_secret", "limit_exceeded"}) | REFUSALS
"""Tool errors that fail the step, and do not go back to the model."""


class BudgetSpentError(StepError):
    """Told apart by its class, since a child run's error may have the same code and is not the end."""


@dataclass
class Budget:
    """Parallel branches may share one, although a replay counts their turns in another order.

    The count only grows, so a replay that is refused sooner belongs to a step that would be refused anyway.
    """

    most_tokens: int | None = None
    spent_tokens: int = 0

    def spend(self, usage: Usage) -> None:
        self.spent_tokens += usage.input_tokens + usage.output_tokens

    def check(self) -> None:
        """Refuse to go on if nothing is left for another turn."""
        if self.most_tokens is not None and self.spent_tokens >= self.most_tokens:
            raise BudgetSpentError(
                "budget_exceeded",
                f"The agents have used {self.spent_tokens:,} tokens and are not done; the budget is "
                f'{self.most_tokens:,}. Raise "budget_tokens", or narrow the goal.',
            )


@dataclass(frozen=True)
class Action:
    """What a model sees as one more tool, and a node carries out itself. `perform` gets a valid input."""

    tool: ToolDescription
    perform: Callable[[Step, Json], Awaitable[Json]]


async def converse(
    step: Step,
    agent: Agent,
    message: str,
    *,
    name: str | None = None,
    output_schema: dict[str, Any] | None = None,
    attachments: Sequence[File] = (),
    history: Sequence[Message] = (),
    actions: Sequence[Action] = (),
    budget: Budget | None = None,
) -> Json:
    """Return the agent's text, or a value that is valid for `output_schema`, else for the agent's own.

    `name` is the agent's, under which its turns are journaled.
    """
    budget = budget or Budget()
    offered = {action.tool.name: action for action in actions}
    if clash := next((tool for tool in agent.tools if tool in offered), None):
        raise StepError("name_conflict", f'The node gives the agent a tool "{clash}" itself. Rename yours.')
    tools = [await step.describe_tool(tool) for tool in dict.fromkeys(agent.tools)]
    request = ModelRequest(
        model=agent.model or "default",
        agent=name,
        instructions=step.evaluate(agent.instructions) if agent.instructions else None,
        messages=[*history, Message(role="user", text=message, attachments=list(attachments))],
        tools=[*tools, *(action.tool for action in actions)],
        require_tool=agent.require_tool,
        output_schema=agent.output_schema if output_schema is None else output_schema,
        temperature=agent.temperature,
        max_tokens=agent.max_tokens,
    )
    corrections = 0
    for turns_left in reversed(range(agent.max_turns)):
        budget.check()
        reply = await step.call_model(request)
        budget.spend(reply.usage)
        calls = reply.message.tool_calls
        if reply.problem:
            # The same limit would cut off a second reply, and a refusal is not to be argued with.
            if reply.problem["code"] != INVALID_OUTPUT or corrections == MOST_CORRECTIONS or not turns_left:
                raise StepError.from_json(reply.problem, retryable=True)
            corrections += 1
            request = _with_correction(request, reply.message, reply.problem["message"])
            if corrections == MOST_CORRECTIONS and not request.require_tool:
                # A small model may keep to a schema only when its server makes it.
                request = request.model_copy(update={"forbid_tools": True})
        elif not calls:
            return reply.output
        elif turns_left:  # With no turn left to read a result in, a tool's effect would be for nothing.
            budget.check()
            results = await step.parallel([partial(_answer, call, agent.tools, offered) for call in calls])
            request = _with_results(request, reply.message, results)
    raise StepError(
        TOO_MANY_TURNS,
        f"The agent was still calling tools in turn {agent.max_turns}, its last. "
        'Raise its "max_turns", or say in its instructions when to stop.',
    )


def _with_correction(request: ModelRequest, invalid: Message, why: str) -> ModelRequest:
    # Providers refuse an empty message.
    said = Message(role="assistant", text=invalid.text.strip() or "(nothing)")
    correction = Message(role="user", text=f"{why}\nReply again, and put that right.")
    return request.model_copy(update={"messages": [*request.messages, said, correction]})


def _with_results(request: ModelRequest, asked: Message, results: list[Message]) -> ModelRequest:
    offered = {tool.name for tool in request.tools}
    called_one = any(call.tool in offered and not call.malformed for call in asked.tool_calls)
    return request.model_copy(
        update={
            "messages": [*request.messages, asked, *results],
            "require_tool": request.require_tool and not called_one,
        }
    )


async def _answer(call: ToolCall, tools: Sequence[str], actions: Mapping[str, Action], step: Step) -> Message:
    try:
        result = await _call_tool(call, tools, actions, step)
    except StepError as error:
        # Told that a payment had timed out, a model might well pay again.
        if error.outcome_unknown or error.code in BEYOND_MENDING or isinstance(error, BudgetSpentError):
            raise
        result = {"error": error.to_json()}
    return Message(role="tool", text=to_text(result), answers=call)


async def _call_tool(call: ToolCall, tools: Sequence[str], actions: Mapping[str, Action], step: Step) -> Json:
    # The step can reach every tool of the workflow, and the agent may have only its own.
    if call.tool not in (offered := [*tools, *actions]):
        raise StepError("unknown_tool", f'You have no tool "{call.tool}".{did_you_mean(call.tool, offered)}')
    if call.malformed:
        raise StepError("invalid_input", call.malformed)
    if call.tool not in actions:
        return await step.call_tool(call.tool, call.input, by_agent=True)
    action = actions[call.tool]
    if broken := "; ".join(violations(call.input, action.tool.input_schema)):
        raise StepError("invalid_input", f'The input does not fit the tool "{call.tool}": {broken}.')
    return await action.perform(step, call.input)
