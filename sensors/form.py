"""The form trigger. Nothing polls it: `services.submissions` takes in what the server receives."""

from agent_nodes.trigger_contract import TriggerKind
from agent_nodes.visitor_pages import FormConfig


class FormTrigger(TriggerKind):
    """Start a run from a page that is made from `input_schema`. The sender is shown the run's output."""

    name = "form"
    is_polled = False
    Config = FormConfig
