"""The tables. Instants are seconds since the epoch, so UTC. Change nothing here without a migration."""

import json
from typing import Any

from sqlalchemy import (
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
)

from agent_nodes.values import Json


class JsonText(TypeDecorator[Json]):
    """SQLite gives a JSON column numeric affinity, which would turn 1.0 into 1 and round long integers."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: Json, dialect: Dialect) -> str | None:
        return None if value is None else json.dumps(value, separators=(",", ":"))

    def process_result_value(self, value: str | None, dialect: Dialect) -> Json:
        return None if value is None else json.loads(value)


class Item(TypeDecorator[int | None]):
    """A map item's index. It is part of primary keys, so "no item" is stored as -1."""

    impl = Integer
    cache_ok = True

    def process_bind_param(self, value: int | None, dialect: Dialect) -> int:
        return -1 if value is None else value

    def process_result_value(self, value: int | None, dialect: Dialect) -> int | None:
        return None if value == -1 else value


metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
    }
)


def _required(name: str, *kind: Any, **options: Any) -> Column[Any]:
    return Column(name, *kind, nullable=False, **options)


def _organisation(*, primary_key: bool = False) -> Column[Any]:
    return _required("organisation_id", Integer, ForeignKey("organisations.id"), primary_key=primary_key)


def _run(*, primary_key: bool = False) -> Column[Any]:
    return _required("run_id", Text, ForeignKey("runs.id"), primary_key=primary_key)


def _usage() -> list[Column[Any]]:
    return [
        _required("input_tokens", Integer, default=0),
        _required("output_tokens", Integer, default=0),
        Column("cost", Double),
        _required("scripted", Boolean, default=False),
    ]


organisations = Table(
    "organisations",
    metadata,
    Column("id", Integer, primary_key=True),
    _required("name", Text, unique=True),
    _required("created_at", Double),
)

keys = Table(
    "keys",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("name", Text),
    _required("is_person", Boolean),
    _required("is_operator", Boolean),
    Column("token_hash", Text, unique=True),
    _required("created_at", Double),
    Column("revoked_at", Double),
    UniqueConstraint("organisation_id", "name"),
)

secrets = Table(
    "secrets",
    metadata,
    _organisation(primary_key=True),
    Column("name", Text, primary_key=True),
    _required("ciphertext", LargeBinary),
    _required("updated_at", Double),
)

library = Table(
    "library",
    metadata,
    _organisation(primary_key=True),
    Column("kind", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    _required("document", JsonText),
    _required("updated_at", Double),
)

workflows = Table(
    "workflows",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("name", Text),
    _required("job_name", Text, unique=True),
    _required("current_version", Integer),
    _required("published", Boolean),
    _required("updated_at", Double),
    UniqueConstraint("organisation_id", "name"),
)

versions = Table(
    "versions",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("workflow_id", Integer, ForeignKey("workflows.id")),
    _required("number", Integer),
    _required("digest", Text),
    _required("key_id", Integer, ForeignKey("keys.id")),
    _required("created_at", Double),
    Column("folder", Text),
    _required("borrowed", JsonText),
    _required("document", JsonText),
    UniqueConstraint("workflow_id", "number"),
)

runs = Table(
    "runs",
    metadata,
    Column("id", Text, primary_key=True),
    _organisation(),
    _required("key_id", Integer, ForeignKey("keys.id")),
    _required("workflow_id", Integer, ForeignKey("workflows.id")),
    _required("version_id", Integer, ForeignKey("versions.id")),
    _required("status", Text),
    _required("started_via", Text),
    Column("parent_id", Text, ForeignKey("runs.id")),
    Column("parent_node", Text),
    _required("depth", Integer),
    Column("restart_of", Text),
    Column("debugging", Text),
    Column("trigger_id", Integer, ForeignKey("triggers.id")),
    _required("is_echo", Boolean),
    _required("callback_token", Text),
    Column("lane", Text),
    Column("lane_place", Integer),
    _required("held_back", Boolean),
    Column("error", JsonText),
    *_usage(),
    _required("created_at", Double),
    Column("started_at", Double),
    Column("ended_at", Double),
    _required("expires_at", Double),
    # Idle: none of the run's own steps can move. It reads as waiting once its children do too.
    _required("idle", Boolean, default=False),
    _required("only_decisions_left", Boolean, default=False),
    Column("due_at", Double),
    _required("wake_seq", Integer, default=0),
    Column("reserved_for", Text),
    Column("lease_holder", Text),
    _required("lease_epoch", Integer, default=0),
    _required("recoveries", Integer, default=0),
    Index("ix_runs_due", "lease_holder", "reserved_for", "due_at"),
    Index("ix_runs_reserved", "reserved_for"),
    Index("ix_runs_callback", "callback_token"),
    Index("ix_runs_lane", "lane", "workflow_id", "status", "lane_place"),
    Index("ix_runs_children", "parent_id", "status"),
    Index("ix_runs_newest", "organisation_id", "created_at"),
    Index("ix_runs_of_workflow", "workflow_id", "created_at"),
)

# Apart from `runs`, because every change to a row rewrites all of it, and these can be megabytes.
run_values = Table(
    "run_values",
    metadata,
    _run(primary_key=True),
    _organisation(),
    _required("variables", JsonText),
    _required("pinned_versions", JsonText),
    _required("idempotency_seeds", JsonText),
    _required("stand_ins", JsonText),
    Column("only_node", Text),
    Column("origin", JsonText),
    Column("input", JsonText),
    Column("output", JsonText),
)

pins = Table(
    "pins",
    metadata,
    Column("workflow_id", Integer, ForeignKey("workflows.id"), primary_key=True),
    Column("node", Text, primary_key=True),
    _organisation(),
    _required("key_id", Integer, ForeignKey("keys.id")),
    _required("pinned_at", Double),
    _required("stand_in", JsonText),
)

occurrences = Table(
    "occurrences",
    metadata,
    Column("workflow_id", Integer, ForeignKey("workflows.id"), primary_key=True),
    Column("trigger", Text, primary_key=True),
    Column("occurrence", Text, primary_key=True),
    _organisation(),
    _required("digest", Text),
    _run(),
)

steps = Table(
    "steps",
    metadata,
    _run(primary_key=True),
    Column("node", Text, primary_key=True),
    Column("item", Item, primary_key=True),
    _organisation(),
    _required("status", Text),
    _required("position", Integer),
    Column("ended_position", Integer),
    _required("attempts", Integer),
    _required("reused", Boolean),
    _required("stood_in", Boolean),
    _required("held", Boolean),
    _required("busy_seconds", Double),
    Column("outcome", Text),
    Column("error", JsonText),
    _required("retryable", Boolean),
    *_usage(),
    Column("started_at", Double),
    Column("ended_at", Double),
    Column("item_count", Integer),
    Column("assigned", JsonText),
    Column("input", JsonText),
    Column("output", JsonText),
)

calls = Table(
    "calls",
    metadata,
    _run(primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    _organisation(),
    _required("node", Text),
    _required("item", Item),
    _required("key", Text),
    _required("attempt", Integer),
    _required("kind", Text),
    Column("name", Text),
    _required("digest", Text),
    _required("status", Text),
    _required("discarded", Boolean),
    Column("ended_position", Integer),
    Column("awaits", Text),
    Column("due_at", Double),
    Column("error", JsonText),
    _required("retryable", Boolean),
    *_usage(),
    _required("started_at", Double),
    Column("ended_at", Double),
    Column("request", JsonText),
    Column("result", JsonText),
    Index("ix_calls_waiting", "run_id", "status", "due_at"),
    Index("ix_calls_awaits", "awaits"),
)

decisions = Table(
    "decisions",
    metadata,
    Column("id", Text, primary_key=True),
    _organisation(),
    _run(),
    _required("node", Text),
    _required("item", Item),
    _required("status", Text),
    _required("created_at", Double),
    Column("deadline_at", Double),
    Column("closed_at", Double),
    _required("question", JsonText),
    Index("ix_decisions_of_run", "run_id"),
    Index("ix_decisions_inbox", "organisation_id", "status", "created_at"),
)

answers = Table(
    "answers",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("decision_id", Text, ForeignKey("decisions.id")),
    Column("key_id", Integer, ForeignKey("keys.id")),
    _required("answered_at", Double),
    _required("answer", JsonText),
    Index("ix_answers_of_decision", "decision_id"),
)

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _run(),
    _required("kind", Text),
    _required("happened_at", Double),
    _required("data", JsonText),
    Index("ix_events_of_run", "run_id", "id"),
)

thread_messages = Table(
    "thread_messages",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("thread", Text),
    _required("created_at", Double),
    _required("message", JsonText),
    Index("ix_thread_messages_of_thread", "organisation_id", "thread", "id"),
)

debug_sessions = Table(
    "debug_sessions",
    metadata,
    _run(primary_key=True),
    _organisation(),
    _required("breakpoints", JsonText),
    _required("break_on_error", Boolean),
    _required("pause_wanted", Boolean),
)

stops = Table(
    "stops",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("root_id", Text, ForeignKey("runs.id")),
    _run(),
    _required("place", Text),
    _required("released", Boolean),
    _required("retry", Boolean),
    _required("at", JsonText),
    _required("context", JsonText),
    UniqueConstraint("run_id", "place"),
    Index("ix_stops_of_root", "root_id", "released"),
)

snapshots = Table(
    "snapshots",
    metadata,
    _run(primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    _organisation(),
    _required("taken_at", Double),
    _required("at", JsonText),
    _required("context", JsonText),
)

edits = Table(
    "edits",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _run(),
    _required("stop_id", Integer, ForeignKey("stops.id")),
    _required("key_id", Integer, ForeignKey("keys.id")),
    _required("edited_at", Double),
    Column("position", Integer),
    _required("variables", JsonText),
    _required("outputs", JsonText),
    Column("replaced", JsonText),
    Index("ix_edits_of_run", "run_id"),
)

connections = Table(
    "connections",
    metadata,
    _organisation(primary_key=True),
    Column("name", Text, primary_key=True),
    _required("kind", Text),
    _required("ciphertext", LargeBinary),
    Column("learned", LargeBinary),
    _required("updated_at", Double),
)

files = Table(
    "files",
    metadata,
    _organisation(primary_key=True),
    Column("digest", Text, primary_key=True),
    _required("data", LargeBinary),
)

triggers = Table(
    "triggers",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("workflow_id", Integer, ForeignKey("workflows.id")),
    _required("version_id", Integer, ForeignKey("versions.id")),
    _required("key_id", Integer, ForeignKey("keys.id")),
    _required("name", Text),
    _required("kind", Text),
    _required("position", Integer),
    _required("feed", Text),
    Column("connection", Text),
    _required("active", Boolean),
    _required("enabled", Boolean),
    _required("since", Double),
    _required("token", Text, unique=True),
    UniqueConstraint("workflow_id", "name"),
    Index("ix_triggers_of_kind", "organisation_id", "kind"),
)

feeds = Table(
    "feeds",
    metadata,
    _organisation(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("cursor", JsonText),
    Column("error", JsonText),
    Column("checked_at", Double),
    Column("listen_until", Double),
)

signals = Table(
    "signals",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    Column("name", Text),
    Column("key", Text),
    Column("address", Text),
    Column("dedupe_id", Text),
    Column("about_run_id", Text),
    _required("created_at", Double),
    Column("payload", JsonText),
    Index("ix_signals_named", "organisation_id", "name", "id"),
    Index("ix_signals_keyed", "organisation_id", "name", "key"),
    Index("ix_signals_addressed", "address"),
    Index("ix_signals_dedupe", "dedupe_id"),
)

signal_uses = Table(
    "signal_uses",
    metadata,
    _run(primary_key=True),
    Column("call_position", Integer, primary_key=True, autoincrement=False),
    _organisation(),
    _required("signal_id", Integer, ForeignKey("signals.id")),
    Index("ix_signal_uses_of_signal", "signal_id"),
)

notices = Table(
    "notices",
    metadata,
    Column("id", Text, primary_key=True),
    _organisation(),
    _required("decision_id", Text, ForeignKey("decisions.id")),
    _required("number", Integer),
    _required("connection", Text),
    _required("recipient", Text),
    Column("due_at", Double),
    _required("sent", Integer),
    _required("failures", Integer),
    Index("ix_notices_of_decision", "decision_id"),
)

memories = Table(
    "memories",
    metadata,
    Column("workflow_id", Integer, ForeignKey("workflows.id"), primary_key=True),
    Column("key", Text, primary_key=True),
    _organisation(),
    Column("expires_at", Double),
    Column("value", JsonText),
)

seen_items = Table(
    "seen_items",
    metadata,
    Column("id", Integer, primary_key=True),
    _organisation(),
    _required("workflow_id", Integer, ForeignKey("workflows.id")),
    _required("key", Text),
    _required("item", Text),
    _run(),
    _required("node", Text),
    Column("expires_at", Double),
    Index("ix_seen_items_by_item", "workflow_id", "key", "item"),
    Index("ix_seen_items_of_run", "run_id"),
)
