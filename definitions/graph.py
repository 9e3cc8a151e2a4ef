"""The graph of a draft, and the checks on its shape.

`wire` connects the nodes and edges, and `Graph` provides the algorithms. `check_graph` reports structural
errors, such as a cycle or a missing trigger. `warn_of_flow` warns about valid edges that together will not do
what the author expects, such as a path that bypasses an approval.
"""

import heapq
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from operator import and_, or_

from agent_nodes.contract import ERROR, TIMEOUT
from agent_nodes.errors import did_you_mean
from agent_nodes.fields import walk
from agent_nodes.trigger_contract import trigger_kind
from definitions.draft import Draft, DraftEdge, DraftNode
from definitions.partial_validation import UNREADABLE
from definitions.problems import Path, Place, Report, quoted


class Graph:
    """A directed graph, with its ancestry, order and cycles. No method recurses, so depth is unlimited.

    Each node's ancestors are a bit set in an int, which takes half a megabyte for 2,000 nodes.
    """

    def __init__(self, ids: Iterable[str], edges: Iterable[tuple[str, str]]) -> None:
        self.ids = list(ids)
        self._index = {id: index for index, id in enumerate(self.ids)}
        self._sources: dict[str, list[str]] = {id: [] for id in self.ids}
        self._targets: dict[str, list[str]] = {id: [] for id in self.ids}
        for source, target in edges:
            self._sources[target].append(source)
            self._targets[source].append(target)
        self._components = self._find_components()
        self._ancestors: dict[str, int] = {}
        for component in self._components:
            bits = 0
            for source in {source for id in component for source in self._sources[id]}:
                bits |= self._ancestors.get(source, 0) | 1 << self._index[source]
            self._ancestors.update(dict.fromkeys(component, bits))

    def is_upstream(self, id: str, of: str) -> bool:
        return id in self._index and bool(self._ancestors[of] >> self._index[id] & 1)

    def upstream(self, of: str) -> list[str]:
        bits = bin(self._ancestors[of])[:1:-1]
        return [id for id, bit in zip(self.ids, bits, strict=False) if bit == "1"]

    def reached_from(self, starts: Iterable[str]) -> set[str]:
        queue = list(starts)
        reached = set(queue)
        for id in queue:
            queue += [target for target in set(self._targets[id]) if target not in reached]
            reached.update(self._targets[id])
        return reached

    def order(self) -> list[str]:
        """Return a topological order that keeps the given order where it can.

        Nodes that are in a cycle, or downstream of one, are left out.
        """
        waiting = {id: len(sources) for id, sources in self._sources.items()}
        ready = [self._index[id] for id in self.ids if not waiting[id]]
        ordered = []
        while ready:
            ordered.append(self.ids[heapq.heappop(ready)])
            for target in self._targets[ordered[-1]]:
                waiting[target] -= 1
                if not waiting[target]:
                    heapq.heappush(ready, self._index[target])
        return ordered

    def cycles(self) -> list[tuple[list[str], list[str]]]:
        """For each cyclic strongly connected component, return one cycle and the component's other nodes."""
        found = []
        for component in self._components:
            if self.is_upstream(component[0], component[0]):
                members = sorted(component, key=self._index.__getitem__)
                cycle = self._shortest_cycle(members[0], set(members))
                in_cycle = set(cycle)
                found.append((cycle, [id for id in members if id not in in_cycle]))
        return found

    def _shortest_cycle(self, start: str, among: set[str]) -> list[str]:
        came_from: dict[str, str] = {}
        queue = [start]
        for id in queue:
            for target in self._targets[id]:
                if target in among and target not in came_from:
                    came_from[target] = id
                    queue.append(target)
        cycle = [came_from[start]]
        while cycle[-1] != start:
            cycle.append(came_from[cycle[-1]])
        return cycle[::-1]

    def _find_components(self) -> list[list[str]]:
        """Return the strongly connected components, upstream ones first (Kosaraju's two passes)."""
        finished: list[str] = []
        unvisited = dict.fromkeys(self.ids)
        for start in self.ids:
            if start not in unvisited:
                continue
            del unvisited[start]
            stack = [(start, iter(self._targets[start]))]
            while stack:
                target = next((id for id in stack[-1][1] if id in unvisited), None)
                if target is None:
                    finished.append(stack.pop()[0])
                else:
                    del unvisited[target]
                    stack.append((target, iter(self._targets[target])))
        components = []
        placed: set[str] = set()
        for start in reversed(finished):
            if start in placed:
                continue
            component = [start]
            placed.add(start)
            for id in component:
                component += [source for source in set(self._sources[id]) if source not in placed]
                placed.update(self._sources[id])
            components.append(component)
        return components


@dataclass(frozen=True)
class Wiring:
    """A draft's graph, and the parts of it that are uncertain because an id or an edge is wrong.

    The checks stay silent about those parts, so that one typo does not cause a cascade of errors.
    """

    nodes: dict[str, DraftNode]
    incoming: dict[str, list[DraftEdge]]
    outgoing: dict[str, list[DraftEdge]]
    graph: Graph
    repeated: set[str]
    """The ids that several nodes have."""
    may_lack_incoming: set[str]
    may_lack_outgoing: set[str]
    """This and `may_lack_incoming` are the nodes that a broken edge may have been meant for."""
    may_lack_upstream: set[str]
    """The nodes in or downstream of `may_lack_incoming`, whose ancestors are therefore uncertain."""

    def may_be_upstream(self, id: str, of: str | None) -> bool:
        if of not in self.nodes or of in self.may_lack_upstream:
            return id in self.nodes
        return self.graph.is_upstream(id, of)


def wire(draft: Draft, report: Report) -> Wiring:
    """Connect the nodes. Report duplicate ids, and edges to nodes that do not exist."""
    nodes, repeated = _by_id(draft, report)
    incoming: dict[str, list[DraftEdge]] = {id: [] for id in nodes}
    outgoing: dict[str, list[DraftEdge]] = {id: [] for id in nodes}
    pairs = []
    lack_incoming, lack_outgoing = set(repeated), set(repeated)
    for edge in draft.edges:
        if edge.source in nodes and edge.target in nodes:
            pairs.append((edge.source, edge.target))
            outgoing[edge.source].append(edge)
            incoming[edge.target].append(edge)
        elif "nodes" not in draft.unread:
            lack_outgoing.update(_check_end(edge, "source", nodes, report))
            lack_incoming.update(_check_end(edge, "target", nodes, report))
    if "edges" in draft.unread or any(edge.target is None for edge in draft.edges):
        lack_incoming.update(nodes)
    if "edges" in draft.unread or any(edge.source is None for edge in draft.edges):
        lack_outgoing.update(nodes)
    graph = Graph(nodes, pairs)
    lack_upstream = graph.reached_from(lack_incoming)
    return Wiring(nodes, incoming, outgoing, graph, repeated, lack_incoming, lack_outgoing, lack_upstream)


def _by_id(draft: Draft, report: Report) -> tuple[dict[str, DraftNode], set[str]]:
    nodes: dict[str, DraftNode] = {}
    repeated = set()
    for node in draft.nodes:
        if node.id in nodes:
            repeated.add(node.id)
            line = report.line(nodes[node.id].place.path)
            other = f"the node on line {line}" if line else "an earlier node"
            message = f'The id "{node.id}" is already that of {other}. Give each node its own.'
            report.error("repeated_id", message, node.place, "id")
        elif node.id is not None:
            nodes[node.id] = node
    return nodes, repeated


def _check_end(edge: DraftEdge, end: str, nodes: dict[str, DraftNode], report: Report) -> list[str]:
    """Report an end of an edge that names no node. Return the node that it is probably meant for, if any."""
    id, other = (edge.source, edge.target) if end == "source" else (edge.target, edge.source)
    if id is None or id in nodes:
        return [] if id is None else [id]
    meant = report.nearest(id, (known for known in nodes if known != other))
    hint = did_you_mean(id, [meant]) if meant else ""
    place = replace(edge.place, node=other if other in nodes else None)
    report.error("unknown_node", f'{place.subject}: There is no node "{id:.140}".{hint}', place, end)
    return [meant] if meant else []


SUCCESS = ""
"""The ending of a node that succeeds and has no outcomes."""


MAX_COMPARISONS = 50
"""How many of a node's other edges each edge is compared with. It keeps a large join linear in time."""


def check_graph(draft: Draft, wiring: Wiring, report: Report) -> None:
    if "nodes" in draft.unread:
        return
    _check_trigger(draft, wiring, report)
    _check_outputs(draft, wiring, report)
    _check_cycles(wiring, report)
    for id, node in wiring.nodes.items():
        if id not in wiring.repeated:
            _check_repeated_edges(wiring.outgoing[id], report)
            _check_outcomes(node, wiring.outgoing[id], id not in wiring.may_lack_outgoing, report)
        count, edges = node.join_count(), len(wiring.incoming[id])
        if count and count > edges > 0 and id not in wiring.may_lack_incoming:
            message = f"{node.place.subject} waits for {count} edges, but has only {edges} leading to it."
            report.error("join_out_of_reach", f"{message} Lower the count.", node.place, "count")


def _check_trigger(draft: Draft, wiring: Wiring, report: Report) -> None:
    triggers = [node for node in draft.nodes if node.is_a("trigger")]
    if not triggers:
        if all(node.type or wiring.incoming.get(node.id or "") for node in draft.nodes):
            message = "The workflow has no trigger. Add the node {id: start, type: trigger}."
            report.error("no_trigger", message, Place("The workflow"), "nodes")
        return
    for node in triggers[1:]:
        message = f'{node.place.subject} is a second trigger, after "{triggers[0].id}". A workflow has one.'
        report.error("several_triggers", message, node.place, "type")
    _check_starts_on(triggers[0], report)
    first = triggers[0].id
    if first in wiring.nodes and first not in wiring.repeated:
        for edge in wiring.incoming[first]:
            message = f"{edge.place.subject} leads to the trigger, which is where a run begins. Remove it."
            report.error("edge_to_trigger", message, replace(edge.place, node=first), "target")
    if all(node.id is not None for node in triggers):
        reached = wiring.graph.reached_from(str(node.id) for node in triggers) | wiring.may_lack_upstream
        for id, node in wiring.nodes.items():
            if id not in reached:
                sources = dict.fromkeys(str(edge.source) for edge in wiring.incoming[id])
                hint = f"Neither can {quoted(sources, 'or')}, before it." if sources else "Add an edge to it."
                message = f"{node.place.subject} cannot be reached from the trigger. {hint}"
                report.error("unreachable", message, node.place)


def _check_starts_on(node: DraftNode, report: Report) -> None:
    entries = getattr(node.config, "starts_on", None)
    for index, config in enumerate(entries if isinstance(entries, list) else ()):
        # A plugin expects a valid config, and may raise anything on a partly valid one.
        with suppress(Exception):
            for field, problem in trigger_kind(config.kind).publishing_problems(config).items():
                message = f"{node.place.subject}: {problem}"
                report.error("invalid_field", message, node.place, "starts_on", index, field)


def _check_outputs(draft: Draft, wiring: Wiring, report: Report) -> None:
    outputs = [node for node in draft.nodes if node.is_a("output")]
    if not outputs and all(node.type or wiring.outgoing.get(node.id or "") for node in draft.nodes):
        message = "The workflow has no output. Add a node such as {id: done, type: output}."
        report.error("no_output", message, Place("The workflow"), "nodes")
    for node in outputs:
        if node.id is not None and node.id not in wiring.repeated and node.is_coherent:
            for edge in wiring.outgoing[node.id]:
                message = f"{edge.place.subject} leaves an output, which is where a branch ends. Remove it."
                report.error("edge_from_output", message, replace(edge.place, node=node.id), "source")


def _check_cycles(wiring: Wiring, report: Report) -> None:
    for cycle, others in wiring.graph.cycles():
        if wiring.repeated.intersection(cycle):
            continue
        closing = next(edge for edge in wiring.outgoing[cycle[-1]] if edge.target == cycle[0])
        route = " → ".join(f'"{id}"' for id in [*cycle, cycle[0]])
        more = f" It is tangled with {quoted(others)}." if others else ""
        message = f"The edges form a cycle: {route}.{more} A node runs only once, so remove one of them."
        report.error("cycle", message, replace(closing.place, node=cycle[0]))


def _check_repeated_edges(edges: list[DraftEdge], report: Report) -> None:
    seen = set()
    for edge in edges:
        if (edge.target, edge.condition) in seen and edge.condition is not UNREADABLE:
            message = f"{edge.place.subject} repeats an earlier one. Remove it, or give it another condition."
            report.error("repeated_edge", message, replace(edge.place, node=edge.source))
        seen.add((edge.target, edge.condition))


def _check_outcomes(node: DraftNode, edges: list[DraftEdge], has_all_edges: bool, report: Report) -> None:
    outcomes = node.outcomes()
    if outcomes is None:
        return
    if ERROR in outcomes:
        message = f'{node.place.subject} has an outcome "{ERROR}", which is the condition for a failed step.'
        within = _where_named(ERROR, node) or ()
        report.error("reserved_outcome", f"{message} Give it another name.", node.place, *within)
    possible = {None, ERROR, *outcomes}
    for edge in edges:
        if edge.condition not in possible and edge.condition is not UNREADABLE:
            message = (
                f'{edge.place.subject} has the condition "{edge.condition:.140}", which "{node.id}" cannot '
                f"give.{_condition_hint(edge.condition, outcomes, report)}"
            )
            report.error("unknown_outcome", message, replace(edge.place, node=node.id), "condition")
    named = {edge.condition for edge in edges}
    if not has_all_edges or not named <= possible:
        return
    for outcome in outcomes:
        if outcome in named or outcome == ERROR or (None in named and outcome != TIMEOUT):
            continue
        where = _where_named(outcome, node)
        # A `timeout` without an edge fails the step, which is fine unless the config names it.
        if outcome != TIMEOUT or where:
            message = f'The outcome "{outcome}" of node "{node.id}" leads nowhere: no edge is taken on it.'
            report.warn("unused_outcome", message, node.place, *where or ())


def _where_named(outcome: str, node: DraftNode) -> Path | None:
    parts = (part for part in walk(node.config) if part.path[:1] not in (("id",), ("label",), ("notes",)))
    return next((part.path for part in parts if type(part.value) is str and part.value == outcome), None)


def _condition_hint(condition: str, outcomes: tuple[str, ...], report: Report) -> str:
    if condition == TIMEOUT:
        return f' A step that runs past its "timeout_seconds" fails, and takes the "{ERROR}" edge.'
    if condition.startswith("$") or "{{" in condition:
        return " An edge's condition is the name of an outcome. Put an expression in a condition node."
    if suggestion := report.suggest(condition, (*outcomes, ERROR)):
        return suggestion
    if outcomes:
        return f' It gives {quoted(outcomes, "or")}, and "{ERROR}" if it fails.'
    return f' It has no outcomes, so leave the condition out, or use "{ERROR}" for when it fails.'


def warn_of_flow(wiring: Wiring, report: Report) -> None:
    order = wiring.graph.order()
    branches = _Branches(wiring, order)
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


class _Branches:
    """Works out what must be true of a run when a node runs, or an edge is taken.

    An *ending* is one way in which a step can end: one of its outcomes, or an error. Each ending of each node
    is one bit of an int. A fact about a run is the set of endings that it rules out, so `|` means that both
    facts hold, and `&` keeps what two alternatives have in common. For example, taking the edge `approved`
    from a decision rules out that decision's `rejected` and `error`.

    A node's bits are adjacent, with one carry bit above them for `is_impossible`.
    """

    def __init__(self, wiring: Wiring, order: list[str]) -> None:
        self._bits: dict[str | None, dict[str, int]] = {}
        self.endings: dict[str | None, int] = {}
        self._fatal = self._lowest = self._carry = 0
        self._when_run: dict[str | None, int] = {}
        self._enough_to_run: dict[str | None, int] = {}
        for id in order:
            self._add_endings(id, wiring)
            node, edges = wiring.nodes[id], wiring.incoming[id]
            when = reduce(and_, map(self.when_taken, edges)) if edges else 0
            self._when_run[id] = when | self.when_required(node, edges)
            ways = [self.enough_to_take(edge) for edge in edges] or [0]
            # This may overstate what is needed, which at worst suppresses a warning.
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
        """Return the endings that are ruled out if the edge is taken."""
        return self._when_run[edge.source] | self.endings[edge.source] & ~self.taking(edge)

    def enough_to_take(self, edge: DraftEdge) -> int:
        """Return endings that, once ruled out, guarantee that the edge is taken unless the run fails."""
        others = self.endings[edge.source] & ~self.taking(edge) & ~self._fatal
        return self._enough_to_run[edge.source] | others

    def when_required(self, node: DraftNode, edges: list[DraftEdge]) -> int:
        """Return the endings that are ruled out if the node's `required_sources` are satisfied."""
        ruled_out = 0
        for source in node.required_sources:
            ways = [self.when_taken(edge) for edge in edges if edge.source == source]
            ruled_out |= reduce(and_, ways) if ways else self._when_run.get(source, 0)
            ruled_out |= self.ending(source, ERROR)
        return ruled_out

    def is_impossible(self, ruled_out: int) -> bool:
        """Return whether some node has all of its endings ruled out."""
        # Adding 1 to a node's bits overflows into its carry bit only if all of them are set.
        return bool((ruled_out + self._lowest) & self._carry)

    def _add_endings(self, id: str, wiring: Wiring) -> None:
        named = [edge.condition for edge in wiring.outgoing[id] if isinstance(edge.condition, str)]
        outcomes = [name for name in wiring.nodes[id].outcomes() or () if name != TIMEOUT] or [SUCCESS]
        names = list(dict.fromkeys([*outcomes, *named, ERROR]))
        lowest = self._carry.bit_length()
        self._bits[id] = {name: 1 << lowest + at for at, name in enumerate(names)}
        self.endings[id] = sum(self._bits[id].values())
        self._lowest |= 1 << lowest
        self._carry |= 1 << lowest + len(names)
        if ERROR not in named:
            self._fatal |= self._bits[id][ERROR]


def _warn_of_bypasses(node: DraftNode, edges: list[DraftEdge], branches: _Branches, report: Report) -> None:
    """Warn if the node can run although a conditional edge to it is not taken, through another edge."""
    by_source: dict[str | None, list[DraftEdge]] = {}
    for edge in edges:
        by_source.setdefault(edge.source, []).append(edge)
    required = branches.when_required(node, edges)
    # The edges with the fewest preconditions are the most likely to bypass a condition.
    facts = [(edge, branches.when_taken(edge) | required) for edge in edges]
    facts = sorted(facts, key=lambda fact: fact[1].bit_count())[:MAX_COMPARISONS]
    for source, conditional in by_source.items():
        taking = reduce(or_, map(branches.taking, conditional))
        closed = branches.endings[source] & ~taking
        on_error = taking == branches.ending(source, ERROR)
        if source in node.required_sources or any(edge.condition is None for edge in conditional):
            continue
        if not closed & ~branches.ending(source, ERROR):
            continue
        when_open = reduce(and_, map(branches.when_taken, conditional))
        for other, ruled_out in facts:
            # Several steps that share one error handler are not a bypass.
            if other.source == source or (on_error and other.condition == ERROR):
                continue
            if closed & ~ruled_out and not branches.is_impossible(ruled_out | when_open):
                _warn_of_bypass(node, conditional, other, on_error, report)
                break


def _warn_of_bypass(
    node: DraftNode, conditional: list[DraftEdge], other: DraftEdge, on_error: bool, report: Report
) -> None:
    source = conditional[0].source
    if on_error:
        when, fix = "does not fail", f'remove that edge and read "nodes.{other.source}" instead'
    else:
        when = f"does not give {quoted((edge.condition for edge in conditional), 'or')}"
        fix = f'give it "required_sources: [{source}]"'
    message = (
        f'{node.place.subject} runs even when "{source}" {when}, because of its edge from "{other.source}". '
        f"To prevent that, {fix}. If it is meant, join the edges in a merge first."
    )
    report.warn("bypassed_condition", message, node.place)


def _warn_of_shared_keys(
    node: DraftNode, edges: list[DraftEdge], branches: _Branches, report: Report
) -> None:
    """Warn if two edges that write the same key of the node's input will be taken together."""
    edges_by_key: dict[str, list[tuple[DraftEdge, int, int]]] = {}
    # An edge that is written twice is already an error.
    for edge in {(edge.source, edge.condition): edge for edge in edges}.values():
        when, enough = branches.when_taken(edge), branches.enough_to_take(edge)
        for key in edge.input_keys():
            for other, other_when, other_enough in edges_by_key.setdefault(key, [])[-MAX_COMPARISONS:]:
                follows = not enough & ~other_when or not other_enough & ~when
                if follows and not branches.is_impossible(when | other_when):
                    message = (
                        f'{edge.place.subject} writes the key "{key}", like the one from "{other.source}". '
                        'When both are taken the step fails, so give one a "data_mapping" with another key.'
                    )
                    report.warn("shared_key", message, replace(edge.place, node=node.id))
                    break
            edges_by_key[key].append((edge, when, enough))
