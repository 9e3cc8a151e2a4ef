"""The sender's side of a form: submitting it, following its run, answering questions, and downloading.

This is the one place that decides what a sender sees of a run: how far it is, the questions that have
`by: sender`, the output, and the message of an output's `fail`. Everything is read from the store, under an
id that the sender chose, so a reload or a restart of the server shows the same.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Literal

from agent_nodes.contract import Answer
from agent_nodes.errors import ConflictError, DagwrightError, ForbiddenError, NotFoundError, StepError
from agent_nodes.files import File, files_in
from agent_nodes.forms import REJECTING_OUTCOMES
from agent_nodes.values import Json
from agent_nodes.visitor_pages import FormConfig
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.conversations import answering_run
from agent_runtime.services.decisions import Submission, answer_as_sender
from agent_runtime.services.form_fields import SenderForm, Typed
from agent_runtime.services.visits import (
    Visit,
    find_own_run,
    own_uploads,
    public_failure,
    start_once,
    use_page,
)
from resources.store import locks
from resources.store.database import Connection
from resources.store.decisions import DecisionRecord, find_sender_decision
from resources.store.records import OPEN_STEP, RunRecord
from resources.store.run_views import count_items, read_node_steps
from resources.store.runs import read_values

FAILED = "Sorry, something went wrong, and there is no result."
CANCELLED = "This was stopped, and there is no result."


@dataclass(frozen=True)
class SenderQuestion:
    id: str
    text: str
    outcomes: list[str]
    form: SenderForm
    deadline_at: float | None


@dataclass(frozen=True)
class Progress:
    """A submission as its sender sees it."""

    status: Literal["queued", "working", "in_review", "question", "done", "failed"]
    percent: int = 0
    question: SenderQuestion | None = None
    output: Json = None
    failure: str | None = None


def form_of(app: AppContext, visit: Visit) -> SenderForm:
    return SenderForm(app.version(visit.trigger.version_id).workflow.input_schema)


def submit(app: AppContext, visit: Visit, id: str, typed: Typed) -> None:
    """Start a run with what was filled in, unless this id has started one already."""
    # Before the form is read, because a newer version may refuse what was accepted the first time.
    with suppress(NotFoundError):
        find_own_run(app, visit, id)
        return
    input = _read(app, visit, form_of(app, visit), typed)
    try:
        start_once(app, visit, id, input)
    except StepError as error:
        if error.code == "limit_reached":
            raise
        # The cause quotes the workflow's expressions or the server's settings.
        raise DagwrightError(error.code, "This was not accepted.") from None


def _read(app: AppContext, visit: Visit, form: SenderForm, typed: Typed) -> Json:
    """A field with no `maxLength` would otherwise let a stranger send a model megabytes at a time."""
    assert isinstance(visit.config, FormConfig)
    length = sum(len(text) for texts in typed.values() for text in texts)
    if (most := visit.config.characters_in_force) and length > most:
        message = f"The fields have {length:,} characters in all. They can have up to {most:,}."
        raise DagwrightError("form_too_long", message)
    return form.read(typed, partial(own_uploads, app, visit))


def read_progress(app: AppContext, visit: Visit, id: str) -> Progress:
    first = find_own_run(app, visit, id)
    with app.store.read() as db:
        run = answering_run(db, first.id)
        if run.status == "succeeded":
            return Progress("done", 100, output=_without_internals(read_values(db, run.id).output))
        if not run.is_open:
            failure = CANCELLED if run.status == "cancelled" else public_failure(app, run) or FAILED
            return Progress("failed", failure=failure)
        percent = _percent(db, run, len(app.version_of(run).workflow.nodes))
        asked = find_sender_decision(db, run.id)
    if asked:
        return Progress("question", percent, _describe_question(asked))
    if run.status == "queued":
        return Progress("queued")
    is_in_review = run.status == "waiting" and run.only_decisions_left
    return Progress("in_review" if is_in_review else "working", percent)


def _without_internals(value: Json) -> Json:
    """Cut a decision's output down to its outcome, and a step's error down to an apology.

    An output node with no `value` passes on whatever reaches it, and a map lists the errors of its items.
    """
    if isinstance(value, list):
        return [_without_internals(part) for part in value]
    if not isinstance(value, dict):
        return value
    if value.keys() >= Answer.model_fields.keys():
        return {"outcome": value["outcome"]}
    if isinstance(error := value.get("error"), dict) and error.keys() >= {"code", "message"}:
        # On an `error` edge, the failed step's input comes with it.
        value = {name: part for name, part in value.items() if name != "input"} | {"error": FAILED}
    return {name: _without_internals(part) for name, part in value.items()}


def _percent(db: Connection, run: RunRecord, node_count: int) -> int:
    """Each node counts alike, and a map counts by its items."""
    items, ended = count_items(db, run.id), 0.0
    for step in read_node_steps(db, run.id):
        if not step.is_open:
            ended += 1
        elif step.item_count:
            counts = items.get(step.node, {}).items()
            ended += sum(count for status, count in counts if status not in OPEN_STEP) / step.item_count
    return min(99, int(100 * ended / node_count))


def _describe_question(decision: DecisionRecord) -> SenderQuestion:
    question = decision.question
    form = SenderForm(question.form, question.values)
    return SenderQuestion(decision.id, question.text, question.outcomes, form, decision.deadline_at)


def answer_question(
    app: AppContext, visit: Visit, id: str, question_id: str, outcome: str, typed: Typed
) -> None:
    """Record the sender's answer. Sending the same outcome again is not an error."""
    first = find_own_run(app, visit, id)
    with app.store.read() as db:
        decision = find_sender_decision(db, answering_run(db, first.id).id, question_id)
    if decision is None:
        raise NotFoundError("question", question_id)
    if any((each.answer.by.kind, each.answer.outcome) == ("sender", outcome) for each in decision.answers):
        return
    filled, edited, values = {}, {}, decision.question.values
    if outcome.casefold() not in REJECTING_OUTCOMES:
        filled = _read(app, visit, _describe_question(decision).form, typed)
        edited = dict.fromkeys(values) | filled
    # A workflow may ask again after each answer, and pay a model each time.
    size = sum(file.size for file in files_in(filled))
    app.store.write(
        lambda db: use_page(db, visit, "message", app.clock(), size), locks.page(visit.trigger.id)
    )
    try:
        answer_as_sender(app, decision, visit.visitor.name, Submission(outcome, fields=edited))
    except (ConflictError, ForbiddenError):
        # The cause may name the colleague who answered in their place.
        raise ConflictError("question_closed", "This question can no longer be answered.") from None


def read_download(app: AppContext, visit: Visit, id: str, digest: str) -> tuple[File, bytes]:
    """Return a file of the submission's output."""
    files = files_in(read_progress(app, visit, id).output)
    file = next((each for each in files if each.file == digest), None)
    if file is None or (data := app.files(visit.trigger.organisation_id).find(digest)) is None:
        raise NotFoundError("file", digest)
    return file, data
