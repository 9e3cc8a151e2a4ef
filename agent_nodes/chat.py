"""What a workflow knows of a chat: the trigger's fields, the message that starts a run, and `Step.chat`."""

from typing import Protocol

from pydantic import BaseModel, Field

from agent_nodes.files import File
from agent_nodes.models import Message
from agent_nodes.visitor_pages import PageConfig


class ChatConfig(PageConfig):
    greeting: str | None = Field(None, description="Markdown to show above a conversation.")
    attachments: bool | None = Field(
        None, description="Whether visitors may attach files. By default members may, and strangers may not."
    )
    max_characters: int = Field(4_000, ge=1, description="The length of a visitor's message.")

    @property
    def takes_uploads(self) -> bool:
        # A file can cost as many tokens as a thousand messages.
        return self.access == "members" if self.attachments is None else self.attachments


class ChatMessage(BaseModel):
    """The part of a chat's input that the visitor wrote."""

    text: str
    attachments: list[File] = []


class Chat(Protocol):
    """A step's access to the conversation that its run answers in. The coroutines are journaled."""

    @property
    def message(self) -> ChatMessage | None:
        """The visitor's message, if the workflow is a chat and the step's input is such a message."""

    async def history(self, most_messages: int) -> list[Message]:
        """Return what was said before the run's message, oldest first. Outside a conversation, nothing."""

    async def hand_over(self, reason: str) -> None:
        """Put the conversation in the inbox, for a person to take."""
