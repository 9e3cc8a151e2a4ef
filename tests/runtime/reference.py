"""The flow rules as the manual states them, one node after another. It shares no code with the product.

It knows only the expressions that `random_graphs.py` writes, and gives an error's code without a message.
"""

import json
from dataclasses import dataclass, field


class Failed(Exception):
    pass


@dataclass
class Step:
    status: str
    input: object = None
    output: object = None
    outcome: str | None = None
    code: str | None = None


@dataclass
class Expected:
    steps: dict = field(default_factory=dict)
    """By label. No failure halts the evaluation, so a run that fails has only some of these."""
    unhandled: set = field(default_factory=set)
    output: object = None


def evaluate(definition, input):
    """The nodes must be listed with sources before their targets."""
    expected, variables = Expected(), {}
    steps = expected.steps
    for node in definition["nodes"]:
        id = node["id"]
        scope = {"run": {"input": input}, "vars": variables, "nodes": views(steps)}
        incoming = [edge for edge in definition["edges"] if edge["target"] == id]
        taken = [edge for edge in incoming if is_taken(edge, steps[edge["source"]])]
        if incoming and not (taken and has_required_sources(node, incoming, taken, steps)):
            steps[id] = Step("skipped")
            continue
        step = steps[id] = Step("succeeded")
        try:
            step.input = gather(incoming, taken, steps, scope) if incoming else input
            scope["input"] = step.input
            step.output, step.outcome = perform(node, scope, steps)
            variables |= mapping(node.get("set", {}), scope | {"output": step.output})
        except Failed as failure:
            step.status, step.code, step.output = "failed", str(failure), None
            if not any(e["source"] == id and e.get("condition") == "error" for e in definition["edges"]):
                expected.unhandled.add(id)

    ends = [node["id"] for node in definition["nodes"] if node["type"] == "output"]
    outputs = {id: steps[id].output for id in ends if steps[id].status == "succeeded"}
    expected.output = outputs if len(outputs) > 1 else next(iter(outputs.values()), None)
    return expected


def is_taken(edge, source):
    condition = edge.get("condition")
    if source.status == "succeeded":
        return condition == source.outcome or (condition is None and source.outcome != "timeout")
    return source.status == "failed" and condition == "error"


def has_required_sources(node, incoming, taken, steps):
    joined, joined_and_taken = ({edge["source"] for edge in edges} for edges in (incoming, taken))
    return all(
        steps[source].status == "succeeded" and (source not in joined or source in joined_and_taken)
        for source in node.get("required_sources", [])
    )


def gather(incoming, taken, steps, scope):
    gathered = {}
    for edge in taken:
        source = steps[edge["source"]]
        value = source.output
        if source.status == "failed":
            value = {"error": {"code": source.code}, "input": source.input}
        if "data_mapping" in edge:
            value = mapping(edge["data_mapping"], scope | {"output": value})
        if len(incoming) == 1:
            return value
        added = value if isinstance(edge.get("data_mapping"), dict) else {edge["source"]: value}
        if added.keys() & gathered.keys():
            raise Failed("key_conflict")
        gathered |= added
    return gathered


def perform(node, scope, steps):
    """Return the output and the outcome."""
    match node:
        case {"when": when}:
            return scope["input"], "true" if holds(when, scope) else "false"
        case {"cases": cases}:
            matching = (case["outcome"] for case in cases if holds(case["when"], scope))
            return scope["input"], next(matching, "default")
        case {"items": items}:
            return each_item(node, mapping(items, scope), scope, steps), None
        case {"value": value}:
            return mapping(value, scope), None
        case {"include": ids}:
            return {id: steps[id].output for id in ids if steps[id].status == "succeeded"}, None
        case {"fail": fail}:
            raise Failed(fail["code"])
    return scope["input"], None


def each_item(node, items, scope, steps):
    if not isinstance(items, list):
        raise Failed("not_a_list")
    done = []
    for index, item in enumerate(items):
        try:
            value = mapping(node["each"]["value"], scope | {"input": item, "item": item, "index": index})
            done.append(Step("succeeded", item, value))
        except Failed as failure:
            done.append(Step("failed", item, code=str(failure)))
        steps[f"{node['id']}[{index}]"] = done[-1]
    if node["on_item_error"] == "fail" and (codes := [step.code for step in done if step.code]):
        raise Failed(codes[0])
    return [{"error": {"code": step.code}} if step.code else step.output for step in done]


def views(steps):
    return {
        id: {"status": step.status} | ({"output": step.output} if step.status == "succeeded" else {})
        for id, step in steps.items()
    }


def holds(condition, scope):
    path, _, least = condition.partition(" >= ")
    return mapping(path, scope) >= int(least)


def mapping(template, scope):
    if isinstance(template, dict):
        return {key: mapping(value, scope) for key, value in template.items()}
    if isinstance(template, list):
        return [mapping(value, scope) for value in template]
    if not (isinstance(template, str) and template.startswith("$.")):
        return template
    path, _, default = template.partition(" ?? ")
    value = scope
    for key in path.split(".")[1:]:
        if not isinstance(value, dict) or key not in value:
            if default:
                return json.loads(default)
            raise Failed("missing_value")
        value = value[key]
    return value
