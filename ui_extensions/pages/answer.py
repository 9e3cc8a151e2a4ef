"""The page behind a notice's link. The link is the credential, so it needs no sign-in."""

from asyncio import to_thread
from functools import partial

from fastapi import APIRouter, Request, Response

from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.notices import find_notice, notice_for_link
from agent_runtime.engine.quorum import Tally, person_at
from agent_runtime.services.decisions import answer_notice
from agent_runtime.services.inbox import describe_decision
from ui_extensions.access.rules import allow
from ui_extensions.caller import App
from ui_extensions.pages.decision_form import DecisionForm

router = APIRouter(include_in_schema=False)


@router.api_route("/answer/{ticket}", methods=["GET", "HEAD"])
@allow("anyone")
async def show_question(app: App, ticket: str) -> Response:
    """Decides nothing, as mail scanners open every link."""
    return await (await _form(app, ticket)).show()


@router.post("/answer/{ticket}")
@allow("anyone")
async def answer_by_link(app: App, ticket: str, request: Request) -> Response:
    return await (await _form(app, ticket)).submit(request, app.settings)


async def _form(app: AppContext, ticket: str) -> DecisionForm:
    notice, decision = await to_thread(notice_for_link, app, ticket)
    person = person_at(decision.question, notice.connection, notice.recipient)
    return DecisionForm(
        path=f"/answer/{ticket}",
        read=lambda: describe_decision(app, find_notice(app, notice.id)[1]),
        answer=partial(answer_notice, app, notice, notice.recipient),
        recipient=person.name,
        has_answered=Tally.of(decision).answer_of(person) is not None,
    )
