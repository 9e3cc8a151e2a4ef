"""Field types for config models, and `walk`, which finds them in a config.

Validation, the editor's forms and lineage all go by a field's type. A plugin that declares a field as
`ToolName`, for example, gets a picker and a check that the tool exists, with no further code.

The heuristics at the end catch an API key that was pasted where the name of a secret belongs.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar

import regex
from pydantic import BaseModel, BeforeValidator, ConfigDict, GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

# Combining marks (\p{M}) are needed to write words in many scripts.
NAME = regex.compile(r"[\p{L}\p{M}\p{Nd}_-]{1,128}")

KEY_PREFIX = re.compile(r"sk-|sk_(live|test)_|whsec_")
WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
MAX_WORD_LENGTH = 24
UUID_OR_TOKEN = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|[a-z0-9]{25}")

SECRET_ADVICE = 'Store the value as a secret, in Settings or with "dagwright secrets set", and give its name.'


class Strict(BaseModel):
    """The base of config models: immutable, and unknown fields are errors."""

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
    """A name that refers to something defined elsewhere. `kind` says what that is."""

    kind: ClassVar[str]


class NodeName(Link):
    """The id of an upstream node. Naming it makes it available in `step.scope["nodes"]`."""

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


class KnowledgeName(Link):
    kind = "knowledge"


class SecretName(Link):
    kind = "secret"

    @classmethod
    def parse(cls, text: str) -> "SecretName":
        if not NAME.fullmatch(text):
            # Unlike for other names, do not quote the text: it may be the key itself.
            raise ValueError(f"This is not a secret's name. {SECRET_ADVICE}")
        return cls(text)


def _outcome_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool | int) else value


Outcome = Annotated[str, BeforeValidator(_outcome_text, json_schema_input_type=str | bool | int)]
"""The name of an outcome. `true`, `false` and integers are converted to text, so they need no quotes."""


@dataclass(frozen=True)
class Sees:
    """Declares extra names that a field's expressions can read: `Annotated[Mapping, Sees(("output",))]`."""

    names: tuple[str, ...]


@dataclass(frozen=True)
class Part:
    """One value inside a config, with its path and the extra names that `Sees` declares for it."""

    path: tuple[str | int, ...]
    value: Any
    sees: tuple[str, ...]


def walk(value: Any, path: tuple[str | int, ...] = (), sees: tuple[str, ...] = ()) -> Iterator[Part]:
    """Yield a config and every value nested in it, parents first. Paths use the keys of the file."""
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


def is_certainly_a_key(name: str, value: str) -> bool:
    """Return whether the name of a new secret is really a key.

    This is stricter than `looks_like_a_key`, so that a name such as `tenant-<uuid>` can be used.
    """
    if name == value:
        return looks_like_a_key(name)
    return KEY_PREFIX.match(name) is not None and len(name) > MAX_WORD_LENGTH


def looks_like_a_key(name: str) -> bool:
    """Return whether an unknown secret's name is probably a key, which must not be stored or shown.

    A real name is a few words, whereas a key keeps switching between digits, lower case and upper case.
    """
    parts = [found for part in re.split("[_-]", name) if (found := WORD.findall(part))]
    words = [word for part in parts for word in part]
    changes, numbers = len(words) - len(parts), sum(map(str.isdigit, words))
    return (
        KEY_PREFIX.match(name) is not None
        or UUID_OR_TOKEN.search(name) is not None
        or changes >= 8
        or (changes >= 5 and numbers >= 3)
        or any(len(word) > MAX_WORD_LENGTH for word in words)
    )
