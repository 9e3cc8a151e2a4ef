"""The page on which someone who is signed in answers a decision."""

from functools import partial

from fastapi import APIRouter, Request, Response

from agent_runtime.answering import answer_decision
from agent_runtime.engine import Engine
from agent_runtime.reading import decision_document
from resources.access import Key
from ui_extensions.caller import Caller, TheEngine
from ui_extensions.pages.decision_form import DecisionForm

router = APIRouter(include_in_schema=False)


@router.get("/decisions/{id}")
async def show_decision(engine: TheEngine, key: Caller, id: str) -> Response:
    return await _form(engine, key, id).show()


@router.post("/decisions/{id}")
async def answer_on_page(engine: TheEngine, key: Caller, id: str, request: Request) -> Response:
    return await _form(engine, key, id).submit(request, engine.options)


def _form(engine: Engine, key: Key, id: str) -> DecisionForm:
    return DecisionForm(
        f"/decisions/{id}",
        partial(decision_document, engine, key, id),
        partial(answer_decision, engine, key, id),
    )
