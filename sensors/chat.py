"""The chat trigger. Nothing polls it: `services.chats` takes in the messages that the server receives."""

from agent_nodes.chat import ChatConfig
from agent_nodes.trigger_contract import TriggerKind


class ChatTrigger(TriggerKind):
    """Start a run for each message on a chat page. The input is `{text, attachments, conversation, user}`."""

    name = "chat"
    is_polled = False
    Config = ChatConfig
