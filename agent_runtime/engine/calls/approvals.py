"""The approval that a tool's call waits for. It is an ordinary decision, journaled just before the call.

One approval stands for one call. The journal gives it back to a replay or a retry of that call, and those
repeat no effect. A restart that is about to make the call again has to ask again.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from agent_nodes.contract import Answer, ConversationEntry, ProposedCall, Question, Step
from agent_nodes.errors import StepError
from agent_nodes.expressions import Expression
from agent_nodes.forms import Schema, evaluate_form, narrow
from agent_nodes.models import Message
from agent_nodes.questions import Approval, Approvers
from agent_nodes.values import Json, as_names, digest, shorten, to_json_text
from agent_runtime.engine.calls.decisions import open_decision, wait_for_answer
from agent_runtime.engine.replay import Replay
from resources.store.call_kinds import CallKind
from resources.store.records import CallRecord

APPROVE, REJECT = "approve", "reject"
WHOLE_INPUT = "input"
"""The form's only field, if the tool's input is not an object."""

# Each decision stores its own copy of the conversation, and the inbox loads many at once.
MAX_ENTRIES = 30
MAX_ENTRY_CHARACTERS = 4_000
MAX_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class Approved:
    input: Json
    """What to call the tool with."""
    edit: dict[str, Json] | None = None
    """If the approver changed the input: what the caller is told about that."""


@dataclass(frozen=True)
class ApprovalRequest:
    replay: Replay
    step: Step
    tool: str
    config: Approval
    input: Json
    conversation: Sequence[Message]

    def is_needed(self) -> bool:
        try:
            return self.config.when is None or bool(self._evaluate(self.config.when))
        except StepError as error:
            # Any other error, such as a time limit, might not recur in a replay.
            if error.code not in ("missing_value", "type_mismatch"):
                raise
            self.replay.log(f'"{self.tool}" needs approval, because its "when" failed: {error.message}')
            return True

    async def wait(self, schema: Schema | None) -> Approved:
        """Return the input that was approved. Raise `StepError` after a rejection or the deadline."""
        replay = self.replay
        # The question is left out of the digest. In a restart it may read differently, for the same call.
        call, is_new = replay.next_call(CallKind.DECISION, self.input, name=f'Approval of "{self.tool}"')
        if is_new:
            # The last restart asked again, and ended without an answer.
            if approved := replay.recorded(_approved_key(call)):
                open_decision(replay, call, self._repeated_question(approved.result))
            open_decision(replay, call, self._question(self.input, self._form(schema)))
        answer = self._require_approval(await wait_for_answer(replay, call))
        input = answer.fields if isinstance(self.input, dict) else answer.fields[WHOLE_INPUT]
        if call.position < replay.step.position and replay.is_caught_up:
            self._ask_again(call, input)
        if digest(input) == digest(self.input):
            return Approved(self.input)
        note = "The approver changed your arguments. The tool was called with these instead."
        return Approved(input, {"note": note, "input": input} | _who_and_why(answer))

    def _ask_again(self, earlier: CallRecord, input: Json) -> None:
        """Replace an approval from before a restart, whose call did not finish.

        The input is fixed. With another one the call would get a new idempotency key, or a new child run,
        and could repeat what the earlier call has done.
        """
        earlier.discarded = True
        self.replay.execution.journal.save_call(earlier)
        if not self.replay.recorded(key := _approved_key(earlier)):
            self.replay.succeed(self.replay.new_call(key, CallKind.APPROVED), input)
        call = self.replay.new_call(earlier.key, CallKind.DECISION, earlier.digest, earlier.name)
        open_decision(self.replay, call, self._repeated_question(input))

    def _repeated_question(self, input: Json) -> Question:
        fixed = {name: {"readOnly": True} for name in _as_values(input)}
        note = "This call was approved before and did not finish. It may have taken effect. "
        return self._question(input, {"properties": fixed, "additionalProperties": False}, note)

    def _require_approval(self, given: Json) -> Answer:
        if given is None:
            message = f'Nobody approved the call of "{self.tool}" in time, so it was not made.'
            raise StepError("deadline_passed", message)
        answer = Answer.model_validate(given)
        if answer.outcome != APPROVE:
            why = f" Their comment: {answer.comment}" if answer.comment else ""
            message = f'{answer.by.name} rejected the call of "{self.tool}", so it was not made.{why}'
            raise StepError("rejected", message, details=_who_and_why(answer))
        return answer

    def _form(self, schema: Schema | None) -> Schema:
        schema = schema or {}
        if not isinstance(self.input, dict):
            # A `$ref` resolves from the root of the form, so the definitions must be there.
            shared = {name: schema[name] for name in ("$defs", "definitions") if name in schema}
            whole = {"properties": {WHOLE_INPUT: schema}, "required": [WHOLE_INPUT]}
            schema = whole | {"additionalProperties": False} | shared
        return narrow(schema, evaluate_form(self.config.fields or {}, self._evaluate), _as_values(self.input))

    def _question(self, input: Json, form: Schema, note: str = "") -> Question:
        config, quoted = self.config, to_json_text(input)
        default = f'Call "{self.tool}" with {shorten(quoted, MAX_QUOTED_CHARACTERS)}?'
        # A sealed workflow's messages would show its prompts.
        entries = [] if self.replay.execution.policy.is_confidential else _entries(self.conversation)
        question = Question(
            text=note + (self._evaluate(config.question) if config.question else default),
            outcomes=[APPROVE, REJECT],
            form=form,
            values=_as_values(input),
            deadline_seconds=config.deadline_seconds,
            call=ProposedCall(
                tool=self.tool, conversation=entries[-MAX_ENTRIES:], left_out=len(entries[:-MAX_ENTRIES])
            ),
        )
        if isinstance(config.by, Approvers) and (named := config.by.humans or config.by.key):
            question.kind = "key" if config.by.key else "human"
            question.names = as_names(self._evaluate(named), "by")
        question.notices = [notify.notice(question.text, self._evaluate) for notify in config.notify]
        for notice in question.notices:
            # A chat's button approves without opening the form, so the notice has to show all of the input.
            if quoted not in notice.text:
                notice.text += f'\n\nThe input of "{self.tool}":\n{to_json_text(input, indent=2)}'
            if note not in notice.text:
                notice.text = note + notice.text
        return question

    def _evaluate(self, expression: Expression[Json]) -> Json:
        return self.step.evaluate(expression, input=self.input)


def _approved_key(decision: CallRecord) -> str:
    return f"{decision.key}:{CallKind.APPROVED}:{decision.digest}"


def _as_values(input: Json) -> dict[str, Json]:
    return input if isinstance(input, dict) else {WHOLE_INPUT: input}


def _who_and_why(answer: Answer) -> dict[str, Json]:
    return {"by": answer.by.name, "comment": answer.comment}


def _entries(conversation: Sequence[Message]) -> list[ConversationEntry]:
    return list(chain.from_iterable(map(_entries_of, conversation)))


def _entries_of(message: Message) -> list[ConversationEntry]:
    said = "\n".join([message.text, *(f"[Attached: {file.name}]" for file in message.attachments)]).strip()
    speaker = f"Result of {message.answers.tool}" if message.answers else message.role.capitalize()
    parts = [(speaker, said)] if said else []
    parts += [
        (f"Assistant asks to call {call.tool}", to_json_text(call.input)) for call in message.tool_calls
    ]
    return [ConversationEntry(title=title, text=shorten(text, MAX_ENTRY_CHARACTERS)) for title, text in parts]
