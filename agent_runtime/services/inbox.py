"""Reading decisions: what is asked, what it is about, and what was decided before."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field
from sqlalchemy import select, tuple_

from agent_nodes.api_types import DecisionStatus
from agent_nodes.decisions import Decider
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.quorum import Tally, edits
from agent_runtime.services.documents import DecisionDocument, Page
from agent_runtime.services.runs import PAGE_SIZE, read_page, summary_row
from resources.access import Key
from resources.store.database import Connection
from resources.store.decisions import DecisionRecord, decision_from, read_decision
from resources.store.runs import run_tree
from resources.store.tables.journal import decisions, steps


class DecisionContext(BaseModel):
    input: Any = Field(description="The input of the step that asks.")


def decision_document(app: AppContext, key: Key, decision_id: str) -> DecisionDocument:
    with app.store.read() as db:
        return _decision(db, read_decision(db, decision_id, key.organisation_id))


def describe_decision(app: AppContext, decision: DecisionRecord) -> DecisionDocument:
    with app.store.read() as db:
        return _decision(db, decision)


def list_decisions(
    app: AppContext,
    key: Key,
    *,
    run_id: str | None = None,
    status: DecisionStatus | None = None,
    cursor: str | None = None,
    limit: int = PAGE_SIZE,
) -> Page[DecisionDocument]:
    """Oldest first. A `run_id` includes the run's children, at any depth."""
    query = select(decisions).where(decisions.c.organisation_id == key.organisation_id)
    query = query.where(decisions.c.status == status) if status else query
    query = query.where(decisions.c.run_id.in_(select(run_tree(run_id).c.id))) if run_id else query
    with app.store.read() as db:
        rows, next_cursor = read_page(db, query, decisions.c.created_at, decisions.c.id, cursor, limit)
        return Page(items=[_decision(db, decision_from(db, row)) for row in rows], next=next_cursor)


def decision_context(app: AppContext, key: Key, decision_id: str) -> DecisionContext:
    with app.store.read() as db:
        decision = read_decision(db, decision_id, key.organisation_id)
        own = (steps.c.run_id == decision.run_id, steps.c.node == decision.step.node)
        item = -1 if decision.step.item is None else decision.step.item
        return DecisionContext(input=db.scalar(select(steps.c.input).where(*own, steps.c.item == item)))


def list_past_decisions(
    app: AppContext, key: Key, *, cursor: str | None, limit: int
) -> Page[DecisionDocument]:
    """The one that closed last comes first."""
    place = decisions.c.closed_at, decisions.c.id
    query = select(decisions).where(
        decisions.c.organisation_id == key.organisation_id, decisions.c.closed_at.is_not(None)
    )
    with app.store.read() as db:
        if cursor:
            last = read_decision(db, cursor, key.organisation_id)
            query = query.where(tuple_(*place) < (last.closed_at, last.id))
        rows = db.execute(query.order_by(*(column.desc() for column in place)).limit(limit + 1)).all()
        found = [decision_from(db, row) for row in rows[:limit]]
    return Page(
        items=[describe_decision(app, decision) for decision in found],
        next=found[-1].id if len(rows) > limit else None,
    )


def _decision(db: Connection, decision: DecisionRecord) -> DecisionDocument:
    question, tally = decision.question, Tally.of(decision)
    values_before = [question.values, *(given.answer.fields for given in decision.answers)]
    first_counted = len(decision.answers) - len(tally.counted)
    names: Sequence[str | None] = question.names or [None]
    return DecisionDocument.model_validate(
        vars(decision)
        | decision.step._asdict()
        | {
            "workflow": summary_row(db, decision.run_id)["workflow"],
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
