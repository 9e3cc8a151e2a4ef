"""The form on which someone answers a decision, from the link in an email or a chat message.

The link is the credential, so the page needs no sign-in.
"""

from asyncio import to_thread
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from agent_nodes.errors import DagwrightError
from agent_nodes.limits import Limits
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.notices import find_notice, list_values, notice_for_link
from agent_runtime.engine.quorum import MIXED_CHANNELS, Tally, person_at
from agent_runtime.services.decisions import (
    Submission,
    answer_notice,
    deadline_note,
    describe_decision,
    form_fields,
    read_form,
)
from agent_runtime.services.documents import DecisionDocument
from ui_extensions.access.rules import allow
from ui_extensions.errors import status_of
from ui_extensions.inputs import App
from ui_extensions.pages.rendering import page

router = APIRouter(include_in_schema=False)


@dataclass(frozen=True)
class DecisionForm:
    path: str
    read: Callable[[], DecisionDocument]
    answer: Callable[[Submission], None]
    recipient: str
    has_answered: bool

    async def show(
        self, typed: dict[str, str] | None = None, error: DagwrightError | None = None
    ) -> Response:
        decision, typed = await to_thread(self.read), typed or {}
        fields, set_aside = form_fields(decision), {}
        is_too_late = decision.status != "open" and not self.has_answered
        if is_too_late or _revision(typed) not in (None, decision.revision):
            # The decision has closed or its values have changed. Show the edits as text, so none is lost.
            for field in fields:
                if (text := typed.pop(f"field.{field.name}", field.text)) != field.text:
                    set_aside[field.title] = text
        if is_too_late and typed.get("comment"):
            set_aside["Comment"] = typed["comment"]
        return page(
            "decision",
            status_of(error) if error else 200,
            "draft.js",
            decision=decision,
            fields=fields,
            typed=typed,
            set_aside=list_values(set_aside),
            list_values=list_values,
            deadline=deadline_note(decision),
            mixed_channels=MIXED_CHANNELS,
            has_answered=self.has_answered,
            problem=error and error.message,
            recipient=self.recipient,
        )

    async def submit(self, request: Request, limits: Limits) -> Response:
        form = await request.form(max_files=0, max_part_size=limits.max_value_bytes)
        # Browsers send every line break as CRLF.
        typed = {name: str(value).replace("\r\n", "\n") for name, value in form.items()}
        decision = await to_thread(self.read)
        try:
            fields = read_form(
                decision, {name.removeprefix("field."): typed[name] for name in typed if "." in name}
            )
            sent = Submission(
                typed.get("outcome", ""), typed.get("comment") or None, fields, _revision(typed)
            )
            await to_thread(self.answer, sent)
        except DagwrightError as error:
            return await self.show(typed, error)
        return RedirectResponse(self.path, 303)


def _revision(typed: dict[str, str]) -> int | None:
    text = typed.get("revision", "")
    return int(text) if text.isdecimal() and len(text) < 10 else None


@router.api_route("/answer/{ticket}", methods=["GET", "HEAD"])
@allow("anyone")
async def show_question(app: App, ticket: str) -> Response:
    """Only show the form. Mail scanners open every link, so a GET must never answer."""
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
