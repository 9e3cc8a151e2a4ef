"""Prints docs/reference/nodes.md from the models' schemas: `make reference`."""

import json

from agent_runtime.services.library import entry_schemas
from definitions.format import workflow_schema

HEAD = """\
# Node reference

This page lists every field of each [node type](#nodes), [tool](#tools), [trigger](#triggers) and
[connection](#connections), and of [edges](#edges), [agents and prompts](#agents-and-prompts). For examples
and the rules of a run, see [Workflow files](agent_systems.md).

Fields of the type *mapping*, *template* or *condition* accept [expressions](expressions.md). Nested fields
are written with dots: `notify[].to` is the `to` field of each entry in the `notify` list.

`make reference` generates this page from the source code. The editor shows the same descriptions as help.
"""
WORDS = {"string": "text", "integer": "integer", "boolean": "boolean"}
EXPRESSIONS = {"url_template": "URL template", "json_template": "JSON template"}
CHOSEN = {
    "NestedNode": "[node](#nodes)",
    "Trigger": "[trigger](#triggers)",
}


class Reference:
    def __init__(self):
        self._definitions = workflow_schema()["$defs"]
        self._connections = entry_schemas().connection
        for schema in self._connections.values():
            self._definitions |= schema.get("$defs", {})

    def page(self):
        library = {name.lower(): self._definitions[name] for name in ("Agent", "Prompt")}
        families = [
            ("Nodes", "node", "type", self._kinds("node_")),
            ("Tools", "tool", "kind", self._kinds("tool_")),
            ("Triggers", "trigger", "kind", self._kinds("trigger_")),
            ("Connections", "connection", "kind", self._connections),
        ]
        parts = [HEAD, *(part for family in families for part in self._family(*family))]
        parts += ["## Edges\n", self._table(self._definitions["Edge"]), "## Agents and prompts\n"]
        for name, schema in library.items():
            parts += [f"### {name.title()}s\n", f"{schema['description']}\n", self._table(schema)]
        return "\n".join(parts)

    def _kinds(self, prefix):
        named = self._definitions.items()
        return {name.removeprefix(prefix): schema for name, schema in named if name.startswith(prefix)}

    def _family(self, title, word, chosen_by, kinds):
        first, *others = kinds.values()
        shared = {
            name: field
            for name, field in first["properties"].items()
            if all(other["properties"].get(name) == field for other in others)
        }
        yield f"## {title}\n"
        yield ", ".join(f"[`{name}`](#{name}-{word})" for name in kinds) + ".\n"
        yield f"Every {word} has a `{chosen_by}`, and accepts these fields:\n"
        # The schema leaves `id` optional, since a nested node has none.
        yield self._table({"properties": shared, "required": ["id"] if word == "node" else []})
        for name, schema in kinds.items():
            own = {
                key: field for key, field in schema["properties"].items() if key not in (*shared, chosen_by)
            }
            yield f"### `{name}` {word}\n"
            yield f"{schema['description']}\n"
            if own:
                yield self._table(schema | {"properties": own})

    def _table(self, schema):
        return "| field | type | default | meaning |\n| --- | --- | --- | --- |\n" + "".join(
            self._rows(schema)
        )

    def _rows(self, schema, prefix=""):
        for name, field in schema["properties"].items():
            default = "required" if name in schema.get("required", ()) else _default(field)
            assert field.get("description"), f"The field {prefix}{name} has no description."
            cells = [f"`{prefix}{name}`", self._type(field), default, field["description"]]
            yield "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |\n"
            for step, inner in self._records(field):
                yield from self._rows(inner, f"{prefix}{name}{step}.")

    def _records(self, field, step=""):
        """Yield the objects with fields of their own that this field holds, each with the way to it."""
        if (name := _referred(field)) and name not in CHOSEN:
            yield step, self._definitions[name]
        for choice in field.get("anyOf", ()):
            yield from self._records(choice, step)
        for key, further in (("items", "[]"), ("additionalProperties", ".NAME")):
            if isinstance(field.get(key), dict):
                yield from self._records(field[key], step + further)

    def _type(self, field):
        if name := _referred(field):
            return CHOSEN.get(name, "object")
        if kind := field.get("x-expression"):
            return EXPRESSIONS.get(kind, kind)
        if kind := field.get("x-names"):
            return f"{kind} {'id' if kind == 'node' else 'name'}"
        if field.get("x-json-schema"):
            return "JSON Schema"
        if field.get("x-text"):
            return "text"
        if "anyOf" in field:
            return " or ".join(self._type(each) for each in field["anyOf"] if each.get("type") != "null")
        if "enum" in field or "const" in field:
            return ", ".join(f"`{value}`" for value in field.get("enum") or [field["const"]])
        if field.get("type") == "array":
            return f"list of {self._plural(field['items'])}"
        if isinstance(values := field.get("additionalProperties"), dict):
            return f"{self._plural(values)}, by name"
        for values in field.get("patternProperties", {}).values():
            return f"{self._plural(values)}, by name"
        if field.get("writeOnly"):
            return "secret text"
        return WORDS.get(field.get("type"), field.get("type", "any"))

    def _plural(self, field):
        name = self._type(field)
        if "enum" in field:
            return name
        if name.startswith("text"):
            return f"{name} values"
        return name.replace("]", "s]") if name.startswith("[") else f"{name}s"


def _referred(field):
    return field.get("$ref", "").rpartition("/")[2]


def _default(field):
    value = field.get("default")
    return "" if value in (None, "") else f"`{value if isinstance(value, str) else json.dumps(value)}`"


if __name__ == "__main__":
    print(Reference().page(), end="")
