"""How long a test's stand-ins must take, so that branches which raced end in the order that they did."""

from collections.abc import Collection
from itertools import pairwise

from agent_runtime.exporting.past import Past, ended_order
from resources.store.records import DECISION, TIMER, StepKey, StepRecord

ONE_MOMENT_SECONDS = 0.0005
"""In a test, timers that are closer than this fire together, in their order."""

CLOSE_SECONDS = 0.01
NARROW_SECONDS = 1.0


def order_matters(past: Past) -> bool:
    """Most runs give the same result in any order, and their tests are clearer with no times in them."""
    begun = [step for step in past.nodes if step.started_at is not None]
    if not any(later.position < ended_order(earlier) for earlier, later in pairwise(begun)):
        return False
    merges_early = any(node.type.join(node.config).count for node in past.workflow.nodes.values())
    sets_variables = any(step.assigned for step in past.steps.values())
    return merges_early or sets_variables or past.run.status == "failed"


def lost_narrowly(past: Past, step: StepRecord) -> bool:
    """Say whether a wait, a decision, a `set` or the failure came just after a call in another branch.

    Done again, it would be spared the runtime's own delays, and might come first.
    """
    is_the_failure = past.run.error is not None and past.run.error["node"] == step.node
    if not (is_the_failure or step.assigned or _waited(past, step)):
        return False
    ready = _last_call_before(past, step)
    return any(
        ready < ended_order(other) < ended_order(step)
        and (step.ended_at or 0) - (other.ended_at or 0) < NARROW_SECONDS
        and _made_calls(past, other)
        for other in past.nodes
    )


def never_begun(past: Past) -> list[str]:
    """Return the nodes that only the run's failure kept from beginning."""
    succeeded = {step.node for step in past.nodes if step.status == "succeeded"}
    return [
        node
        for node, edges in past.workflow.incoming.items()
        if StepKey(node) not in past.steps and all(edge.source in succeeded for edge in edges)
    ]


def durations(past: Past, stood_in: Collection[str]) -> dict[str, float]:
    """Return the seconds for each of these nodes that make it end when it really did.

    Steps that are done again take no time in a test, so the stand-in after them takes theirs as well.
    """
    ends: dict[str, float] = {}
    seconds: dict[str, float] = {}
    together: list[StepRecord] = []
    latest = 0.0
    for step in sorted((step for step in past.nodes if step.ended_position), key=ended_order):
        begins = ends[step.node] = max((ends[each.node] for each in _sources(past, step)), default=0)
        if step.node not in stood_in and not _waited(past, step):
            continue
        if together and _ended_together(past, together[-1], step):
            latest += ONE_MOMENT_SECONDS / 50
        else:
            really = round((step.ended_at or 0) - past.run.created_at, 3)
            together, latest = [], max(really, round(latest, 3) + 2 * ONE_MOMENT_SECONDS)
        together.append(step)
        ends |= {each.node: latest for each in together}
        seconds[step.node] = round(latest - begins, 5)
    return seconds


def _ended_together(past: Past, earlier: StepRecord, later: StepRecord) -> bool:
    """Say whether both had ended before the run acted on either, as when two replies arrive at once."""
    is_close = (later.ended_at or 0) - (earlier.ended_at or 0) < CLOSE_SECONDS
    return is_close and not any(
        ended_order(earlier) < step.position < ended_order(later) for step in past.nodes
    )


def _sources(past: Past, step: StepRecord) -> list[StepRecord]:
    """Return the steps whose end this one waited for."""
    nodes: list[str] = [edge.source for edge in past.workflow.incoming[step.node]]
    nodes += past.workflow.nodes[step.node].required_sources
    steps = (past.steps.get(StepKey(node)) for node in nodes)
    return [each for each in steps if each and ended_order(each) < step.position]


def _last_call_before(past: Past, step: StepRecord) -> float:
    """Return when the last upstream step that took any time ended, on the run's counter."""
    upstream = {each.node for each in _sources(past, step)}
    for other in sorted(past.nodes, key=ended_order, reverse=True):
        if other.node in upstream:
            if _made_calls(past, other):
                return ended_order(other)
            upstream.update(each.node for each in _sources(past, other))
    return 0


def _made_calls(past: Past, step: StepRecord) -> bool:
    return any(past.calls[each.key] for each in (step, *past.items_of(step)))


def _waited(past: Past, step: StepRecord) -> bool:
    calls = (call for each in (step, *past.items_of(step)) for call in past.calls[each.key])
    return any(call.kind in (TIMER, DECISION) for call in calls)
