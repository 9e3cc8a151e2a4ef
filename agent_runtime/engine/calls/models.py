"""The call that takes one turn with a model: sends the conversation, and journals the reply and its cost."""

import asyncio
from itertools import takewhile

from agent_nodes.errors import StepError
from agent_nodes.models import ModelReply, ModelRequest
from agent_nodes.values import Json
from agent_runtime.engine.models import find_model
from agent_runtime.engine.policy import TURN, Needs
from agent_runtime.engine.replay import Replay
from resources.models.client import check_priced, price_unknown
from resources.store.call_kinds import CallKind
from resources.store.usage import Amounts

TEXT_EVERY_SECONDS = 0.1


class TextEvents:
    """Collects streamed text into a few events, so that each token does not cost a commit."""

    def __init__(self, replay: Replay, turn: str) -> None:
        self._replay = replay
        self._turn = turn
        self._pieces: list[str] = []

    def add(self, text: str) -> None:
        if not self._pieces:
            asyncio.get_running_loop().call_later(TEXT_EVERY_SECONDS, self.emit)
        self._pieces.append(text)

    def emit(self) -> None:
        if self._pieces:
            text, self._pieces = "".join(self._pieces), []
            self._replay.execution.journal.emit("text", self._replay.step, turn=self._turn, text=text)


async def call_model(replay: Replay, request: ModelRequest) -> ModelReply:
    execution, policy = replay.execution, replay.execution.policy
    call, is_new = replay.next_call(
        CallKind.MODEL, request.model_dump(mode="json", exclude_defaults=True), name=request.model
    )

    async def take_turn() -> Json:
        if money_cap := replay.clearance.money_cap:
            config, _ = find_model(execution.app, execution.run.organisation_id, request.model, policy)
            await asyncio.to_thread(check_priced, money_cap, request.model, config)
        reach = replay.clearance.reach
        # A turn that is repeated after a crash streams its text from the start, so it needs a new id.
        text = TextEvents(replay, f"{call.position}.{execution.journal.lease.epoch}")
        try:
            reply = await execution.shared.ask_model(
                execution.run.organisation_id, request, text.add, reach, policy
            )
        finally:
            text.emit()
        usage = reply.usage
        call.input_tokens, call.output_tokens, call.cost = usage.input_tokens, usage.output_tokens, usage.cost
        call.scripted = reply.scripted
        execution.journal.count(Amounts.of_turn(usage), request.model)
        for warning in reply.warnings:
            replay.log(warning)
        if limit := reply.message.results_cut_at:
            replay.log(f"To fit the model's context, tool results were cut to {limit:,} characters each.")
        if money_cap and usage.cost is None:
            why = "Its reply came without a price or a count of tokens"
            raise price_unknown(money_cap, request.model, why)
        if reply.problem is None:
            return reply.model_dump(mode="json")
        call.result = reply.model_dump(mode="json")
        raise StepError.from_json(reply.problem)

    if is_new and not policy.is_confidential:
        call.request = _what_is_new(request)
    try:
        needs = Needs((("model", request.model),), TURN)
        await replay.perform(call, is_new, take_turn, idempotent=True, needs=needs, has_own_timeout=True)
    except StepError:
        if call.result is None:
            raise
    return ModelReply.model_validate(call.result)


def _what_is_new(request: ModelRequest) -> Json:
    """Return the messages since the model's last reply. Storing every turn's whole history would be
    quadratic.
    """
    latest = list(takewhile(lambda message: message.role != "assistant", reversed(request.messages)))[::-1]
    messages = [message.model_dump(mode="json", exclude_defaults=True) for message in latest]
    return {"agent": request.agent, "instructions": request.instructions, "messages": messages}
