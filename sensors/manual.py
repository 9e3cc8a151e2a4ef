from agent_nodes.trigger_contract import TriggerKind


class ManualTrigger(TriggerKind):
    """Start by hand or through the API, as any workflow can be."""

    name = "manual"
    is_polled = False
