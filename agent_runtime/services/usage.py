"""Usage reports and monthly caps.

The store keeps a total for each day, key, workflow and model. A report sums those by each of the four, and an
export lists them as CSV. Caps are read and set here, and enforced by the engine.
"""

import csv
import io
from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import Self

from pydantic import BaseModel, Field

from agent_nodes.errors import DagwrightError, ForbiddenError
from agent_runtime.engine.app_context import AppContext
from agent_runtime.services.keys import require_covers
from resources.access import OPERATOR, Key
from resources.store import locks
from resources.store.database import Connection
from resources.store.keys import named_key
from resources.store.organisations import (
    add_audit_entry,
    audit,
    named_organisation,
    read_organisation,
    read_rights,
)
from resources.store.usage import (
    AMOUNTS,
    ORGANISATION,
    Allowance,
    Amounts,
    Caps,
    DailyUsage,
    Lineage,
    Measure,
    day_of,
    month_of,
    read_allowances,
    read_caps,
    read_daily_usage,
    save_caps,
)

MAX_PERIOD_DAYS = 1_100
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")

CAPS_SET = "caps.set"


class Used(BaseModel):
    workflow_runs: int
    turns: int
    input_tokens: int
    output_tokens: int
    tokens: int = Field(description="Input and output together.")
    tool_calls: int
    cost: float = Field(description="In US dollars, without the unpriced turns.")
    unpriced_turns: int = Field(description="The turns whose price is unknown.")

    @classmethod
    def of(cls, amounts: Amounts, **more: str) -> Self:
        return cls(**vars(amounts), tokens=amounts.tokens, **more)


class UsageGroup(Used):
    name: str = Field(description="The day (YYYY-MM-DD), key, workflow or model.")


class UsageReport(BaseModel):
    since: date
    until: date
    total: Used
    by_day: list[UsageGroup] = Field(description="Every day of the period, in order, also those without use.")
    by_key: list[UsageGroup] = Field(description="The most costly first, as in the next two.")
    by_workflow: list[UsageGroup]
    by_model: list[UsageGroup] = Field(description="Runs and tool calls belong to no model.")


class UsageQuery(BaseModel):
    since: date | None = Field(
        None, description="The first day (UTC). By default the 1st of `until`'s month."
    )
    until: date | None = Field(None, description="The last day, included. By default today.")
    key: str | None = Field(None, description="Only this key's.")
    workflow: str | None = Field(None, description="Only this workflow's.")
    model: str | None = Field(None, description="Only this model's.")


def report_usage(app: AppContext, key: Key, query: UsageQuery) -> UsageReport:
    since, until = _period(app, query)
    rows = _read_rows(app, key, query, since, until)
    of_day = _sum_by(rows, lambda row: row.day)
    days = ((since + timedelta(number)).isoformat() for number in range((until - since).days + 1))
    return UsageReport(
        since=since,
        until=until,
        total=Used.of(sum(of_day.values(), Amounts())),
        by_day=[UsageGroup.of(of_day[day], name=day) for day in days],
        by_key=_ranked(_sum_by(rows, lambda row: row.key)),
        by_workflow=_ranked(_sum_by(rows, lambda row: row.workflow)),
        by_model=_ranked(_sum_by([row for row in rows if row.model], lambda row: row.model)),
    )


def export_usage(app: AppContext, key: Key, query: UsageQuery) -> str:
    """Return CSV with a row for each day, key, workflow and model."""
    text = io.StringIO()
    # Without the byte order mark, Excel reads UTF-8 names in the machine's own code page.
    text.write("\N{ZERO WIDTH NO-BREAK SPACE}")
    writer = csv.writer(text)
    writer.writerow(["day", "key", "workflow", "model", *AMOUNTS])
    for row in _read_rows(app, key, query, *_period(app, query)):
        amounts = vars(row.amounts) | {"cost": f"{row.amounts.cost:.8f}"}
        writer.writerow([row.day, *map(_escape_cell, (row.key, row.workflow, row.model)), *amounts.values()])
    return text.getvalue()


def _period(app: AppContext, query: UsageQuery) -> tuple[date, date]:
    until = query.until or date.fromisoformat(day_of(app.clock()))
    since = query.since or until.replace(day=1)
    if since > until:
        raise DagwrightError("invalid_period", f'"since" ({since}) is after "until" ({until}).')
    if (days := (until - since).days + 1) > MAX_PERIOD_DAYS:
        raise DagwrightError(
            "invalid_period", f"The period has {days:,} days; the most is {MAX_PERIOD_DAYS:,}."
        )
    return since, until


def _read_rows(app: AppContext, key: Key, query: UsageQuery, since: date, until: date) -> list[DailyUsage]:
    with app.store.read() as db:
        return read_daily_usage(
            db, key.organisation_id, since, until, key=query.key, workflow=query.workflow, model=query.model
        )


def _sum_by(rows: list[DailyUsage], name_of: Callable[[DailyUsage], str]) -> defaultdict[str, Amounts]:
    sums: defaultdict[str, Amounts] = defaultdict(Amounts)
    for row in rows:
        sums[name_of(row)] += row.amounts
    return sums


def _ranked(sums: dict[str, Amounts]) -> list[UsageGroup]:
    groups = (UsageGroup.of(amounts, name=name) for name, amounts in sums.items())
    return sorted(groups, key=lambda group: (-group.cost, -group.tokens, -group.workflow_runs, group.name))


def _escape_cell(name: str) -> str:
    """Quote a name that a spreadsheet would read as a formula, a number, a date or a boolean."""
    start = name.lstrip()[:1]
    is_risky = start in FORMULA_STARTS or start.isdigit() or name.upper() in ("TRUE", "FALSE")
    return f"'{name}" if is_risky else name


class CapsDocument(BaseModel):
    name: str = Field(description="The key's or the organisation's.")
    caps: Caps
    used: Used = Field(description="This month. A key's includes that of the keys which it made.")
    reached: list[Measure]


class CapsOverview(BaseModel):
    month: str = Field(description="YYYY-MM, in UTC.")
    resets_at: datetime
    organisation: CapsDocument
    keys: list[CapsDocument] = Field(description="Every key and member, capped or not, by name.")


def list_caps(app: AppContext, key: Key) -> CapsOverview:
    now = app.clock()
    with app.store.read() as db:
        allowances = read_allowances(db, key.organisation_id, now)
        organisation = _caps_document(
            allowances.pop(ORGANISATION), read_organisation(db, key.organisation_id).name
        )
    first = datetime.fromtimestamp(now, UTC).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    of_keys = (_caps_document(allowance, allowance.key_name or "") for allowance in allowances.values())
    return CapsOverview(
        month=month_of(now),
        resets_at=(first + timedelta(days=31)).replace(day=1),
        organisation=organisation,
        keys=sorted(of_keys, key=lambda each: each.name),
    )


def set_key_caps(app: AppContext, key: Key, name: str, caps: Caps) -> CapsDocument:
    """Replace the caps of a key or a member."""
    owner, now = key.organisation_id, app.clock()

    def save(db: Connection) -> CapsDocument:
        read_rights(db, key.id, now).require("admin")
        capped = named_key(db, owner, name, revoked_too=True)
        if key.name != OPERATOR:
            _require_may_cap(db, key, capped, caps)
        save_caps(db, owner, capped.id, caps)
        audit(db, key, CAPS_SET, capped.name, now, **caps.model_dump(exclude_none=True))
        return _caps_document(read_allowances(db, owner, now)[capped.id], capped.name)

    return app.store.write(save, locks.caps(owner))


def read_organisation_caps(app: AppContext, key: Key, name: str) -> CapsDocument:
    _require_operator(key)
    with app.store.read() as db:
        organisation = named_organisation(db, name)
        return _caps_document(read_allowances(db, organisation.id, app.clock())[ORGANISATION], name)


def set_organisation_caps(app: AppContext, key: Key, name: str, caps: Caps) -> CapsDocument:
    _require_operator(key)

    def save(db: Connection) -> None:
        owner = named_organisation(db, name).id
        save_caps(db, owner, ORGANISATION, caps)
        details = caps.model_dump(exclude_none=True)
        add_audit_entry(db, owner, key.name, f"organisation_{CAPS_SET}", name, app.clock(), details)

    app.store.write(save, locks.INSTALLATION)
    return read_organisation_caps(app, key, name)


def _require_operator(key: Key) -> None:
    if not key.is_operator:
        raise ForbiddenError("An organisation's caps are the operator's to set.")


def _require_may_cap(db: Connection, key: Key, capped: Key, caps: Caps) -> None:
    if capped.name == OPERATOR:
        raise ForbiddenError("Only the operator sets the caps of the operator's key.")
    if capped.id not in Lineage(db, key.organisation_id).upwards(key.id):
        # Otherwise two capped admins could lift each other's caps, and a weak key could stop a stronger
        # one by capping it at 0.
        require_covers(db, key, capped)
    elif caps.loosens(read_caps(db, key.organisation_id).get(capped.id, Caps())):
        raise ForbiddenError(
            f'"{key.name}" is itself under the caps of "{capped.name}", so it may only lower them. '
            "Ask another admin, or the operator."
        )


def _caps_document(allowance: Allowance, name: str) -> CapsDocument:
    return CapsDocument(
        name=name, caps=allowance.caps, used=Used.of(allowance.used), reached=allowance.reached()
    )
