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

GO_ON = "CONTINUE"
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
            if self.moderator and self.last_word in (GO_ON, *self.participants):
                raise ValueError(
                    f'The moderator ends the chat with "{self.last_word}", which also has another meaning '
                    'to it. Choose another "termination_keyword".'
                )
            return self

        @property
        def last_word(self) -> str:
            return self.termination_keyword or END

    async def run(self, config: Config, step: Step) -> Result:
        topic = step.evaluate(config.message) if config.message else to_text(step.input)
        opening = f"{_introductions(config, step)}\n\n{topic}"
        seats = {str(name): Seat(str(name), opening) for name in config.participants}
        chair = Seat(str(config.moderator), opening) if config.moderator else None
        transcript: Transcript = []
        for round in range(1, config.max_rounds + 1):
            speaker = await _choose_speaker(config, chair, transcript, step)
            if speaker is None:
                step.log(f'The moderator "{config.moderator}" ended the chat.')
                break
            await step.checkpoint("group_chat_round", round=round, transcript=transcript, agent=speaker)
            step.log(f'Round {round}: "{speaker}" speaks.')
            text = to_text(await seats[speaker].ask(f"It is your turn, {speaker}.", transcript, step))
            transcript = [*transcript, {"round": round, "agent": speaker, "text": text}]
            seats[speaker].heard = len(transcript)
            if not chair and config.termination_keyword and config.termination_keyword in text:
                step.log(f'"{speaker}" ended the chat.')
                break
        summary = transcript[-1]["text"]
        if config.summary_agent:
            summary = await Seat(str(config.summary_agent), opening).ask("Sum up the chat.", transcript, step)
        return Result({"summary": summary, "transcript": transcript})


@dataclass
class Seat:
    """One agent's side of the chat.

    It is told only what is new and keeps the rest as its history, so that providers can cache that and
    the journal does not hold the whole transcript for every turn.
    """

    name: str
    opening: str
    heard: int = 0
    history: list[Message] = field(default_factory=list)

    async def ask(
        self, cue: str, transcript: Transcript, step: Step, schema: dict[str, Any] | None = None
    ) -> Json:
        news = [f"{said['agent']}: {said['text']}" for said in transcript[self.heard :]]
        message = "\n\n".join([*([] if self.history else [self.opening]), *news, cue])
        answer = await converse(
            step, step.agent(self.name), message, name=self.name, output_schema=schema, history=self.history
        )
        self.history += [Message(role="user", text=message), Message(role="assistant", text=to_text(answer))]
        self.heard = len(transcript)
        return answer


def _introductions(config: GroupChatNode.Config, step: Step) -> str:
    described = ((name, step.agent(name).description) for name in config.participants)
    lines = [f"- {name}: {description}" if description else f"- {name}" for name, description in described]
    return "\n".join(["This is a chat between:", *lines])


async def _choose_speaker(
    config: GroupChatNode.Config, chair: Seat | None, transcript: Transcript, step: Step
) -> str | None:
    """Return None if the moderator ends the chat, which it cannot before anyone has spoken."""
    names = [str(name) for name in config.participants]
    ending = [config.last_word] if transcript else []

    async def moderate(seat: Seat, question: str, choices: list[str]) -> str | None:
        cue = f"You are the moderator. {question} Answer with one of: {', '.join(choices + ending)}."
        cue += f" {config.last_word} ends the chat." if ending else ""
        answer = await seat.ask(cue, transcript, step, {"type": "string", "enum": choices + ending})
        return None if answer == config.last_word else str(answer)

    async def draw() -> str:
        return random.choice(names)

    if chair and config.speaker_selection == "moderator":
        return await moderate(chair, "Who speaks next?" if transcript else "Who speaks first?", names)
    if chair and transcript and await moderate(chair, "Should the chat go on?", [GO_ON]) is None:
        return None
    if config.speaker_selection == "random":
        return str(await step.call("speaker", names, draw, idempotent=True))
    return names[len(transcript) % len(names)]
