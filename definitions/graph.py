"""The graph of a draft. `wire` connects its nodes and edges, and `Graph` provides the algorithms."""

import heapq
from collections.abc import Iterable
from dataclasses import dataclass, replace

from agent_nodes.errors import did_you_mean
from definitions.draft import Draft, DraftEdge, DraftNode
from definitions.problems import Report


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
