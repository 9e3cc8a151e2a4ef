"""Compiles workflows into Dagster definitions: a job for each version, and assets that show lineage.

A job has an op for each node, and three for a map (split, item and collect). Ops do no work themselves: each
asks the `StepRunner` for its step, and reports the result to Dagster.

Values travel through the journal, so every input and output is `Nothing`, and signals only that an edge was
taken. Dagster's rules for optional outputs then skip the same nodes as the engine's flow rules.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import dagster as dg

from agent_nodes.builtin.knowledge import KnowledgeConfig
from agent_nodes.contract import ERROR, TIMEOUT
from agent_nodes.errors import is_refusal
from agent_nodes.fields import Link, walk
from agent_nodes.values import Json, text_up_to
from definitions.format import Edge
from definitions.workflow import Node, Version, dagster_name
from resources.dagster_bridge.definitions import Dependency, collecting
from resources.store.records import StepRecord

RUNNER = "workflow"
"""The resource key of the step runner. Its config is the run's input and variables."""

ITEMS = "items"
RAN = "ran"
SHOWN_CHARACTERS = 4_000

AFTER = "after"

ASSET_KINDS = ("agent", "tool", "workflow")
# Use a single group. With several, Dagster shows them collapsed, which hides the dependencies.
ASSET_GROUP = "dagwright"


class StepRunner(Protocol):
    """Provides the ops with their steps. It returns None if the run failed before the step could start."""

    failed_items_raise: bool
    """Whether a failed item fails its op.

    Under Dagster's own executor it must not, or the collect op would be skipped, and with it the map's error
    edge.
    """

    def run_node(self, node: str) -> StepRecord | None: ...

    def open_map(self, node: str) -> StepRecord | None:
        """Run the map until its `item_count` is known."""

    def run_item(self, node: str, index: int) -> StepRecord | None: ...


@dataclass(frozen=True)
class NodeOps:
    """The names of a node's ops. They are the same op unless the node is a map."""

    first: str
    """Named after the node. In a map, it emits the items."""
    item: str | None
    last: str
    """Emits the node's outputs. In a map, it collects the results."""


@dataclass(frozen=True)
class CompiledJob:
    job: dg.JobDefinition
    ops: dict[str, NodeOps]


def compile_job(version: Version, runner: dg.ResourceDefinition) -> CompiledJob:
    return _Compiler(version).compile(runner)


@dataclass(frozen=True)
class _Outputs:
    """The names of a node's outputs in Dagster, by edge condition. `succeeded` serves `required_sources`."""

    by_condition: dict[str | None, str]
    succeeded: str | None

    def emitted_by(self, step: StepRecord) -> list[str]:
        if step.status == "failed" and is_refusal(step.error):
            return []
        if step.status == "failed":
            conditions: list[str | None] = [ERROR]
        else:
            conditions = [step.outcome] if step.outcome == TIMEOUT else [None, step.outcome]
        names = [self.by_condition.get(condition) for condition in dict.fromkeys(conditions)]
        return [name for name in (*names, step.status == "succeeded" and self.succeeded) if name]


class _Compiler:
    def __init__(self, version: Version) -> None:
        self._version = version
        self._workflow = workflow = version.workflow
        namer = _Namer()
        # Name the ids that are already valid first, so that no converted id can take their names.
        first_names = {
            id: namer.take(id) for id in sorted(workflow.nodes, key=lambda id: dagster_name(id) != id)
        }
        self._ops = {
            id: NodeOps(first, namer.take(f"{first}_item"), namer.take(f"{first}_results"))
            if workflow.nodes[id].type.each(workflow.nodes[id].config)
            else NodeOps(first, None, first)
            for id, first in first_names.items()
        }
        required = {source for node in workflow.nodes.values() for source in node.required_sources}
        self._outputs = {id: _outputs(workflow.outgoing[id], id in required) for id in workflow.nodes}
        self._definitions: list[dg.OpDefinition] = []
        self._dependencies: dict[dg.NodeInvocation, dict[str, Dependency]] = {}

    def compile(self, runner: dg.ResourceDefinition) -> CompiledJob:
        version, workflow = self._version, self._workflow
        for node in workflow.nodes.values():
            self._add_node(node)
        graph = dg.GraphDefinition(
            version.job_name, node_defs=self._definitions, dependencies=self._dependencies
        )
        examples = (workflow.input_schema or {}).get("examples") or [{}]
        job = graph.to_job(
            description=workflow.description,
            resource_defs={RUNNER: runner, "io_manager": dg.mem_io_manager},
            executor_def=dg.in_process_executor,
            config={"resources": {RUNNER: {"config": {"input": examples[0]}}}},
            run_tags={"dagwright/version": str(version.number)},
            metadata={"workflow": workflow.name, "version": version.number},
        )
        return CompiledJob(job, self._ops)

    def _add_node(self, node: Node) -> None:
        names, outputs = self._ops[node.id], self._outputs[node.id]
        optional = [*outputs.by_condition.values(), *filter(None, [outputs.succeeded])]
        outs: dict[str, dg.Out] = {name: dg.Out(dg.Nothing, is_required=False) for name in optional}
        body = partial(_node_op, node.id, outputs)
        summary = node.config.notes or node.config.label or type(node.type).__doc__
        if names.first != node.id:
            summary = f"The node `{node.id}`. {summary or ''}"
        if names.item is None:
            self._add_op(names.first, node.type.name, summary, body, self._inputs(node), outs)
            return
        split = {ITEMS: dg.DynamicOut(dg.Nothing), RAN: dg.Out(dg.Nothing, is_required=False)}
        self._add_op(
            names.first, node.type.name, summary, partial(_split_op, node.id), self._inputs(node), split
        )
        each = node.type.each(node.config) or node.config
        item = {"item": dg.DependencyDefinition(names.first, ITEMS)}
        result = {"result": dg.Out(dg.Nothing)}
        self._add_op(names.item, each.type, "One item.", partial(_item_op, node.id), item, result)
        gathered = {
            "results": collecting(names.item, "result"),
            RAN: dg.DependencyDefinition(names.first, RAN),
        }
        self._add_op(names.last, node.type.name, "The results, in order.", body, gathered, outs)

    def _inputs(self, node: Node) -> dict[str, Dependency]:
        """Return the op's inputs. Dagster skips the op if any input receives none of its outputs."""
        edges = self._workflow.incoming[node.id]
        inputs: dict[str, Dependency] = {AFTER: self._any_of(edges)} if edges else {}
        for source in dict.fromkeys(node.required_sources):
            name, succeeded = self._ops[source].last, self._outputs[source].succeeded
            inputs[f"needs_{name}"] = dg.DependencyDefinition(name, succeeded or "")
            if own := [edge for edge in edges if edge.source == source]:
                inputs[f"from_{name}"] = self._any_of(own)
        return inputs

    def _any_of(self, edges: list[Edge]) -> Dependency:
        return dg.MultiDependencyDefinition(
            [
                dg.DependencyDefinition(
                    self._ops[e.source].last, self._outputs[e.source].by_condition[e.condition]
                )
                for e in edges
            ]
        )

    def _add_op(
        self,
        name: str,
        kind: str,
        description: str | None,
        body: Callable[[dg.OpExecutionContext], Iterator[Any]],
        inputs: dict[str, Any],
        outs: dict[str, Any],
    ) -> None:
        # Op definitions need unique names across all jobs, so each is invoked under a short alias. The
        # workflow id distinguishes op "b" of job "a_" from op "_b" of job "a".
        definition = dg.OpDefinition(
            compute_fn=lambda context, _inputs: body(context),
            name=f"{self._version.job_name}__{self._version.workflow_id}__{name}",
            description=description,
            ins={input: dg.In(dg.Nothing) for input in inputs},
            outs=outs,
            required_resource_keys={RUNNER},
            tags={"dagster/compute_kind": kind},
        )
        self._definitions.append(definition)
        self._dependencies[dg.NodeInvocation(definition.name, alias=name)] = inputs


def _outputs(edges: list[Edge], is_required: bool) -> _Outputs:
    namer = _Namer()
    by_condition: dict[str | None, str] = {None: namer.take("result")}
    succeeded = namer.take("succeeded") if is_required else None
    for edge in edges:
        if edge.condition not in by_condition:
            by_condition[edge.condition] = namer.take(
                ERROR if edge.condition == ERROR else f"on_{edge.condition}"
            )
    return _Outputs(by_condition, succeeded)


class _Namer:
    """Hands out unique names that Dagster accepts."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def take(self, name: str) -> str:
        wanted = chosen = dagster_name(name)
        number = 1
        while chosen in self._taken:
            number += 1
            chosen = f"{wanted.rstrip('_')}_{number}"
        self._taken.add(chosen)
        return chosen


def _node_op(node: str, outputs: _Outputs, context: dg.OpExecutionContext) -> Iterator[dg.Output[None]]:
    if (step := _runner(context).run_node(node)) is None:
        return
    names = outputs.emitted_by(step)
    if step.status == "failed" and not names:
        raise _failure(step)
    for index, name in enumerate(names):
        yield dg.Output(None, name, metadata=_metadata(step) if index == 0 else None)


def _split_op(
    node: str, context: dg.OpExecutionContext
) -> Iterator[dg.Output[None] | dg.DynamicOutput[None]]:
    if (step := _runner(context).open_map(node)) is None:
        return
    for index in range(step.item_count or 0):
        yield dg.DynamicOutput(None, str(index), ITEMS)
    # Without this output, Dagster would skip the collect op of a map over an empty list.
    yield dg.Output(None, RAN, metadata={"input": shown_value(step.input), "items": step.item_count or 0})


def _item_op(node: str, context: dg.OpExecutionContext) -> Iterator[dg.Output[None]]:
    runner = _runner(context)
    step = runner.run_item(node, int(context.get_mapping_key() or 0))
    if step and step.status == "failed" and runner.failed_items_raise:
        raise _failure(step)
    yield dg.Output(None, metadata=_metadata(step) if step else None)


def _runner(context: dg.OpExecutionContext) -> StepRunner:
    runner: StepRunner = getattr(context.resources, RUNNER)
    return runner


def _failure(step: StepRecord) -> dg.Failure:
    error = step.error or {}
    return dg.Failure(f"{error.get('code')}: {error.get('message')}", _metadata(step), allow_retries=False)


def _metadata(step: StepRecord) -> dict[str, Any]:
    shown: dict[str, Any] = {"input": shown_value(step.input)}
    shown |= (
        {"error": shown_value(step.error)}
        if step.status == "failed"
        else {"output": shown_value(step.output)}
    )
    if step.input_tokens or step.output_tokens or step.scripted:
        shown |= {"input_tokens": step.input_tokens, "output_tokens": step.output_tokens}
        shown["cost_usd"] = "unknown" if step.cost is None else float(step.cost)
    if step.scripted:
        shown["model"] = "scripted: these replies were written beforehand, not by a language model"
    if step.attempts > 1:
        shown["attempts"] = step.attempts
    if step.reused:
        shown["reused"] = True
    return shown


def shown_value(value: Json) -> dg.MetadataValue[Any]:
    text = text_up_to(value, SHOWN_CHARACTERS + 1)
    if len(text) > SHOWN_CHARACTERS:
        return dg.MetadataValue.text(f"{text[:SHOWN_CHARACTERS]}… (cut at {SHOWN_CHARACTERS:,} characters)")
    return dg.MetadataValue.text(text)


def asset_key(version: Version, kind: str, name: str) -> dg.AssetKey:
    """Return an asset's key. A library entry is one asset for all workflows; an inline one is not shared."""
    if kind == "knowledge":
        return dg.AssetKey([kind, version.prefix + name])
    if kind == "workflow" or (kind, name) in version.borrowed:
        return dg.AssetKey([f"{kind}s", version.prefix + name])
    return dg.AssetKey([f"{kind}s", version.prefix + version.workflow.name, name])


def lineage(versions: Sequence[Version]) -> list[dg.AssetSpec]:
    """Return an asset for each workflow, agent, tool and knowledge base, downstream of those that it uses.

    A knowledge base is downstream of the workflows that change its documents.
    """
    uses: dict[dg.AssetKey, set[dg.AssetKey]] = {}
    summary: dict[dg.AssetKey, tuple[str, str | None]] = {}
    names = {version.id: version.workflow.name for version in versions}

    def name_of(version: Version, link: Link) -> str:
        """A marketplace copy refers to its child workflows by the publisher's names for them."""
        copied = version.workflow.copied
        bundled = copied.children.get(link) if copied and link.kind == "workflow" else None
        return names[bundled] if bundled in names else str(link)

    def add(version: Version, kind: str, name: str, description: str | None, config: object) -> None:
        user = asset_key(version, kind, name)
        summary[user] = kind, description
        uses.setdefault(user, set())
        if isinstance(config, KnowledgeConfig):
            base = asset_key(version, "knowledge", config.base)
            summary[base] = "knowledge", "A knowledge base."
            writer = asset_key(version, "workflow", version.workflow.name)
            later, earlier = (base, writer) if config.changes_documents else (user, base)
            if not _reaches(uses, earlier, later):
                uses.setdefault(later, set()).add(earlier)
        for link in (part.value for part in walk(config) if isinstance(part.value, Link)):
            is_private = link.kind == "workflow" and link in version.workflow.children
            if link.kind in ASSET_KINDS and not is_private:
                used = asset_key(version, link.kind, name_of(version, link))
                summary.setdefault(used, (link.kind, "No workflow of this name is published."))
                # Workflows may call each other recursively, but assets may not form a cycle.
                if not _reaches(uses, used, user):
                    uses[user].add(used)

    for version in versions:
        workflow = version.workflow
        # A private child has no asset. What it uses counts as used by its file.
        configs = [node.config for each in workflow.family for node in each.nodes.values()]
        add(version, "workflow", workflow.name, workflow.description, configs)
        for each in workflow.family:
            for kind, entries in (("agent", each.agents), ("tool", each.tools)):
                for name, entry in entries.items():
                    if (kind, name) in each.links:
                        add(version, kind, str(name), entry.description, entry)

    return [
        dg.AssetSpec(key, deps=uses.get(key), description=description, group_name=ASSET_GROUP, kinds={kind})
        for key, (kind, description) in summary.items()
    ]


def _reaches(uses: dict[dg.AssetKey, set[dg.AssetKey]], start: dg.AssetKey, goal: dg.AssetKey) -> bool:
    seen, pending = {start}, [start]
    while pending:
        found = uses.get(pending.pop(), set()) - seen
        seen |= found
        pending += found
    return goal in seen
