"""The calls of `Step.chat`: reading the history of the run's conversation, and handing that over.

The conversation is the one in the run's `origin`, which only `services.chats` sets. The `conversation` in the
input counts for nothing, since whoever may start the workflow could name someone else's.
"""

from contextlib import suppress

from pydantic import ValidationError

from agent_nodes.chat import ChatMessage
from agent_nodes.errors import StepError
from agent_nodes.models import Message
from agent_nodes.values import Json
from agent_runtime.engine.conversations import chat_config, move_conversation, read_history
from agent_runtime.engine.replay import Replay
from resources.store import locks
from resources.store.call_kinds import CallKind
from resources.store.database import Connection
from resources.store.visitors import find_conversation

INPUT_FIELDS = {"text", "attachments", "conversation", "user"}
LONGEST_REASON = 2_000


class JournaledChat:
    """The engine's implementation of `Chat`."""

    def __init__(self, replay: Replay, input: Json) -> None:
        self._replay = replay
        self._input = input
        self._execution = replay.execution
        self._journal = replay.execution.journal
        self._origin: Json = (self._journal.values.origin or {}).get("chat")

    @property
    def message(self) -> ChatMessage | None:
        input = self._input
        # Another of the workflow's triggers may have started the run, with an input that has a `text` too.
        if chat_config(self._execution.workflow) and isinstance(input, dict) and set(input) <= INPUT_FIELDS:
            with suppress(ValidationError):
                return ChatMessage.model_validate(input)
        return None

    async def history(self, most_messages: int) -> list[Message]:
        # A child run and a map's item do a part of the work, and are told what they need in their input.
        if not self._origin or self._execution.run.depth or self._replay.step.item is not None:
            return []
        conversation, message = self._origin["conversation"], self._origin["message"]

        def read(db: Connection) -> Json:
            history = read_history(db, conversation, message, most_messages)
            return [each.model_dump(mode="json", exclude_defaults=True) for each in history]

        call, is_new = self._replay.next_call(CallKind.THREAD, most_messages, name="conversation")
        if is_new:
            self._replay.succeed(call, await self._journal.transact(read))
        return [Message.model_validate(each) for each in call.result]

    async def hand_over(self, reason: str) -> None:
        if self._execution.app.tool_stand_ins is not None:
            return
        if not (self._origin and self._origin["can_hand_over"]):
            raise StepError("no_conversation", "This run is not in a chat that a person could take over.")
        id, now = self._origin["conversation"], self._execution.app.clock()

        def ask(db: Connection) -> None:
            if (conversation := find_conversation(db, id)) and conversation.state == "agent":
                move_conversation(db, conversation, "waiting", now, reason=reason[:LONGEST_REASON] or None)

        call, is_new = self._replay.next_call(CallKind.THREAD, reason, name="hand_over")
        if is_new:
            call.request = {"reason": reason}
            self._journal.defer(ask, locks.conversation(id))
            self._replay.succeed(call, None)
