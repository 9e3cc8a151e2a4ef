"""The JSON Schema of the workflow file, for text editors, forms and agents that write workflows."""

import json
from inspect import getdoc
from typing import Any, Literal, get_args

from pydantic import BaseModel, create_model
from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from agent_nodes import plugins
from agent_nodes.contract import NodeConfig
from agent_nodes.expressions import Condition, Expression, JsonTemplate, Mapping, Template, UrlTemplate
from agent_nodes.fields import Link, NodeName, Outcome, Sees
from agent_nodes.schemas import JsonSchema
from agent_nodes.tool_contract import ToolConfig
from agent_nodes.trigger_contract import TriggerConfig
from definitions.format import IMPLIED, ORCHESTRATOR, PlacedNode, Placement, WorkflowFile, with_placement

MARKERS = {
    "x-node": "Node",
    "x-nested-node": "NestedNode",
    "x-tool": "Tool",
    "x-trigger": "Trigger",
    "x-orchestrator": "Orchestrator",
}
"""Fields whose model depends on a plugin carry one of these keys, which is replaced by a `$ref`."""


EXPRESSIONS: dict[str, type[Expression[Any]]] = {
    "mapping": Mapping,
    "url_template": UrlTemplate,
    "json_template": JsonTemplate,
    "template": Template,
    "condition": Condition,
}
"""The expression types, by their name in `x-expression`. A subclass must come before its base."""


def workflow_schema() -> dict[str, Any]:
    """Return the schema. Plugins are in `$defs` as `node_<type>`, `tool_<kind>` and `trigger_<kind>`."""
    types, kinds = plugins.usable(plugins.NODE_TYPES), plugins.usable(plugins.TOOL_KINDS)
    nodes = {
        name: _plugin_model("node", "type", name, it, with_placement(it.Config)) for name, it in types.items()
    }
    tools = {name: _plugin_model("tool", "kind", name, it, it.Config) for name, it in kinds.items()}
    starts = plugins.usable(plugins.TRIGGER_KINDS)
    triggers = {name: _plugin_model("trigger", "kind", name, it, it.Config) for name, it in starts.items()}
    models: list[type[BaseModel]] = [WorkflowFile, *nodes.values(), *tools.values(), *triggers.values()]
    references, schema = models_json_schema(
        [(model, "validation") for model in models],
        schema_generator=FormSchemaGenerator,
    )
    definitions = schema["$defs"]
    node_references = {name: references[model, "validation"] for name, model in nodes.items()}
    tool_references = {name: references[model, "validation"] for name, model in tools.items()}

    # A type has one definition for both placed and nested nodes, so only `Node` requires the id.
    for reference in node_references.values():
        definitions[reference["$ref"].rpartition("/")[2]]["required"].remove("id")
    nestable = {name: reference for name, reference in node_references.items() if types[name].nestable}
    unplaced = {"propertyNames": {"not": {"enum": list(Placement.model_fields)}}}
    definitions["Node"] = _tagged_union("type", node_references) | {"required": ["id", "type"]}
    definitions["NestedNode"] = _tagged_union("type", nestable) | unplaced
    definitions["Tool"] = _tagged_union("kind", tool_references)
    definitions["Trigger"] = _tagged_union(
        "kind", {n: references[it, "validation"] for n, it in triggers.items()}
    )
    definitions["Orchestrator"] = _orchestrator_block(definitions[f"node_{ORCHESTRATOR}"])

    # pydantic also emits the models behind the marked fields. Drop those that nothing refers to.
    for parsed in (PlacedNode, Placement, NodeConfig, ToolConfig, TriggerConfig):
        if f'"#/$defs/{parsed.__name__}"' not in json.dumps(definitions):
            definitions.pop(parsed.__name__, None)

    top = definitions.pop("WorkflowFile") | {"title": "Dagwright workflow"}
    top |= _by_mode(top.pop("required"))
    whole = {"$schema": GenerateJsonSchema.schema_dialect, **top, "$defs": dict(sorted(definitions.items()))}
    resolved: dict[str, Any] = _replace_markers(whole)
    return resolved


class FormSchemaGenerator(GenerateJsonSchema):
    """Adds the `x-` hints that forms use. They follow from a field's type, so plugins get them for free."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def function_after_schema(self, schema: Any) -> dict[str, Any]:
        return super().function_after_schema(schema) | _form_hints(schema["function"]["function"])

    def function_before_schema(self, schema: Any) -> dict[str, Any]:
        return super().function_before_schema(schema) | _form_hints(schema["function"]["function"])

    def model_schema(self, schema: Any) -> dict[str, Any]:
        described, model = super().model_schema(schema), schema["cls"]
        common = NodeConfig.model_fields | Placement.model_fields if issubclass(model, NodeConfig) else {}
        for name, field in model.model_fields.items():
            hinted = described.get("properties", {}).get(field.alias or name, {})
            if sees := [seen for mark in field.metadata if isinstance(mark, Sees) for seen in mark.names]:
                hinted["x-sees"] = sees
            if name in common:
                hinted["x-common"] = True
        if "required_sources" in common.keys() & model.model_fields.keys():
            described["properties"]["required_sources"]["items"]["x-names"] = NodeName.kind
        return described


def _form_hints(parse: Any) -> dict[str, Any]:
    parsed_into = getattr(parse, "__self__", parse)
    if parse is get_args(JsonSchema)[1].func:
        return {"x-json-schema": True}
    if parse is get_args(Outcome)[1].func:
        return {"x-text": True}
    if not isinstance(parsed_into, type):
        return {}
    if issubclass(parsed_into, Link):
        return {"x-names": parsed_into.kind}
    kind = next((name for name, each in EXPRESSIONS.items() if issubclass(parsed_into, each)), None)
    return {"x-expression": kind} if kind else {}


def _plugin_model(family: str, by: str, name: str, plugin: Any, model: type[BaseModel]) -> type[BaseModel]:
    fields: dict[str, Any] = {by: (Literal[name], ...)}
    return create_model(f"{family}_{name}", __base__=model, __doc__=getdoc(plugin), **fields)


def _tagged_union(by: str, references: dict[str, Any]) -> dict[str, Any]:
    # Unlike `oneOf`, if/then lets a validator report the errors of just the type that was named.
    return {
        "type": "object",
        "required": [by],
        "properties": {by: {"enum": list(references)}},
        "allOf": [
            {"if": {"properties": {by: {"const": name}}, "required": [by]}, "then": reference}
            for name, reference in references.items()
        ],
    }


def _orchestrator_block(node: dict[str, Any]) -> dict[str, Any]:
    return node | {
        "title": "Orchestrator",
        "properties": {name: field for name, field in node["properties"].items() if name not in IMPLIED},
        "required": [name for name in node["required"] if name not in IMPLIED],
    }


def _by_mode(graph: list[str]) -> dict[str, Any]:
    return {
        "if": {"properties": {"mode": {"const": ORCHESTRATOR}}, "required": ["mode"]},
        "then": {"required": [ORCHESTRATOR], "properties": dict.fromkeys(graph, False)},
        "else": {"required": graph, "properties": {ORCHESTRATOR: False}},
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
