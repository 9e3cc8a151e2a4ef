"""The workflow file, as pydantic models. `WorkflowFile` is the root.

The fields of a particular node type or tool kind are in that plugin's own `Config`.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    Field,
    PlainValidator,
    ValidationInfo,
    ValidatorFunctionWrapHandler,
    WithJsonSchema,
    create_model,
    field_validator,
    model_validator,
)

from agent_nodes.contract import NodeConfig, parse_node
from agent_nodes.expressions import Expression, JsonTemplate, Mapping, Template
from agent_nodes.fields import Name, Outcome, Sees, Strict
from agent_nodes.models import Agent, Prompt
from agent_nodes.schemas import JsonSchema
from agent_nodes.tool_contract import Tool
from agent_nodes.values import Json

DAY_SECONDS = 86_400

SECTIONS = {"agent": "agents", "prompt": "prompts", "tool": "tools"}
"""For each kind of entry that the library can also contain, the section of the file that defines it."""


ORCHESTRATOR = "orchestrator"
"""The name of the mode and of its block, and the type and id of the node that the block becomes."""

ORCHESTRATOR_ENDS = [{"id": "start", "type": "trigger"}, {"id": "done", "type": "output"}]
ORCHESTRATOR_EDGES = [{"source": "start", "target": ORCHESTRATOR}, {"source": ORCHESTRATOR, "target": "done"}]


class Position(Strict):
    x: float = Field(description="From left to right, in pixels.")
    y: float = Field(description="From top to bottom, in pixels.")


class Viewport(Strict):
    x: float = 0
    y: float = 0
    zoom: float = Field(1, gt=0)


class Placement(Strict):
    """The fields that a node has only in the graph, and not when it is nested."""

    id: Name = Field(description="The node's name in edges and expressions.")
    position: Position | None = Field(None, description="Where the editor draws the node.")
    required_sources: list[Name] = Field(
        default_factory=list,
        description="Skip this node unless all these nodes succeeded. If a listed node has edges to "
        "this one, one of them must also be taken.",
    )


IMPLIED = ("type", *Placement.model_fields)
"""The node fields that the mode sets itself, and that the block therefore may not have."""


@dataclass(frozen=True)
class PlacedNode:
    placement: Placement
    config: NodeConfig


def parse_placed(fields: Any) -> PlacedNode:
    """Validate an item of `nodes`. Its placement is kept apart, so that moving a node is not a change."""
    if not isinstance(fields, dict):
        raise ValueError("A node must be an object.")
    own = Placement.model_fields
    placement = Placement.model_validate({key: fields[key] for key in own if key in fields})
    return PlacedNode(placement, parse_node({key: value for key, value in fields.items() if key not in own}))


@cache
def with_placement(config: type[NodeConfig]) -> type[BaseModel]:
    """Return a model with both the config's fields and those of `Placement`."""
    return create_model(config.__name__, __base__=(config, Placement))


class Edge(Strict):
    """Leads from one node to another, and carries a value."""

    source: Name = Field(description="The id of the node where the edge starts.")
    target: Name = Field(description="The id of the node where the edge ends.")
    condition: Outcome | None = Field(
        None,
        description="Take the edge only if the source has this outcome. `error` means that the source "
        "failed.",
    )
    data_mapping: Annotated[Mapping | None, Sees(("output",))] = Field(
        None, description="The value that the edge carries. Defaults to the source's output."
    )
    template_format: Literal["text", "json"] = Field(
        "text", description="With `json`, the result of `data_mapping_template` is parsed as JSON."
    )
    data_mapping_template: Annotated[Template | JsonTemplate | None, Sees(("output",))] = Field(
        None, description="A Liquid template for the value, instead of `data_mapping`."
    )

    @field_validator("condition")
    @classmethod
    def _empty_means_always(cls, condition: str | None) -> str | None:
        return condition or None

    @field_validator("data_mapping_template", mode="wrap")
    @classmethod
    def _parse_in_its_format(
        cls, text: Any, parse: ValidatorFunctionWrapHandler, info: ValidationInfo
    ) -> Any:
        if not isinstance(text, str):
            return parse(text)
        return JsonTemplate(text) if info.data.get("template_format") == "json" else Template(text)

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if self.data_mapping is not None and self.data_mapping_template is not None:
            raise ValueError('An edge takes only one of "data_mapping" and "data_mapping_template".')
        if self.template_format == "json" and self.data_mapping_template is None:
            raise ValueError('"template_format: json" needs a "data_mapping_template".')
        return self

    @property
    def value(self) -> Expression[Json] | None:
        """The expression for its value, or None if it passes the source's output unchanged."""
        return self.data_mapping if self.data_mapping is not None else self.data_mapping_template

    @property
    def keys(self) -> tuple[str, ...] | None:
        """The keys that it adds to an input combined from several edges. None means its source's id."""
        return self.data_mapping.keys if isinstance(self.data_mapping, Mapping) else None


class Concurrency(Strict):
    key: Mapping = Field(
        Mapping(""),
        description="Runs with the same key execute one at a time. By default all runs share one key.",
    )
    on_busy: Literal["queue", "skip"] = Field(
        "queue", description="Whether a run whose key is in use is queued or skipped."
    )


class WorkflowFile(Strict):
    """A Dagwright workflow: a graph of nodes and edges, with the agents, prompts and tools that it uses."""

    schema_hint: str | None = Field(
        None, alias="$schema", description="The schema for text editors to use. Dagwright ignores it."
    )
    format: Literal[1] = Field(1, description="The version of this file format.")
    name: Name | None = Field(
        None, description="The workflow's name. Defaults to the file name, or the name in the URL."
    )
    description: str | None = Field(None, description="What the workflow is for.")
    variables: dict[Name, Any] = Field(default_factory=dict, description="The initial values of `vars`.")
    input_schema: JsonSchema | None = Field(None, description="The schema that a run's input must fit.")
    expires_after_seconds: float = Field(
        30 * DAY_SECONDS,
        gt=0,
        le=36_500 * DAY_SECONDS,
        description="How long after its start a run may stay open.",
    )
    concurrency: Concurrency | None = Field(
        None, description="Makes runs with the same key execute one at a time."
    )
    agents: dict[Name, Agent] = Field(
        default_factory=dict,
        description="Definitions by name. They take precedence over those in the library.",
    )
    prompts: dict[Name, Prompt] = Field(
        default_factory=dict,
        description="Definitions by name. They take precedence over those in the library.",
    )
    tools: dict[Name, Tool] = Field(
        default_factory=dict,
        description="Definitions by name. They take precedence over those in the library.",
    )
    mode: Literal["orchestrator"] | None = Field(
        None,
        description="Set to `orchestrator` to use the `orchestrator` block instead of `nodes` and `edges`.",
    )
    orchestrator: Annotated[Any, WithJsonSchema({"x-orchestrator": True})] = Field(
        None, description="The fields of an orchestrator node, which runs between a trigger and an output."
    )
    nodes: list[Annotated[PlacedNode, PlainValidator(parse_placed), WithJsonSchema({"x-node": True})]] = (
        Field(description="One trigger, at least one output, and the work between them.")
    )
    edges: list[Edge] = Field(
        description="The links between nodes. They must reach every node, and must not form a cycle."
    )
    viewport: Viewport | None = Field(None, description="The editor's position and zoom.")
