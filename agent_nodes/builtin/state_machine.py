"""The `state_machine` node, which moves between states until it reaches a final one."""

from collections.abc import Collection, Iterator
from typing import Annotated, Self

from pydantic import Field, ValidationError, ValidationInfo, field_validator, model_validator
from pydantic_core import InitErrorDetails

from agent_nodes.contract import NestedNode, NodeConfig, NodeType, Result, Step
from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.expressions import Condition
from agent_nodes.fields import Name, Sees, Strict
from agent_nodes.values import Json, to_text


class Transition(Strict):
    when: Annotated[Condition | None, Sees(("output", "visits"))] = Field(
        None,
        description="A condition, which can read the state's `output` and `visits.<state>`. Without "
        "one, the transition always matches.",
    )
    to: Name = Field(description="The next state.")


class State(Strict):
    do: NestedNode | None = Field(
        None,
        description="The node to run in this state, without an id. If omitted, the state passes its "
        "input on.",
    )
    transitions: list[Transition] = Field(
        default_factory=list, description="Where to go next. The first matching transition is followed."
    )
    final: bool = Field(False, description="Whether the machine ends after this state.")

    @model_validator(mode="after")
    def _ends_or_goes_on(self) -> Self:
        if self.final == bool(self.transitions):
            raise ValueError('A state needs either "transitions" or "final: true".')
        return self


class StateMachineNode(NodeType):
    """Loop through states, passing each one's output to the next. The output is the final state's."""

    name = "state_machine"

    class Config(NodeConfig):
        states: dict[Name, State] = Field(min_length=1, description="The states, by name.")
        initial: Name = Field(description="The first state. It receives this node's input.")
        max_transitions: int = Field(64, ge=1, description="The maximum number of transitions.")
        on_limit: Name | None = Field(
            None,
            description="A state to enter instead of failing, the first time that `max_transitions` is "
            "reached.",
        )

        @field_validator("states")
        @classmethod
        def _lead_to_states(cls, states: dict[Name, State]) -> dict[Name, State]:
            # Unlike a ValueError, this gives each problem its own location, and so its own line number.
            if problems := [
                InitErrorDetails(
                    type="value_error", loc=at, input=name, ctx={"error": _unknown_state(name, states)}
                )
                for at, name in _state_references(states)
                if name not in states
            ]:
                raise ValidationError.from_exception_data("states", problems)
            return states

        @field_validator("initial", "on_limit")
        @classmethod
        def _is_a_state(cls, name: Name | None, info: ValidationInfo) -> Name | None:
            if name is not None and "states" in info.data and name not in info.data["states"]:
                raise _unknown_state(name, info.data["states"])
            return name

    async def run(self, config: Config, step: Step) -> Result:
        name, value = config.initial, step.input
        visits = dict.fromkeys(map(str, config.states), 0)
        transitions_left, limit_state = config.max_transitions, config.on_limit
        while True:
            state = config.states[name]
            visits = visits | {str(name): visits[name] + 1}
            await step.checkpoint("state_machine_state", state=str(name), visits=visits, input=value)
            try:
                if state.do:
                    value = (await step.run_nested(state.do, value)).output
                if state.final:
                    return Result(value)
                next_state = _next_state(state, value, visits, step)
            except StepError as error:
                # Re-raise the same object: a retry uses it to identify the call that must be repeated.
                error.message = f'In the state "{name}": {error.message}'
                error.details = error.details | {"state": str(name)}
                raise
            if transitions_left:
                step.log(f'From "{name}" to "{next_state}".')
                name, transitions_left = next_state, transitions_left - 1
            elif limit_state:
                step.log(f'From "{name}" to "{limit_state}", at the limit of {config.max_transitions:,}.')
                name, transitions_left, limit_state = limit_state, config.max_transitions, None
            else:
                raise _too_many_transitions(name, config)


def _next_state(state: State, output: Json, visits: dict[str, int], step: Step) -> Name:
    for transition in state.transitions:
        if transition.when is None or step.evaluate(transition.when, output=output, visits=visits):
            return transition.to
    raise StepError(
        "no_transition",
        f'No transition matches. Add a last one without "when". The output was: {to_text(output):.200}',
    )


def _too_many_transitions(name: Name, config: StateMachineNode.Config) -> StepError:
    remedy = f'see that "{config.on_limit}" leads to an end' if config.on_limit else 'name one in "on_limit"'
    return StepError(
        "too_many_transitions",
        f'The machine is in "{name}" after {config.max_transitions:,} transitions, and has reached no final '
        f'state. Raise "max_transitions", or {remedy}.',
        details={"state": str(name)},
    )


def _state_references(states: dict[Name, State]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    for name, state in states.items():
        for index, transition in enumerate(state.transitions):
            at = (str(name), "transitions", index)
            yield (*at, "to"), transition.to
            for root, key in sorted(transition.when.references if transition.when else (), key=str):
                if root == "visits" and key is not None:
                    yield (*at, "when"), key


def _unknown_state(name: str, states: Collection[str]) -> ValueError:
    hint = did_you_mean(name, states) or f" Choose from: {', '.join(states):.500}."
    return ValueError(f'There is no state "{name:.140}".{hint}')
