"""Field types for config models. Validation finds them by type, so a plugin's config is checked too."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import regex
from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

# Marks are part of the letters of many scripts.
NAME = regex.compile(r"[\p{L}\p{M}\p{Nd}_-]{1,128}")


class Strict(BaseModel):
    """A part of a workflow file: unknown fields are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Name(str):
    """Up to 128 letters of any script, digits, `_` and `-`."""

    @classmethod
    def parse(cls, text: str) -> "Name":
        if not NAME.fullmatch(text):
            raise ValueError(f'"{text:.140}" is not a name. Use up to 128 letters, digits, "_" and "-".')
        return cls(text)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        return core_schema.no_info_after_validator_function(cls.parse, core_schema.str_schema())


class Link(Name):
    """The name of something that is defined elsewhere."""

    kind: ClassVar[str]


class NodeName(Link):
    """An upstream node, which the step may then read in `step.scope["nodes"]`."""

    kind = "node"


class AgentName(Link):
    kind = "agent"


class PromptName(Link):
    kind = "prompt"


class ToolName(Link):
    kind = "tool"


class ModelName(Link):
    kind = "model"


class WorkflowName(Link):
    kind = "workflow"


class ConnectionName(Link):
    kind = "connection"


def _outcome_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int) else value


Outcome = Annotated[str, BeforeValidator(_outcome_text, json_schema_input_type=str | bool | int)]
"""What a node gives to choose between its edges. `true`, `false` and whole numbers need no quotes."""


@dataclass(frozen=True)
class Sees:
    """Marks a field whose expressions see more names: `Annotated[Mapping, Sees(("output",))]`."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Part:
    path: tuple[str | int, ...]
    value: Any
    sees: tuple[str, ...]


def walk(value: Any, path: tuple[str | int, ...] = (), sees: tuple[str, ...] = ()) -> Iterator[Part]:
    """Yield a config and all that is in it, each with its path as written in the file."""
    yield Part(path, value, sees)
    if isinstance(value, BaseModel):
        for name, field in type(value).model_fields.items():
            more = [name for mark in field.metadata if isinstance(mark, Sees) for name in mark.names]
            yield from walk(getattr(value, name), (*path, field.alias or name), (*sees, *more))
    elif isinstance(value, dict):
        for key, child in value.items():
            yield from walk(child, (*path, key), sees)
    elif isinstance(value, list | tuple):
        for index, child in enumerate(value):
            yield from walk(child, (*path, index), sees)
