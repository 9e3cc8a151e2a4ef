from asyncio import to_thread
from typing import Any, Self

from fastapi import APIRouter, Response
from pydantic import Field, model_validator

from agent_nodes.fields import Outcome, Strict
from agent_runtime.engine.intake import choose_version
from agent_runtime.services import trials
from agent_runtime.services.documents import Page, RunDocument
from agent_runtime.services.test_export import export_case
from agent_runtime.services.trials import PinDocument, Try, try_node
from definitions.writer import to_yaml
from ui_extensions.access.rules import allow
from ui_extensions.bodies import JsonRoute
from ui_extensions.caller import App, Caller, Wait
from ui_extensions.routes.runs import LARGEST_VERSION, settled_run

router = APIRouter(prefix="/workflows/{name}", tags=["Trials"], route_class=JsonRoute)
run_router = APIRouter(tags=["Trials"])


class TryRequest(Strict):
    input: Any = Field(None, description="The node's input. If left out, its edges put it together.")
    from_run: str | None = Field(None, description="A run whose upstream outputs and variables it sees.")
    run_input: Any = Field(None, description="The run's input, if there is no `from_run`.")
    version: int | None = Field(None, ge=1, lt=LARGEST_VERSION)
    variables: dict[str, Any] = Field(default_factory=dict, description="These override all others.")


class PinRequest(Strict):
    output: Any = None
    outcome: Outcome | None = Field(None, description="For a node that has outcomes.")
    from_run: str | None = Field(None, description="A run whose result for this node is pinned.")
    version: int | None = Field(None, ge=1, lt=LARGEST_VERSION, description="One that has the node.")

    @model_validator(mode="after")
    def _has_one_form(self) -> Self:
        if ("output" in self.model_fields_set) == bool(self.from_run) or (self.from_run and self.outcome):
            raise ValueError('A pin needs either "output", with its "outcome" if it has one, or "from_run".')
        return self


class YamlResponse(Response):
    media_type = "application/yaml"


# Like any start of a run, this also needs `runs`, which the intake checks.
@router.post("/nodes/{node}/try")
@allow("workflows", about="workflow")
async def try_one_node(
    app: App, key: Caller, name: str, node: str, request: TryRequest, wait: Wait = 0
) -> RunDocument:
    """Start a run in which only this node works. It really calls its models and tools."""
    version = await to_thread(choose_version, app, key.organisation_id, name, request.version)
    given = [request.input] if "input" in request.model_fields_set else []
    wanted = Try(version, node, given, request.from_run, request.variables, run_input=request.run_input)
    return await settled_run(app, key, await to_thread(try_node, app, key, wanted), wait)


@router.get("/pins")
@allow("read", "workflows", about="workflow")
def read_pins(app: App, key: Caller, name: str) -> Page[PinDocument]:
    return Page(items=trials.list_pins(app, choose_version(app, key.organisation_id, name)))


@router.delete("/pins", status_code=204)
@allow("workflows", about="workflow")
def delete_pins(app: App, key: Caller, name: str) -> None:
    trials.unpin(app, choose_version(app, key.organisation_id, name))


@router.put("/pins/{node}")
@allow("workflows", about="workflow")
def put_pin(app: App, key: Caller, name: str, node: str, request: PinRequest) -> PinDocument:
    """Have trial runs take this output in place of the node's work. No other run does."""
    version = choose_version(app, key.organisation_id, name, request.version)
    if request.from_run:
        return trials.pin_from_run(app, key, version, node, request.from_run)
    return trials.pin_value(app, key, version, node, request.output, request.outcome)


@router.get("/pins/{node}")
@allow("read", "workflows", about="workflow")
def read_pin(app: App, key: Caller, name: str, node: str) -> PinDocument:
    return trials.read_pin(app, choose_version(app, key.organisation_id, name), node)


@router.delete("/pins/{node}", status_code=204)
@allow("workflows", about="workflow")
def delete_pin(app: App, key: Caller, name: str, node: str) -> None:
    trials.unpin(app, choose_version(app, key.organisation_id, name), node)


@run_router.get("/{id}/as-test", response_class=YamlResponse)
@allow("read", about="run")
def export_as_test(app: App, key: Caller, id: str) -> str:
    """The run as a file for `dagwright test`, without secrets. 409 unless it has succeeded or failed."""
    return to_yaml(export_case(app, key, id))
