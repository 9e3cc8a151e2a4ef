"""The JSON Schema of the workflow file, for text editors, forms and agents that write workflows."""

import json
from inspect import getdoc
from typing import Any, Literal

from pydantic import BaseModel, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from agent_nodes import plugins
from agent_nodes.contract import NodeConfig
from agent_nodes.tool_contract import ToolConfig
from definitions.format import PlacedNode, Placement, WorkflowFile, with_placement

MARKERS = {"x-node": "Node", "x-nested-node": "NestedNode", "x-tool": "Tool"}


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def workflow_schema() -> dict[str, Any]:
    """Cover each installed node type and tool kind, under `$defs` as `node_<type>` and `tool_<kind>`."""
    types = {name: plugins.load(plugins.NODE_TYPES, name) for name in plugins.installed(plugins.NODE_TYPES)}
    kinds = {name: plugins.load(plugins.TOOL_KINDS, name) for name in plugins.installed(plugins.TOOL_KINDS)}
    nodes = {name: _fixed("node", "type", name, it, with_placement(it.Config)) for name, it in types.items()}
    tools = {name: _fixed("tool", "kind", name, it, it.Config) for name, it in kinds.items()}
    models: list[type[BaseModel]] = [WorkflowFile, *nodes.values(), *tools.values()]
    references, schema = models_json_schema(
        [(model, "validation") for model in models],
        schema_generator=_WithoutFieldTitles,
    )
    definitions = schema["$defs"]
    node_references = {name: references[model, "validation"] for name, model in nodes.items()}
    tool_references = {name: references[model, "validation"] for name, model in tools.items()}

    # One definition serves a type both in the graph and nested, so only `Node` asks for the id.
    for reference in node_references.values():
        definitions[reference["$ref"].rpartition("/")[2]]["required"].remove("id")
    nestable = {name: reference for name, reference in node_references.items() if types[name].nestable}
    unplaced = {"propertyNames": {"not": {"enum": list(Placement.model_fields)}}}
    definitions["Node"] = _choice("type", node_references) | {"required": ["id", "type"]}
    definitions["NestedNode"] = _choice("type", nestable) | unplaced
    definitions["Tool"] = _choice("kind", tool_references)

    # pydantic also describes what a marked field is parsed into, which nothing refers to.
    for parsed in (PlacedNode, Placement, NodeConfig, ToolConfig):
        if f'"#/$defs/{parsed.__name__}"' not in json.dumps(definitions):
            definitions.pop(parsed.__name__, None)

    top = definitions.pop("WorkflowFile") | {"title": "Dagwright workflow"}
    whole = {"$schema": GenerateJsonSchema.schema_dialect, **top, "$defs": dict(sorted(definitions.items()))}
    resolved: dict[str, Any] = _replace_markers(whole)
    return resolved


def _fixed(family: str, by: str, name: str, plugin: Any, model: type[BaseModel]) -> type[BaseModel]:
    fields: dict[str, Any] = {by: (Literal[name], ...)}
    return create_model(f"{family}_{name}", __base__=model, __doc__=getdoc(plugin), **fields)


def _choice(by: str, references: dict[str, Any]) -> dict[str, Any]:
    # Unlike `oneOf`, this lets a validator say what is wrong for the type that was named.
    return {
        "type": "object",
        "required": [by],
        "properties": {by: {"enum": list(references)}},
        "allOf": [
            {"if": {"properties": {by: {"const": name}}, "required": [by]}, "then": reference}
            for name, reference in references.items()
        ],
    }


def _replace_markers(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_replace_markers(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    return dict(
        ("$ref", f"#/$defs/{MARKERS[key]}") if key in MARKERS else (key, _replace_markers(part))
        for key, part in schema.items()
    )


if __name__ == "__main__":
    print(json.dumps(workflow_schema(), indent=2))
