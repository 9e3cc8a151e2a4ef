"""The tool kind `knowledge`, which searches a knowledge base or keeps its documents current."""

from typing import Any, Literal

from pydantic import Field, model_validator

from agent_nodes.errors import StepError
from agent_nodes.fields import KnowledgeName
from agent_nodes.files import File, one_file
from agent_nodes.knowledge import DEFAULT_RESULTS, MAX_RESULTS, document_name
from agent_nodes.tool_contract import ToolConfig, ToolContext, ToolKind
from agent_nodes.values import Json

Action = Literal["search", "put", "remove", "list", "index"]

HOW_TO_CITE = "Cite each passage that you use by its number in square brackets, as in [1]."

_QUERY = {"query": {"type": "string", "description": "A question, or the words that a passage would have."}}
_NAME = {"name": {"type": "string", "description": "The document's name."}}
_TEXT = {"text": {"type": "string", "description": "The document's whole text."}}

DEFAULTS: dict[Action, tuple[str, dict[str, Json], list[str]]] = {
    "search": ("Search the documents.", _QUERY, ["query"]),
    "put": ("Add a document, or replace the one that has this name.", _NAME | _TEXT, []),
    "remove": ("Remove a document.", _NAME, ["name"]),
    "list": ("List the names of the documents.", {}, []),
    "index": ("Finish indexing a document that was added earlier.", _NAME, ["name"]),
}
"""Each action's description, input fields and required fields."""


class KnowledgeConfig(ToolConfig):
    base: KnowledgeName = Field(description="The knowledge base.")
    action: Action = Field(
        "search",
        description="`search` takes a `query`. `put` takes a `file`, or a `name` and a `text`. `remove` and "
        "`index` take a `name`. `list` takes nothing.",
    )
    limit: int = Field(
        DEFAULT_RESULTS, ge=1, le=MAX_RESULTS, description="The most passages that a search returns."
    )

    @property
    def changes_documents(self) -> bool:
        return self.action not in ("search", "list")

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_action(cls, fields: Any) -> Any:
        """Fill them in here, so that the engine checks each input and approvals show its fields."""
        action = fields.get("action", "search") if isinstance(fields, dict) else None
        if not any(action == known for known in DEFAULTS):
            return fields
        description, properties, required = DEFAULTS[action]  # type: ignore[index]
        schema = {"type": "object", "properties": properties, "required": required}
        given = {name: value for name, value in fields.items() if value is not None or name == "base"}
        filled = {"description": description, "input_schema": schema} | given
        if action == "search" and isinstance(filled["description"], str):
            filled["description"] = f"{filled['description'].removesuffix(HOW_TO_CITE).strip()} {HOW_TO_CITE}"
        return filled


class KnowledgeTool(ToolKind):
    """Search a knowledge base, or add, replace and remove its documents."""

    name = "knowledge"
    Config = KnowledgeConfig
    journals_itself = True

    async def call(self, config: KnowledgeConfig, context: ToolContext) -> Json:
        base = context.step.knowledge(config.base)
        input = context.input if isinstance(context.input, dict) else {}
        match config.action:
            case "search":
                passages = await base.search(_text(input, "query"), config.limit)
                # The number comes first, so that a result which is cut short still has it.
                return {"items": [{"number": each.number} | each.model_dump() for each in passages]}
            case "put":
                name, content = _document(input)
                await base.put(name, content)
                return await base.index(name)
            case "index":
                indexed = await base.index(document_name(_text(input, "name")))
                if error := indexed.get("error"):
                    raise StepError.from_json(error)
                return indexed
            case "remove":
                return {"removed": await base.remove(document_name(_text(input, "name")))}
            case "list":
                return {"items": [{"name": name} for name in await base.names()]}

    @classmethod
    def is_idempotent(cls, config: KnowledgeConfig) -> bool:
        return True


def _document(input: dict[str, Json]) -> tuple[str, File | str]:
    if (input.get("file") is None) == (input.get("text") is None):
        raise StepError("invalid_input", 'A document needs either a "file", or a "name" and a "text".')
    if input.get("file") is None:
        return document_name(_text(input, "name")), _text(input, "text")
    # A map over files passes each file's own value, whose "file" is its digest.
    file = one_file(input if isinstance(input["file"], str) else input["file"])
    return document_name(_text(input, "name") if "name" in input else file.name), file


def _text(input: dict[str, Json], field: str) -> str:
    if not isinstance(value := input.get(field), str):
        raise StepError("invalid_input", f'The input needs text in "{field}".')
    return value
