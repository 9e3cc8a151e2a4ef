"""Fields that take a secret's name, and telling such a name from a key that was pasted in its place.

Field types for config models. Validation finds them by type, so a plugin's config is checked too.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import regex
from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

# Marks are part of the letters of many scripts.
NAME = regex.compile(r"[\p{L}\p{M}\p{Nd}_-]{1,128}")

KEY_PREFIX = re.compile(r"sk-|sk_(live|test)_|whsec_")
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
LONGEST_WORD = 24
UUID_OR_TOKEN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z0-9]{25}")

SECRET_ADVICE = 'Store the value as a secret, in Settings or with "dagwright secrets set", and give its name.'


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


class SecretName(Link):
    kind = "secret"

    @classmethod
    def parse(cls, text: str) -> "SecretName":
        if not NAME.fullmatch(text):
            # Unlike other names it is not quoted, since it may be the key itself.
            raise ValueError(f"This is not a secret's name. {SECRET_ADVICE}")
        return cls(text)


def is_certainly_a_key(name: str, value: str) -> bool:
    """Say whether a new secret's name is a key. A name such as `tenant-<uuid>` only looks like one."""
    if name == value:
        return looks_like_a_key(name)
    return KEY_PREFIX.match(name) is not None and len(name) > LONGEST_WORD


def looks_like_a_key(name: str) -> bool:
    """Say whether a name that no secret has is likely a secret's value, and must be neither kept nor shown.

    A name is a few words. Random text keeps changing between digits, small letters and capitals.
    """
    parts = [found for part in re.split("[_-]", name) if (found := WORD.findall(part))]
    words = [word for part in parts for word in part]
    changes, numbers = len(words) - len(parts), sum(map(str.isdigit, words))
    return (
        KEY_PREFIX.match(name) is not None
        or UUID_OR_TOKEN.search(name) is not None
        or changes >= 8
        or (changes >= 5 and numbers >= 3)
        or any(len(word) > LONGEST_WORD for word in words)
    )
