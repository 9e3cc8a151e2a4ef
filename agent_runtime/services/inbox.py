"""Listing and reading decisions. Answering them is in `decisions`."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field

from agent_nodes.api_types import DecisionStatus
from agent_nodes.decisions import Decider
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.quorum import Tally, edits
from agent_runtime.services.documents import DecisionDocument, Page
from agent_runtime.services.runs import PAGE_SIZE
from resources.access import Key
from resources.store.database import Connection
from resources.store.decisions import (
    DecisionRecord,
    page_of_closed_decisions,
    page_of_decisions,
    read_asking_input,
    read_decision,
)
from resources.store.run_views import read_named_run


class DecisionContext(BaseModel):
    input: Any = Field(description="The input of the step that asks.")


def list_decisions(
    app: AppContext,
    key: Key,
    *,
    run_id: str | None = None,
    status: DecisionStatus | None = None,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
) -> Page[DecisionDocument]:
    """Return decisions, oldest first. `run_id` selects those of a run and of its children at any depth."""
    with app.store.read() as db:
        page = page_of_decisions(
            db, key.organisation_id, run_id=run_id, status=status, cursor=cursor, limit=limit
        )
        return Page(items=[_document(db, decision) for decision in page.items], next=page.next_cursor)


def list_past_decisions(
    app: AppContext, key: Key, *, cursor: str | None, limit: int
) -> Page[DecisionDocument]:
    """Return closed decisions, the most recently closed first."""
    with app.store.read() as db:
        page = page_of_closed_decisions(db, key.organisation_id, cursor, limit)
        return Page(items=[_document(db, decision) for decision in page.items], next=page.next_cursor)


def decision_document(app: AppContext, key: Key, decision_id: str) -> DecisionDocument:
    with app.store.read() as db:
        return _document(db, read_decision(db, decision_id, key.organisation_id))


def describe_decision(app: AppContext, decision: DecisionRecord) -> DecisionDocument:
    with app.store.read() as db:
        return _document(db, decision)


def decision_context(app: AppContext, key: Key, decision_id: str) -> DecisionContext:
    with app.store.read() as db:
        decision = read_decision(db, decision_id, key.organisation_id)
        return DecisionContext(input=read_asking_input(db, decision))


def _document(db: Connection, decision: DecisionRecord) -> DecisionDocument:
    question, tally = decision.question, Tally.of(decision)
    values_before = [question.values, *(given.answer.fields for given in decision.answers)]
    first_counted = len(decision.answers) - len(tally.counted)
    names: Sequence[str | None] = question.names or [None]
    return DecisionDocument.model_validate(
        vars(decision)
        | decision.step._asdict()
        | {
            "workflow": read_named_run(db, decision.run_id).workflow,
            "question": question.text,
            "outcomes": question.outcomes,
            "asked": [Decider(kind=question.kind, name=name) for name in names],
            "fields": question.form,
            "values": tally.values,
            "revision": tally.revision,
            "quorum": question.quorum,
            "agreeing": tally.agreeing,
            "mixes_channels": tally.mixes_channels,
            "on_deadline": question.on_deadline,
            "fails_at_deadline": question.fails_at_deadline,
            "answers": [
                dict(given.answer)
                | {
                    "answered_at": given.answered_at,
                    "edited": list(edits(values_before[number], given.answer.fields)),
                    "superseded": number < first_counted,
                }
                for number, given in enumerate(decision.answers)
            ],
        }
    )
