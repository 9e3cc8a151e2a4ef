"""The page on which a decision is answered."""

from asyncio import to_thread

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from agent_nodes.errors import DagwrightError
from agent_runtime.answering import answer_decision
from agent_runtime.forms import form_fields, read_form
from agent_runtime.reading import decision_document
from ui_extensions.caller import Caller, TheEngine
from ui_extensions.errors import status_of
from ui_extensions.pages.rendering import page

router = APIRouter(include_in_schema=False)


@router.get("/decisions/{id}")
async def show_decision(engine: TheEngine, key: Caller, id: str) -> Response:
    decision = await to_thread(decision_document, engine, key, id)
    return page("decision", decision=decision, fields=form_fields(decision), typed={}, problem=None)


@router.post("/decisions/{id}")
async def answer_on_page(engine: TheEngine, key: Caller, id: str, request: Request) -> Response:
    form = await request.form(max_files=0, max_part_size=engine.options.max_value_bytes)
    # Browsers send every line break as CRLF.
    typed = {name: str(value).replace("\r\n", "\n") for name, value in form.items()}
    decision = await to_thread(decision_document, engine, key, id)
    try:
        fields = read_form(
            decision, {name.removeprefix("field."): typed[name] for name in typed if "." in name}
        )
        await to_thread(
            answer_decision, engine, key, id, typed.get("outcome", ""), typed.get("comment") or None, fields
        )
    except DagwrightError as error:
        decision = await to_thread(decision_document, engine, key, id)
        shown = {
            "decision": decision,
            "fields": form_fields(decision),
            "typed": typed,
            "problem": error.message,
        }
        return page("decision", status_of(error), **shown)
    return RedirectResponse(f"/decisions/{decision.id}", 303)
