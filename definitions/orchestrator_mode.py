"""`mode: orchestrator`: a file whose one block stands for trigger → orchestrator → output."""

from agent_nodes.values import Json
from definitions.format import Placement
from definitions.report import Place, Report

ORCHESTRATOR = "orchestrator"
"""The mode, the block, and the type and id of the node that the block becomes."""

ENDS = [{"id": "start", "type": "trigger"}, {"id": "done", "type": "output"}]
EDGES = [{"source": "start", "target": ORCHESTRATOR}, {"source": ORCHESTRATOR, "target": "done"}]

IMPLIED = ("type", *Placement.model_fields)
"""The fields of a node that the block may not have."""


def is_meant(document: dict[str, Json], keys: dict[str, str]) -> bool:
    """Say whether to read the file in this mode, although its `mode` may be missing or misspelt.

    `keys` gives each field that the file has, as it spells it.
    """
    mode = document.get(keys.get("mode", "mode"))
    return mode == ORCHESTRATOR or (ORCHESTRATOR in keys and "nodes" not in keys)


def check_mode(document: dict[str, Json], keys: dict[str, str], report: Report) -> None:
    """Report the fields that do not go with the file's mode, and those that it lacks."""
    whole = Place("The workflow")
    has_mode = document.get(keys.get("mode", "mode")) is not None
    if ORCHESTRATOR in keys and not has_mode:
        message = 'The workflow has an "orchestrator" block, which needs "mode: orchestrator".'
        report.error("missing_field", message, whole, keys[ORCHESTRATOR])
    if not is_meant(document, keys):
        return
    if ORCHESTRATOR not in keys:
        message = 'The workflow has "mode: orchestrator", and so needs an "orchestrator" block.'
        report.error("missing_field", message, whole, keys["mode"])
    for field in ("nodes", "edges"):
        if field in keys:
            message = (
                f'A workflow with "mode: orchestrator" has no "{field}". Remove them, or leave the mode '
                'out and use a node of the type "orchestrator".'
            )
            report.error("invalid_field", message, whole, keys[field])


def as_node(block: Json, place: Place, report: Report) -> Json:
    if not isinstance(block, dict):
        return block
    for field in IMPLIED:
        if field in block:
            message = f'{place.subject} has an unknown field "{field}". The mode gives it its place.'
            report.error("unknown_field", message, place, field)
    own = {field: value for field, value in block.items() if field not in IMPLIED}
    return own | {"id": ORCHESTRATOR, "type": ORCHESTRATOR}
