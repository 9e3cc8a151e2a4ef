"""Short ways to write workflows. Each has a trigger `start`, and the tools `get` and `post`."""

from itertools import pairwise

URL = "{{ vars.remote }}/{{ input.path }}"
TOOLS = {
    "get": {"kind": "http", "url": URL},
    "post": {"kind": "http", "method": "POST", "url": URL, "body": "$.input.body ?? {}"},
}


def node(id, type, **fields):
    return {"id": id, "type": type, **fields}


def transform(id, value="$.input", **fields):
    return node(id, "transform", value=value, **fields)


def output(id="end", **fields):
    return node(id, "output", **fields)


def prompt(id, message=None, **fields):
    return node(id, "prompt", message=message or id, **fields)


def decision(id, outcomes=("approve", "reject"), **fields):
    return node(id, "decision", **{"question": f"{id}?", "outcomes": list(outcomes), **fields})


def call(id, tool="post", **fields):
    """A call of the remote. Unless its edge has a mapping, the path is the node's id."""
    return node(id, "tool", tool=tool, **fields)


def each(nested):
    return {key: value for key, value in nested.items() if key != "id"}


def edge(short, **fields):
    """Write "a > b", or "a > b ? outcome"."""
    if isinstance(short, dict):
        return short
    ends, _, condition = short.partition(" ? ")
    source, target = ends.split(" > ")
    return {"source": source, "target": target, **({"condition": condition} if condition else {}), **fields}


def graph(nodes, edges, **fields):
    callers = {each["id"] for each in nodes if each.get("tool") in TOOLS}
    edges = [dict(edge(short)) for short in edges]
    for link in edges:
        if link["target"] in callers and "data_mapping" not in link:
            link["data_mapping"] = {"path": link["target"]}
    tools = TOOLS | fields.pop("tools", {})
    return {"tools": tools, "nodes": [node("start", "trigger"), *nodes], "edges": edges, **fields}


def chain(*nodes, **fields):
    """Put the nodes in a row, with an output `end` unless the last is one."""
    nodes = [*nodes] if nodes and nodes[-1]["type"] == "output" else [*nodes, output()]
    ids = ["start", *(each["id"] for each in nodes)]
    return graph(nodes, [f"{source} > {target}" for source, target in pairwise(ids)], **fields)
