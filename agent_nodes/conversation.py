"""The agent loop: call the model, run the tools that it asks for, and repeat until it answers.

Every built-in node that uses a model goes through `converse`. It keeps no state outside the step's journal,
so a replay after a wait or a crash rebuilds the same conversation.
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

MAX_CORRECTIONS = 2
"""How often a model is asked again after a reply that does not match the output schema."""

TOO_MANY_TURNS = "too_many_turns"

FATAL_TOOL_ERRORS = (
    frozenset({"interrupted", "replay_diverged", "missing_secret", "limit_exceeded"}) | REFUSALS
)
"""The codes of tool errors that fail the step. Other errors are shown to the model, as a result."""


class BudgetSpentError(StepError):
    """This step's budget is used up.

    It has its own class because a child run can fail with the same code, and the agent may recover from that.
    """


@dataclass
class Budget:
    """A token limit shared by several agents.

    Parallel branches can share it, even though a replay counts their turns in a different order. The total
    only grows, so a replay can be stopped earlier only in a step that would have been stopped anyway.
    """

    limit_tokens: int | None = None
    spent_tokens: int = 0

    def spend(self, usage: Usage) -> None:
        self.spent_tokens += usage.input_tokens + usage.output_tokens

    def check(self) -> None:
        """Raise `BudgetSpentError` if no tokens are left for another turn."""
        if self.limit_tokens is not None and self.spent_tokens >= self.limit_tokens:
            raise BudgetSpentError(
                "budget_exceeded",
                f"The agents have used {self.spent_tokens:,} tokens and are not done; the budget is "
                f'{self.limit_tokens:,}. Raise "budget_tokens", or narrow the goal.',
            )


@dataclass(frozen=True)
class Action:
    """A tool that the node implements itself, such as delegating. `perform` is passed validated input."""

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
    """Return the agent's answer: text, or a value that matches the output schema if there is one.

    `output_schema` overrides the agent's own. `name` labels the agent's turns in the journal.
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
            # Only invalid output is worth correcting. A truncated reply would hit the same token limit again,
            # and a refusal should stand.
            if reply.problem["code"] != INVALID_OUTPUT or corrections == MAX_CORRECTIONS or not turns_left:
                raise StepError.from_json(reply.problem, retryable=True)
            corrections += 1
            request = _with_correction(request, reply.message, reply.problem["message"])
            if corrections == MAX_CORRECTIONS and not request.require_tool:
                # A small model may follow a schema only if its server enforces it, which rules out tools.
                request = request.model_copy(update={"forbid_tools": True})
        elif not calls:
            return reply.output
        elif turns_left:  # On the last turn, skip the tools: the model could never read their results.
            budget.check()
            so_far = [*request.messages, reply.message]
            results = await step.parallel(
                [partial(_tool_result, call, agent.tools, offered, so_far) for call in calls]
            )
            request = _with_results(request, reply.message, results)
    raise StepError(
        TOO_MANY_TURNS,
        f"The agent was still calling tools in turn {agent.max_turns}, its last. "
        'Raise its "max_turns", or say in its instructions when to stop.',
    )


def _with_correction(request: ModelRequest, invalid: Message, reason: str) -> ModelRequest:
    # Providers reject an empty message.
    rejected = Message(role="assistant", text=invalid.text.strip() or "(nothing)")
    correction = Message(role="user", text=f"{reason}\nReply again, and put that right.")
    return request.model_copy(update={"messages": [*request.messages, rejected, correction]})


def _with_results(request: ModelRequest, asked: Message, results: list[Message]) -> ModelRequest:
    offered = {tool.name for tool in request.tools}
    called_one = any(call.tool in offered and not call.malformed for call in asked.tool_calls)
    return request.model_copy(
        update={
            "messages": [*request.messages, asked, *results],
            "require_tool": request.require_tool and not called_one,
        }
    )


async def _tool_result(
    call: ToolCall, tools: Sequence[str], actions: Mapping[str, Action], so_far: list[Message], step: Step
) -> Message:
    try:
        result = await _call_tool(call, tools, actions, so_far, step)
    except StepError as error:
        # Never show the model an unknown outcome: told that a payment timed out, it might pay again.
        if error.outcome_unknown or error.code in FATAL_TOOL_ERRORS or isinstance(error, BudgetSpentError):
            raise
        result = {"error": error.to_json()}
    return Message(role="tool", text=to_text(result), answers=call)


async def _call_tool(
    call: ToolCall, tools: Sequence[str], actions: Mapping[str, Action], so_far: list[Message], step: Step
) -> Json:
    # The step can call every tool of the workflow, but the agent may use only its own.
    if call.tool not in (offered := [*tools, *actions]):
        raise StepError("unknown_tool", f'You have no tool "{call.tool}".{did_you_mean(call.tool, offered)}')
    if call.malformed:
        raise StepError("invalid_input", call.malformed)
    if call.tool not in actions:
        return await step.call_tool(call.tool, call.input, by_agent=True, conversation=so_far)
    action = actions[call.tool]
    if broken := "; ".join(violations(call.input, action.tool.input_schema)):
        raise StepError("invalid_input", f'The input does not fit the tool "{call.tool}": {broken}.')
    return await action.perform(step, call.input)
