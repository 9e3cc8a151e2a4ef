"""A validated `Workflow`, and a published `Version` of one. These are what the engine runs.

Both are immutable, and are shared by all runs of the version.
"""

import keyword
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from agent_nodes.api_types import Problem
from agent_nodes.contract import NodeConfig, NodeType
from agent_nodes.expressions.templating.outputs import Provenance
from agent_nodes.models import Agent, Prompt
from agent_nodes.tool_contract import ToolConfig
from agent_nodes.values import Json
from definitions.format import SECTIONS, Concurrency, Edge
from definitions.usage import find_data_variables

# Dagster rejects these names, and Python's keywords. A test compares this set with Dagster's own.
DAGSTER_RESERVED_NAMES = {
    *("arg_dict", "bool", "conf", "config", "context", "dict", "float", "input", "input_arg_dict"),
    *("int", "meta", "output", "output_arg_dict", "str", "type"),
}


@dataclass(frozen=True)
class Node:
    id: str
    type: NodeType
    config: NodeConfig
    required_sources: tuple[str, ...]
    reads: frozenset[str]
    """The upstream nodes that its step may read, through its config, its incoming edges or its entries."""
    links: frozenset[tuple[str, str]]
    """The `(kind, name)` of each agent, prompt, tool, model, workflow and secret used, even indirectly."""


@dataclass(frozen=True)
class Copied:
    """Marks a workflow that came from the marketplace."""

    copy_id: str
    sealed: bool
    children: dict[str, int]
    """The id of each version in its bundle, by the name that it is called by. Empty once it is detached."""


@dataclass(frozen=True)
class Workflow:
    name: str
    description: str | None
    variables: dict[str, Json]
    input_schema: dict[str, Any] | None
    expires_after_seconds: float
    agents: dict[str, Agent]
    prompts: dict[str, Prompt]
    tools: dict[str, ToolConfig]
    nodes: dict[str, Node]
    """In topological order, and otherwise in the order of the file."""
    edges: tuple[Edge, ...]
    incoming: dict[str, list[Edge]]
    outgoing: dict[str, list[Edge]]
    trigger: str
    outputs: tuple[str, ...]
    links: frozenset[tuple[str, str]]
    concurrency: Concurrency | None
    operator_tools: tuple[str, ...]
    """The tools in the file itself that only the operator may define."""
    warnings: tuple[Problem, ...]
    document: dict[str, Json]
    """The definition as written, plus its name and the library entries that it uses.

    For a sealed workflow, this is only a placeholder without its steps.
    """
    copied: Copied | None = None

    @property
    def is_sealed(self) -> bool:
        return self.copied is not None and self.copied.sealed

    def data_variables(self, values: dict[str, Json]) -> dict[str, Provenance]:
        """Return the variables that a `set` may have filled with data, if they differ from their default."""
        return {
            name: origin
            for name, origin in self._set_from_data.items()
            if name in values and (name not in self.variables or values[name] != self.variables[name])
        }

    @cached_property
    def _set_from_data(self) -> dict[str, Provenance]:
        return find_data_variables(node.config for node in self.nodes.values())


@dataclass(frozen=True, eq=False)
class Version:
    id: int
    organisation_id: int
    workflow_id: int
    number: int
    job_name: str
    prefix: str
    """The organisation's prefix for names in Dagster."""
    folder: Path | None
    borrowed: frozenset[tuple[str, str]]
    """The `(kind, name)` of each entry that was inlined from the library at publication."""
    workflow: Workflow

    def as_written(self) -> dict[str, Json]:
        """Return the definition as its author wrote it, without the inlined library entries."""
        document = dict(self.workflow.document)
        for kind in {kind for kind, _ in self.borrowed}:
            section = SECTIONS[kind]
            entries = document[section].items()
            document[section] = {name: entry for name, entry in entries if (kind, name) not in self.borrowed}
            if not document[section]:
                del document[section]
        return document


def dagster_name(name: str) -> str:
    """Convert a name in any script to one that Dagster accepts. The result has no double underscores."""
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", name))
    spelled = re.sub(r"[^\x00-\x7f]", lambda letter: f"u{ord(letter[0]):04x}", unaccented)
    plain = re.sub(r"[\W_]+", "_", spelled) or "_"
    return f"{plain}_" if plain in DAGSTER_RESERVED_NAMES or keyword.iskeyword(plain) else plain
