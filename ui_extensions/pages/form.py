"""A form trigger's page, and the routes that its script calls.

The server renders every part of the page, so that one set of templates escapes every value. The script only
sends what was typed, and puts the parts in place.
"""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Response
from pydantic import BaseModel

from agent_nodes.fields import Strict
from agent_nodes.files import as_file
from agent_nodes.values import Json, to_text
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services import submissions
from agent_runtime.services.form_fields import file_names, title_of
from agent_runtime.services.markdown import render_markdown
from agent_runtime.services.visits import Visit, max_upload_bytes
from sensors.pages import FormTrigger
from ui_extensions.access.rules import allow
from ui_extensions.inputs import App, JsonRoute
from ui_extensions.pages.rendering import TEMPLATES
from ui_extensions.pages.visitors import CurrentVisit, download, require_kind, visitor_page

SUBMISSION = "/api/pages/{token}/submissions/{id}"

Id = Annotated[str, Path(pattern=r"^[A-Za-z0-9_-]{1,100}$")]


async def _require_form(visit: CurrentVisit) -> None:
    require_kind(visit, "form")


router = APIRouter(include_in_schema=False, route_class=JsonRoute, dependencies=[Depends(_require_form)])


class FilledForm(Strict):
    fields: dict[str, list[str]]


class SenderAnswer(FilledForm):
    outcome: str


class SubmissionView(BaseModel):
    status: str
    percent: int
    question: str | None
    html: str
    """The question, the output or the failure."""


@router.get("/form/{token}")
@allow("visitor")
def show_form(app: App, visit: CurrentVisit) -> Response:
    assert isinstance(visit.config, FormTrigger.Config)
    return visitor_page(
        visit,
        "form",
        "form.js",
        title=visit.config.title or app.version(visit.trigger.version_id).workflow.name,
        introduction=render_markdown(visit.config.introduction or ""),
        form=submissions.form_of(app, visit),
        owner=visit.visitor.id,
        max_file_bytes=max_upload_bytes(app, visit.config),
        file_names=file_names,
    )


@router.put(SUBMISSION)
@allow("visitor")
def submit_form(app: App, visit: CurrentVisit, id: Id, filled: FilledForm) -> SubmissionView:
    submissions.submit(app, visit, id, filled.fields)
    return _view(app, visit, id)


@router.get(SUBMISSION)
@allow("visitor")
def read_submission(app: App, visit: CurrentVisit, id: Id) -> SubmissionView:
    return _view(app, visit, id)


@router.put(SUBMISSION + "/answers/{question}")
@allow("visitor")
def answer_question(
    app: App, visit: CurrentVisit, id: Id, question: Id, answer: SenderAnswer
) -> SubmissionView:
    submissions.answer_question(app, visit, id, question, answer.outcome, answer.fields)
    return _view(app, visit, id)


@router.get(SUBMISSION + "/files/{file}")
@allow("visitor")
def download_output(app: App, visit: CurrentVisit, id: Id, file: Id) -> Response:
    return download(*submissions.read_download(app, visit, id, file))


def _view(app: AppContext, visit: Visit, id: str) -> SubmissionView:
    progress = submissions.read_progress(app, visit, id)
    question = progress.question
    html = TEMPLATES.get_template("submission.html").render(
        progress=progress,
        deadline=question and question.deadline_at and datetime.fromtimestamp(question.deadline_at, UTC),
        as_file=as_file,
        columns_of=_columns_of,
        file_names=file_names,
        render_markdown=render_markdown,
        title_of=title_of,
        to_text=to_text,
    )
    return SubmissionView(
        status=progress.status, percent=progress.percent, question=question and question.id, html=html.strip()
    )


def _columns_of(rows: list[Json]) -> list[str]:
    """Return the columns of a list that can be shown as a table, or nothing for any other list."""
    if not all(isinstance(row, dict) and not as_file(row) for row in rows):
        return []
    columns = list(dict.fromkeys(name for row in rows for name in row))
    # Rows that share few keys would make a table with far more cells than values.
    return columns if len(columns) * len(rows) <= 4 * sum(map(len, rows)) else []
