"""The flow rules: which nodes run, wait or are skipped.

These are pure functions of a workflow and its steps.
"""

from collections.abc import Mapping
from typing import Literal

from agent_nodes.contract import ERROR, TIMEOUT
from agent_nodes.errors import is_refusal
from agent_nodes.values import Json
from definitions.format import Edge
from definitions.workflow import Node, Workflow
from resources.store.records import StepKey, StepRecord

Steps = Mapping[StepKey, StepRecord]


def is_taken(edge: Edge, steps: Steps) -> bool | None:
    """Return whether the run follows this edge, or None while its source has not finished."""
    source = steps.get(StepKey(edge.source))
    if source is None or not source.is_settled:
        return None
    if source.status == "failed":
        return edge.condition == ERROR and not is_refusal(source.error)
    if source.status != "succeeded":
        return False
    return edge.condition == source.outcome or (edge.condition is None and source.outcome != TIMEOUT)


def verdict(workflow: Workflow, node: Node, steps: Steps) -> Literal["run", "skip", "wait"]:
    """Decide what happens to a node that has no step yet."""
    if node.id == workflow.trigger:
        return "run"
    edges = workflow.incoming[node.id]
    states = [is_taken(edge, steps) for edge in edges]
    taken, unsettled = states.count(True), states.count(None)
    count = node.type.join(node.config).count
    if taken + unsettled < (count or 1):
        return "skip"
    # Wait even if a required source has failed. Skipping now would settle this node's edges, and let later
    # nodes run before everything upstream of them has finished.
    if count is None and unsettled:
        return "wait"

    ready = taken >= (count or 1)
    for required in node.required_sources:
        source = steps.get(StepKey(required))
        if source is None or not source.is_settled:
            ready = False
            continue
        own = [state for edge, state in zip(edges, states, strict=True) if edge.source == required]
        if source.status != "succeeded" or (own and not any(own)):
            return "skip"
    return "run" if ready else "wait"


def joined_edges(workflow: Workflow, node: Node, steps: Steps) -> list[Edge]:
    """Return the edges that make up a node's input.

    For a merge that fires early, those are the first `count` that were taken, and those from its required
    sources.
    """
    taken = [edge for edge in workflow.incoming[node.id] if is_taken(edge, steps)]
    count = node.type.join(node.config).count
    if count is None:
        return taken
    first = sorted(taken, key=lambda edge: steps[StepKey(edge.source)].ended_position or 0)[:count]
    return [edge for edge in taken if edge in first or edge.source in node.required_sources]


def leading_only_to(workflow: Workflow, merge: str) -> list[str]:
    """Return the nodes from which every path goes through the merge."""
    found = {merge: None}
    for node in reversed(workflow.nodes):
        edges = workflow.outgoing[node]
        if edges and all(edge.target in found for edge in edges):
            found[node] = None
    return [node for node in reversed(found) if node != merge]


def downstream_of(workflow: Workflow, sources: set[str]) -> set[str]:
    """Return the sources and every node that one of them leads to."""
    found = set(sources)
    for node in workflow.nodes:
        if any(edge.source in found for edge in workflow.incoming[node]):
            found.add(node)
    return found


def has_edge(workflow: Workflow, node: str, condition: str) -> bool:
    return any(edge.condition == condition for edge in workflow.outgoing[node])


def fails_the_run(workflow: Workflow, step: StepRecord) -> bool:
    if step.status != "failed" or step.item is not None:
        return False
    return is_refusal(step.error) or not has_edge(workflow, step.node, ERROR)


def run_output(workflow: Workflow, steps: Steps) -> Json:
    ran = [step for node in workflow.outputs if (step := steps[StepKey(node)]).status == "succeeded"]
    if len(ran) == 1:
        return ran[0].output
    return {step.node: step.output for step in ran} or None
