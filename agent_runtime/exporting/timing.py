"""How long a test's stand-ins must take, so that branches which raced end in the order that they did."""

from collections.abc import Collection
from itertools import pairwise

from agent_runtime.exporting.past import Past, ended_order
from resources.store.records import DECISION, TIMER, StepKey, StepRecord


def order_matters(past: Past) -> bool:
    """Most runs give the same result in any order, and their tests are clearer with no times in them."""
    begun = [step for step in past.nodes if step.started_at is not None]
    if not any(later.position < ended_order(earlier) for earlier, later in pairwise(begun)):
        return False
    merges_early = any(node.type.join(node.config).count for node in past.workflow.nodes.values())
    sets_variables = any(step.assigned for step in past.steps.values())
    return merges_early or sets_variables or past.run.status == "failed"


def durations(past: Past, stood_in: Collection[str]) -> dict[str, float]:
    """Return the seconds for each of these nodes that make it end when it really did.

    Steps that are done again take no time in a test, so the stand-in after them takes theirs as well.
    """
    ends_ms: dict[str, int] = {}
    seconds: dict[str, float] = {}
    latest_ms = 0
    for step in sorted((step for step in past.nodes if step.ended_position), key=ended_order):
        sources = (past.steps.get(StepKey(source)) for source in _waited_for(past, step.node))
        begins_ms = max(
            (ends_ms[each.node] for each in sources if each and ended_order(each) < step.position), default=0
        )
        ends_ms[step.node] = begins_ms
        if step.node in stood_in or _waited(past, step):
            # No two may end in the same millisecond, or their order would be left to chance.
            latest_ms = max(round(((step.ended_at or 0) - past.run.created_at) * 1_000), latest_ms + 1)
            ends_ms[step.node] = latest_ms
            seconds[step.node] = (latest_ms - begins_ms) / 1_000
    return seconds


def _waited_for(past: Past, node: str) -> list[str]:
    sources = [edge.source for edge in past.workflow.incoming[node]]
    return [*sources, *past.workflow.nodes[node].required_sources]


def _waited(past: Past, step: StepRecord) -> bool:
    calls = (call for each in (step, *past.items_of(step)) for call in past.calls[each.key])
    return any(call.kind in (TIMER, DECISION) for call in calls)
