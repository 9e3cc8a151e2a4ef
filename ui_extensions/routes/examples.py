from pathlib import Path

from fastapi import APIRouter

from agent_nodes.fields import Name, Strict
from agent_runtime.services.documents import Page
from agent_runtime.services.workflows.files import Copy, Example, copy_example, list_examples
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller
from ui_extensions.internal import INTERNAL

router = APIRouter(prefix="/examples", tags=["Workflows", INTERNAL], route_class=JsonRoute)

EXAMPLES = Path(__file__).parents[1] / "examples"


class CopyRequest(Strict):
    name: Name


@router.get("")
@allow("signed_in")
def read_examples(app: App, key: Caller) -> Page[Example]:
    return Page(items=list_examples(app, key, EXAMPLES))


@router.post("/{example}/copies")
@allow("workflows")
def start_from_example(app: App, key: Caller, example: str, request: CopyRequest) -> Copy:
    """Make a draft of it, and publish the child workflows that it lacks. 409 if the name is taken."""
    return copy_example(app, key, EXAMPLES, example, str(request.name))
