"""The `decision` node, which asks a person, a key or an agent to choose an outcome."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from agent_nodes.contract import (
    MAX_DURATION_SECONDS,
    TIMEOUT,
    Answer,
    Decider,
    NodeConfig,
    NodeType,
    Question,
    Result,
    Step,
)
from agent_nodes.conversation import converse
from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.expressions import Mapping, Template
from agent_nodes.fields import AgentName, Outcome
from agent_nodes.forms import REJECTING_OUTCOMES, Form, evaluate_form
from agent_nodes.questions import Approvers, Notify
from agent_nodes.read_only import read_only_problem, restore_read_only
from agent_nodes.schemas import violations
from agent_nodes.values import Json, as_names, to_text


class By(Approvers):
    agent: AgentName | None = Field(None, description="The agent that answers.")


class DecisionNode(NodeType):
    """Ask a person, a key or an agent to choose an outcome."""

    name = "decision"

    class Config(NodeConfig):
        question: Template = Field(description="What to ask.")
        outcomes: list[Outcome] = Field(min_length=1, description="The possible answers.")
        by: Literal["human", "sender"] | By = Field(
            "human",
            description="Who may answer: `human` for any person, `sender` for whoever sent the run's form, "
            "or an object with `humans`, `key` or `agent`.",
        )
        fields: Form | None = Field(
            None,
            description="A form to fill in with the answer. A limit may be a path, as in "
            "`maximum: $.input.amount`.",
        )
        values: Mapping | None = Field(None, description="The form's initial values.")
        quorum: int = Field(
            1, ge=1, description="How many people must choose the same outcome with the same form values."
        )
        people: Mapping | None = Field(
            None,
            description="Each person's email addresses and chat ids, by name, so that a quorum counts each "
            "person once.",
        )
        deadline_seconds: float | None = Field(
            None, gt=0, le=MAX_DURATION_SECONDS, description="How long to wait for the answer."
        )
        on_deadline: Outcome | None = Field(
            None, description="The outcome when the deadline passes. Defaults to `timeout`."
        )
        notify: list[Notify] = Field(default_factory=list, description="Notices, reminders and escalation.")

        @model_validator(mode="after")
        def _fields_go_together(self) -> Self:
            if len(set(self.outcomes)) < len(self.outcomes):
                raise ValueError("An outcome is listed twice.")
            if self.on_deadline is not None and self.deadline_seconds is None:
                raise ValueError('"on_deadline" needs "deadline_seconds".')
            if self.on_deadline not in (None, TIMEOUT, *self.outcomes):
                hint = did_you_mean(str(self.on_deadline), self.outcomes)
                raise ValueError(f'"on_deadline" is "{self.on_deadline}", which is not an outcome.{hint}')
            if self.quorum > 1 and isinstance(self.by, By) and not self.by.humans:
                raise ValueError("A quorum needs several people, not a key or an agent.")
            if self.quorum > 1 and self.by == "sender":
                raise ValueError("A quorum needs several people, but a form has one sender.")
            named = self.by.humans.source if isinstance(self.by, By) and self.by.humans else None
            if isinstance(named, list) and len(named) < self.quorum:
                raise ValueError(f"The quorum is {self.quorum}, but fewer people are asked.")
            return self

    def outcomes(self, config: Config) -> list[str]:
        times_out = config.deadline_seconds is not None and config.on_deadline in (None, TIMEOUT)
        return list(dict.fromkeys([*config.outcomes, *([TIMEOUT] if times_out else [])]))

    async def run(self, config: Config, step: Step) -> Result:
        question = _build_question(config, step)
        given = await _ask_agent(question, step) if question.kind == "agent" else None
        answer = await step.ask(question, given) or _deadline_answer(config, question, step)
        return Result(answer.model_dump() | {"input": step.input}, answer.outcome)


def _build_question(config: DecisionNode.Config, step: Step) -> Question:
    values = step.evaluate(config.values) if config.values else {}
    if not isinstance(values, dict):
        raise StepError("type_mismatch", f'"values" must give an object, but gave: {to_text(values):.100}')
    question = Question(
        text=step.evaluate(config.question),
        outcomes=config.outcomes,
        form=config.fields and evaluate_form(config.fields, step.evaluate),
        values=values,
        quorum=config.quorum,
        people=_read_people(step.evaluate(config.people)) if config.people else {},
        deadline_seconds=config.deadline_seconds,
    )
    if config.deadline_seconds is not None:
        question.fails_at_deadline = (
            not step.has_edge(TIMEOUT)
            if config.on_deadline is None
            else bool(_deadline_violations(config, question))
        )
        if not question.fails_at_deadline:
            question.on_deadline = TIMEOUT if config.on_deadline is None else config.on_deadline
    question.notices = [notify.notice(question.text, step.evaluate) for notify in config.notify]
    if config.by == "sender":
        question.kind = "sender"
    elif isinstance(by := config.by, By):
        question.kind = "agent" if by.agent else "key" if by.key else "human"
        named = by.humans or by.key
        question.names = as_names(step.evaluate(named), "by") if named else [str(by.agent)]
        if len(question.names) < config.quorum:
            raise StepError("no_quorum", f"The quorum is {config.quorum}, but fewer people are asked.")
    return question


def _read_people(given: Json) -> dict[str, list[str]]:
    if not isinstance(given, dict):
        wanted = 'an object such as {"ada": ["ada@example.com"]}'
        raise StepError("type_mismatch", f'"people" must give {wanted}, but gave: {to_text(given):.100}')
    return {name: as_names(addresses, f"people.{name}") for name, addresses in given.items()}


async def _ask_agent(question: Question, step: Step) -> Answer:
    properties: dict[str, Any] = {
        "comment": {"type": "string", "description": "Your reason, in a sentence."},
        "outcome": {"type": "string", "enum": question.outcomes},
    }
    schema = {"type": "object", "properties": properties, "required": ["outcome"]}
    message = question.text
    if question.form:
        properties["fields"] = {"type": "object", **question.form}
        # The form's `$ref`s resolve from the root of this schema, so its definitions must be there.
        schema |= {name: question.form[name] for name in ("$defs", "definitions") if name in question.form}
        message += f"\n\nThe form now holds: {to_text(question.values)}"
        if set(question.form.get("required", ())) - set(question.values):
            schema["required"] = ["outcome", "fields"]
    name = question.names[0]
    reply = await converse(step, step.agent(name), message, name=name, output_schema=schema)
    fields = question.values
    if form := question.form:
        fields = restore_read_only(form, question.values, fields | reply.get("fields", {}))
        if problem := read_only_problem(form, question.values, fields):
            raise StepError("invalid_fields", f'The agent chose "{reply["outcome"]}", but {problem}.')
    # The reply's schema covers only the edits. A value that the agent left alone may be over its limit.
    broken = violations(fields, question.form) if question.form else []
    if broken and reply["outcome"].casefold() not in REJECTING_OUTCOMES:
        problem = f"the fields do not fit the form: {'; '.join(broken)}"
        raise StepError("invalid_fields", f'The agent chose "{reply["outcome"]}", but {problem}.')
    return Answer(
        outcome=reply["outcome"],
        by=Decider(kind="agent", name=name),
        comment=reply.get("comment"),
        fields=fields,
    )


def _deadline_violations(config: DecisionNode.Config, question: Question) -> list[str]:
    """Return why the deadline may not choose its outcome: it must not approve what no person could.

    Empty fields do not count, since nobody is there to fill them in.
    """
    outcome = config.on_deadline
    if not question.form or outcome in (None, TIMEOUT) or str(outcome).casefold() in REJECTING_OUTCOMES:
        return []
    filled = {name: value for name, value in question.values.items() if value not in (None, "", [])}
    return [each for each in violations(filled, question.form) if not each.endswith("a required property")]


def _deadline_answer(config: DecisionNode.Config, question: Question, step: Step) -> Answer:
    """Return the default answer, with the form's initial values: edits that lack a quorum must not apply."""
    if question.on_deadline is None:
        message = f"Nobody answered within {question.deadline_seconds:.15g} s."
        if broken := "; ".join(_deadline_violations(config, question)):
            message += f' "{config.on_deadline}" needs values that fit the form: {broken}.'
        raise StepError("deadline_passed", message)
    step.log(f'The deadline passed, so the outcome is "{question.on_deadline}".')
    return Answer(
        outcome=question.on_deadline, by=Decider(kind="deadline", name=None), fields=question.values
    )
