"""The manual trigger, which only documents that a workflow is started by hand."""

from agent_nodes.trigger_contract import TriggerKind


class ManualTrigger(TriggerKind):
    """Start a run by hand or through the API. Every workflow can be started that way."""

    name = "manual"
    is_polled = False
