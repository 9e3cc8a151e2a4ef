from typing import Any, Literal

from fastapi import APIRouter

from agent_nodes.fields import Strict
from agent_runtime.services.workflows.previews import Place, Preview, ScopeSample, preview, sample_scope
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller
from ui_extensions.internal import INTERNAL

router = APIRouter(prefix="/workflows/{name}", tags=["Editor", INTERNAL], route_class=JsonRoute)


class PreviewRequest(Strict):
    place: Place
    kind: Literal["mapping", "template", "json_template", "url_template", "condition"]
    source: Any


@router.post("/scope")
@allow("read", about="workflow")
def read_scope(app: App, key: Caller, name: str, place: Place) -> ScopeSample:
    """The names that an expression sees at a place in a draft, down into the data of the last run."""
    return sample_scope(app, key, name, place)


@router.post("/preview")
@allow("read", about="workflow")
def preview_expression(app: App, key: Caller, name: str, request: PreviewRequest) -> Preview:
    """Evaluate an expression on the data of the last run. It sees no secret, and changes nothing."""
    return preview(app, key, name, request.place, request.kind, request.source)
