"""How a draft's nodes are joined, and where that is in doubt because an id or an edge is wrong."""

from dataclasses import dataclass, replace

from agent_nodes.errors import did_you_mean
from definitions.draft import Draft, DraftEdge, DraftNode
from definitions.graph import Graph
from definitions.report import Report


@dataclass(frozen=True)
class Wiring:
    nodes: dict[str, DraftNode]
    incoming: dict[str, list[DraftEdge]]
    outgoing: dict[str, list[DraftEdge]]
    graph: Graph
    repeated: set[str]
    may_lack_incoming: set[str]
    may_lack_outgoing: set[str]
    """The nodes that a wrong edge may have been meant for. They are not blamed for the lack of it."""
    may_lack_upstream: set[str]

    def may_be_upstream(self, id: str, of: str | None) -> bool:
        if of not in self.nodes or of in self.may_lack_upstream:
            return id in self.nodes
        return self.graph.is_upstream(id, of)


def wire(draft: Draft, report: Report) -> Wiring:
    """Join the nodes, and report repeated ids and edges to nodes that are not there."""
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
            lack_outgoing.update(_end_meant(edge, "source", nodes, report))
            lack_incoming.update(_end_meant(edge, "target", nodes, report))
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


def _end_meant(edge: DraftEdge, end: str, nodes: dict[str, DraftNode], report: Report) -> list[str]:
    id, other = (edge.source, edge.target) if end == "source" else (edge.target, edge.source)
    if id is None or id in nodes:
        return [] if id is None else [id]
    meant = report.nearest(id, (known for known in nodes if known != other))
    hint = did_you_mean(id, [meant]) if meant else ""
    place = replace(edge.place, node=other if other in nodes else None)
    report.error("unknown_node", f'{place.subject}: There is no node "{id:.140}".{hint}', place, end)
    return [meant] if meant else []
