"""The triggers that have a page for visitors: chats and forms.

Nothing polls them. `services.chats` and `services.submissions` take in what the server receives.
"""

from agent_nodes.chat import ChatConfig
from agent_nodes.trigger_contract import TriggerKind
from agent_nodes.visitor_pages import FormConfig


class ChatTrigger(TriggerKind):
    """Start a run for each message on a chat page. The input is `{text, attachments, conversation, user}`."""

    name = "chat"
    is_polled = False
    Config = ChatConfig


class FormTrigger(TriggerKind):
    """Start a run from a page that is made from `input_schema`. The sender is shown the run's output."""

    name = "form"
    is_polled = False
    Config = FormConfig
