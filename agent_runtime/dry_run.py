"""What a run would do and what it would lack, found without calling anything."""

from collections.abc import Mapping

from agent_nodes.errors import DagwrightError
from agent_nodes.values import Json
from agent_runtime.documents import DryRun, Need, PlannedStep
from agent_runtime.driving.services import default_model_link, find_model
from agent_runtime.engine import Engine
from agent_runtime.intake import check_input, choose_version
from definitions.workflow import Workflow
from resources.access import Key
from resources.secrets import reveal


def dry_run(
    engine: Engine, key: Key, workflow: Workflow, input: Json, beside: Mapping[str, Workflow] | None = None
) -> DryRun:
    """`beside` holds the child workflows that are at hand as files."""
    check_input(engine, workflow.input_schema, input)
    plan = [
        PlannedStep(
            node=node.id,
            type=node.type.name,
            after=[
                edge.source if edge.condition is None else f"{edge.source} ({edge.condition})"
                for edge in workflow.incoming[node.id]
            ],
            uses=[f"{kind} {name}" for kind, name in sorted(node.links)],
        )
        for node in workflow.nodes.values()
    ]
    missing = _missing(engine, key, workflow, beside or {})
    return DryRun(workflow=workflow.name, plan=plan, missing=missing)


def _missing(engine: Engine, key: Key, root: Workflow, beside: Mapping[str, Workflow]) -> list[Need]:
    """Return what the workflow lacks, and what its children do, at any depth."""
    missing, pending = [], [root]
    seen: set[tuple[str, str]] = set()
    while pending:
        workflow = pending.pop()
        links = (workflow.links | default_model_link(workflow)) - seen
        seen |= links
        for kind, name in sorted(links):
            try:
                if kind == "model":
                    _check_model(engine, key, name)
                elif kind == "workflow":
                    child = beside.get(name) or choose_version(engine, key.organisation_id, name).workflow
                    pending.append(child)
                elif kind == "secret":
                    with engine.store.read() as db:
                        reveal(db, engine.cipher, key.organisation_id, [name])
            except DagwrightError as error:
                missing.append(Need(kind=kind, name=name, problem=error.message))
    return missing


def _check_model(engine: Engine, key: Key, name: str) -> None:
    config, api_key = find_model(engine, key.organisation_id, name)
    if not config.is_scripted and not config.base_url:
        # Importing this takes seconds, and only a hosted model can lack its provider or its API key.
        from resources.models.providers import build_model

        build_model(config, api_key)
