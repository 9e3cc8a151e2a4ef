"""The `group_chat` node, in which several agents take turns in one conversation."""

import random
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from agent_nodes.contract import NodeConfig, NodeType, Result, Step
from agent_nodes.conversation import converse
from agent_nodes.expressions import Template
from agent_nodes.fields import AgentName
from agent_nodes.models import Message
from agent_nodes.values import Json, to_text

CONTINUE = "CONTINUE"
END = "END"

Transcript = list[dict[str, Json]]


class GroupChatNode(NodeType):
    """Let agents discuss a message, one speaker in each round. The output is `{summary, transcript}`."""

    name = "group_chat"

    class Config(NodeConfig):
        participants: list[AgentName] = Field(min_length=1, description="The agents that speak.")
        message: Template | None = Field(
            None, description="The topic to discuss. Defaults to the input, as text."
        )
        max_rounds: int = Field(
            10, ge=1, description="The maximum number of rounds. One participant speaks in each round."
        )
        speaker_selection: Literal["round_robin", "random", "moderator"] = Field(
            "round_robin", description="How each round's speaker is chosen."
        )
        moderator: AgentName | None = Field(
            None,
            description="An agent to consult between rounds. If set, only this agent can end the chat early.",
        )
        termination_keyword: str | None = Field(
            None,
            min_length=1,
            description="The chat ends when the moderator says this text. Without a moderator, any "
            "participant can say it.",
        )
        summary_agent: AgentName | None = Field(
            None,
            description="An agent that writes the summary. Without one, the summary is the last message.",
        )

        @model_validator(mode="after")
        def _fields_go_together(self) -> Self:
            if len(set(self.participants)) < len(self.participants):
                raise ValueError("A participant is listed twice.")
            if self.speaker_selection == "moderator" and self.moderator is None:
                raise ValueError('"speaker_selection: moderator" needs a "moderator".')
            if self.moderator and self.end_keyword in (CONTINUE, *self.participants):
                raise ValueError(
                    f'The moderator ends the chat with "{self.end_keyword}", which also has another meaning '
                    'to it. Choose another "termination_keyword".'
                )
            return self

        @property
        def end_keyword(self) -> str:
            return self.termination_keyword or END

    async def run(self, config: Config, step: Step) -> Result:
        topic = step.evaluate(config.message) if config.message else to_text(step.input)
        opening = f"{_introductions(config, step)}\n\n{topic}"
        participants = {str(name): _Participant(str(name), opening) for name in config.participants}
        moderator = _Participant(str(config.moderator), opening) if config.moderator else None
        transcript: Transcript = []
        for round in range(1, config.max_rounds + 1):
            speaker = await _choose_speaker(config, moderator, transcript, step)
            if speaker is None:
                step.log(f'The moderator "{config.moderator}" ended the chat.')
                break
            await step.checkpoint("group_chat_round", round=round, transcript=transcript, agent=speaker)
            step.log(f'Round {round}: "{speaker}" speaks.')
            text = to_text(await participants[speaker].ask(f"It is your turn, {speaker}.", transcript, step))
            transcript = [*transcript, {"round": round, "agent": speaker, "text": text}]
            participants[speaker].messages_seen = len(transcript)
            if not moderator and config.termination_keyword and config.termination_keyword in text:
                step.log(f'"{speaker}" ended the chat.')
                break
        summary = transcript[-1]["text"]
        if config.summary_agent:
            summary = await _Participant(str(config.summary_agent), opening).ask(
                "Sum up the chat.", transcript, step
            )
        return Result({"summary": summary, "transcript": transcript})


@dataclass
class _Participant:
    """One agent's view of the chat.

    Each turn sends it only the messages that it has not seen, and keeps the rest as its history. Providers
    can then cache that history, and the journal does not store the whole transcript for every turn.
    """

    name: str
    opening: str
    messages_seen: int = 0
    history: list[Message] = field(default_factory=list)

    async def ask(
        self, instruction: str, transcript: Transcript, step: Step, schema: dict[str, Any] | None = None
    ) -> Json:
        unseen = [f"{entry['agent']}: {entry['text']}" for entry in transcript[self.messages_seen :]]
        message = "\n\n".join([*([] if self.history else [self.opening]), *unseen, instruction])
        answer = await converse(
            step, step.agent(self.name), message, name=self.name, output_schema=schema, history=self.history
        )
        self.history += [Message(role="user", text=message), Message(role="assistant", text=to_text(answer))]
        self.messages_seen = len(transcript)
        return answer


def _introductions(config: GroupChatNode.Config, step: Step) -> str:
    described = ((name, step.agent(name).description) for name in config.participants)
    lines = [f"- {name}: {description}" if description else f"- {name}" for name, description in described]
    return "\n".join(["This is a chat between:", *lines])


async def _choose_speaker(
    config: GroupChatNode.Config, moderator: _Participant | None, transcript: Transcript, step: Step
) -> str | None:
    """Return the next speaker, or None if the moderator ends the chat. It cannot do so in the first round."""
    names = [str(name) for name in config.participants]
    ending = [config.end_keyword] if transcript else []

    async def moderate(participant: _Participant, question: str, choices: list[str]) -> str | None:
        instruction = f"You are the moderator. {question} Answer with one of: {', '.join(choices + ending)}."
        instruction += f" {config.end_keyword} ends the chat." if ending else ""
        answer = await participant.ask(
            instruction, transcript, step, {"type": "string", "enum": choices + ending}
        )
        return None if answer == config.end_keyword else str(answer)

    async def draw() -> str:
        return random.choice(names)

    if moderator and config.speaker_selection == "moderator":
        return await moderate(moderator, "Who speaks next?" if transcript else "Who speaks first?", names)
    if moderator and transcript and await moderate(moderator, "Should the chat go on?", [CONTINUE]) is None:
        return None
    if config.speaker_selection == "random":
        return str(await step.call("speaker", names, draw, idempotent=True))
    return names[len(transcript) % len(names)]
