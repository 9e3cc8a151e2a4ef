"""Warns of edges that are legal but, taken together, will not do what their author expects."""

from dataclasses import replace
from functools import reduce
from operator import and_, or_

from agent_nodes.contract import ERROR, TIMEOUT
from definitions.draft import DraftEdge, DraftNode
from definitions.report import Report, quoted
from definitions.salvage import UNREADABLE
from definitions.wiring import Wiring

SUCCESS = ""

MOST_COMPARISONS = 50
"""How many of a node's other edges each one is compared with, so that a join of thousands stays linear."""


class Branches:
    """What follows from an edge being taken.

    Each way in which a step can end is one bit, and a statement about a run is the set of endings that
    it rules out. A node's bits lie together, with a spare one above them.
    """

    def __init__(self, wiring: Wiring, order: list[str]) -> None:
        self._bits: dict[str | None, dict[str, int]] = {}
        self.endings: dict[str | None, int] = {}
        self._fatal = self._lowest = self._spare = 0
        self._when_run: dict[str | None, int] = {}
        self._enough_to_run: dict[str | None, int] = {}
        for id in order:
            self._add_endings(id, wiring)
            node, edges = wiring.nodes[id], wiring.incoming[id]
            when = reduce(and_, map(self.when_taken, edges)) if edges else 0
            self._when_run[id] = when | self.when_required(node, edges)
            ways = [self.enough_to_take(edge) for edge in edges] or [0]
            # Asking for more than is needed only loses a warning.
            needs_several = node.required_sources or node.join_count()
            enough = reduce(or_, ways) if needs_several else min(ways, key=int.bit_count)
            for source in node.required_sources:
                enough |= self._enough_to_run.get(source, 0) | self.ending(source, ERROR) & ~self._fatal
            self._enough_to_run[id] = enough

    def ending(self, id: str | None, name: str) -> int:
        return self._bits.get(id, {}).get(name, 0)

    def taking(self, edge: DraftEdge) -> int:
        """Return the endings of its source on which the edge is taken."""
        source = edge.source
        if edge.condition is None:
            return self.endings[source] & ~self.ending(source, ERROR) & ~self.ending(source, TIMEOUT)
        return self.ending(source, edge.condition)

    def when_taken(self, edge: DraftEdge) -> int:
        return self._when_run[edge.source] | self.endings[edge.source] & ~self.taking(edge)

    def enough_to_take(self, edge: DraftEdge) -> int:
        """Return endings without which the edge is sure to be taken, unless the run fails."""
        others = self.endings[edge.source] & ~self.taking(edge) & ~self._fatal
        return self._enough_to_run[edge.source] | others

    def when_required(self, node: DraftNode, edges: list[DraftEdge]) -> int:
        ruled_out = 0
        for source in node.required_sources:
            ways = [self.when_taken(edge) for edge in edges if edge.source == source]
            ruled_out |= reduce(and_, ways) if ways else self._when_run.get(source, 0)
            ruled_out |= self.ending(source, ERROR)
        return ruled_out

    def is_impossible(self, ruled_out: int) -> bool:
        # Adding one to a node's bits carries into its spare bit only if all of its endings are ruled out.
        return bool((ruled_out + self._lowest) & self._spare)

    def _add_endings(self, id: str, wiring: Wiring) -> None:
        named = [edge.condition for edge in wiring.outgoing[id] if isinstance(edge.condition, str)]
        outcomes = [name for name in wiring.nodes[id].outcomes() or () if name != TIMEOUT] or [SUCCESS]
        names = list(dict.fromkeys([*outcomes, *named, ERROR]))
        lowest = self._spare.bit_length()
        self._bits[id] = {name: 1 << lowest + at for at, name in enumerate(names)}
        self.endings[id] = sum(self._bits[id].values())
        self._lowest |= 1 << lowest
        self._spare |= 1 << lowest + len(names)
        if ERROR not in named:
            self._fatal |= self._bits[id][ERROR]


def warn_of_flow(wiring: Wiring, report: Report) -> None:
    order = wiring.graph.order()
    branches = Branches(wiring, order)
    for id in order:
        node, edges = wiring.nodes[id], wiring.incoming[id]
        if len(edges) < 2 or id in wiring.may_lack_upstream or node.type is None:
            continue
        if any(edge.condition is UNREADABLE for edge in edges):
            continue
        if not node.is_a("merge", "output") and not node.join_count():
            _warn_of_bypasses(node, edges, branches, report)
        if node.join_count() in (None, len(edges)):
            _warn_of_shared_keys(node, edges, branches, report)


def _warn_of_bypasses(node: DraftNode, edges: list[DraftEdge], branches: Branches, report: Report) -> None:
    by_source: dict[str | None, list[DraftEdge]] = {}
    for edge in edges:
        by_source.setdefault(edge.source, []).append(edge)
    required = branches.when_required(node, edges)
    # An edge on which little depends is the likeliest to get round a condition.
    facts = [(edge, branches.when_taken(edge) | required) for edge in edges]
    facts = sorted(facts, key=lambda fact: fact[1].bit_count())[:MOST_COMPARISONS]
    for source, gates in by_source.items():
        taking = reduce(or_, map(branches.taking, gates))
        closed = branches.endings[source] & ~taking
        on_error = taking == branches.ending(source, ERROR)
        if source in node.required_sources or any(gate.condition is None for gate in gates):
            continue
        if not closed & ~branches.ending(source, ERROR):
            continue
        when_open = reduce(and_, map(branches.when_taken, gates))
        for other, ruled_out in facts:
            # Steps that share one handler for their failures get round nothing.
            if other.source == source or (on_error and other.condition == ERROR):
                continue
            if closed & ~ruled_out and not branches.is_impossible(ruled_out | when_open):
                _warn_of_bypass(node, gates, other, on_error, report)
                break


def _warn_of_bypass(
    node: DraftNode, gates: list[DraftEdge], other: DraftEdge, on_error: bool, report: Report
) -> None:
    source = gates[0].source
    if on_error:
        when, fix = "does not fail", f'remove that edge and read "nodes.{other.source}" instead'
    else:
        when = f"does not give {quoted((gate.condition for gate in gates), 'or')}"
        fix = f'give it "required_sources: [{source}]"'
    message = (
        f'{node.place.subject} runs even when "{source}" {when}, because of its edge from "{other.source}". '
        f"To prevent that, {fix}. If it is meant, join the edges in a merge first."
    )
    report.warn("bypassed_condition", message, node.place)


def _warn_of_shared_keys(node: DraftNode, edges: list[DraftEdge], branches: Branches, report: Report) -> None:
    writers: dict[str, list[tuple[DraftEdge, int, int]]] = {}
    # An edge that is written twice is already an error.
    for edge in {(edge.source, edge.condition): edge for edge in edges}.values():
        when, enough = branches.when_taken(edge), branches.enough_to_take(edge)
        for key in edge.input_keys():
            for other, other_when, other_enough in writers.setdefault(key, [])[-MOST_COMPARISONS:]:
                follows = not enough & ~other_when or not other_enough & ~when
                if follows and not branches.is_impossible(when | other_when):
                    message = (
                        f'{edge.place.subject} writes the key "{key}", like the one from "{other.source}". '
                        'When both are taken the step fails, so give one a "data_mapping" with another key.'
                    )
                    report.warn("shared_key", message, replace(edge.place, node=node.id))
                    break
            writers[key].append((edge, when, enough))
