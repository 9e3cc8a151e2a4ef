"""The tables of the first release, with the operator's organisation and key."""

import json
import time
from collections.abc import Sequence
from typing import Any

from alembic import op
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Integer,
    LargeBinary,
    PrimaryKeyConstraint,
    Text,
    UniqueConstraint,
    text,
)

revision = "0009"
down_revision = None

CAPABILITIES = [
    "read",
    "runs",
    "workflows",
    "library",
    "threads",
    "decisions",
    "secrets",
    "marketplace",
    "admin",
]


def upgrade() -> None:
    _create_access_tables()
    _create_catalog_tables()
    _create_marketplace_tables()
    _create_trigger_tables()
    _create_journal_tables()
    _create_debugging_tables()
    _create_memory_tables()
    _create_usage_tables()
    _create_cluster_tables()
    _add_operator()


def _create_access_tables() -> None:
    _create_table(
        "organisations",
        _required("id", Integer),
        _required("name", Text),
        _required("created_at", Double),
        _required("capabilities", Text, server_default="[]"),
        _required("allowed_networks", Text, server_default="[]"),
        primary_key=["id"],
        unique=[["name"]],
    )
    _create_table(
        "keys",
        _required("id", Integer),
        _organisation(),
        _required("name", Text),
        _required("is_person", Boolean),
        _required("is_operator", Boolean),
        Column("token_hash", Text),
        _required("created_at", Double),
        Column("revoked_at", Double),
        _required("capabilities", Text, server_default="[]"),
        Column("expires_at", Double),
        Column("policy", Text),
        Column("made_by", Integer),
        primary_key=["id"],
        unique=[["organisation_id", "name"], ["token_hash"]],
    )
    _create_table(
        "installation",
        _required("capabilities", Text),
        _organisation(),
        primary_key=["organisation_id"],
    )
    _create_table(
        "members",
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("role", Text),
        _required("password_hash", Text),
        _organisation(),
        primary_key=["key_id"],
    )
    _create_table(
        "sign_in_tries",
        _required("id", Integer),
        _required("account", Text),
        _required("address", Text),
        _required("created_at", Double),
        _organisation(),
        primary_key=["id"],
    )
    op.create_index("ix_sign_in_tries_at_account", "sign_in_tries", ["account"])
    op.create_index("ix_sign_in_tries_from_address", "sign_in_tries", ["address"])
    _create_table(
        "audit_entries",
        _required("id", Integer),
        _required("created_at", Double),
        _required("actor", Text),
        _required("action", Text),
        _required("subject", Text),
        _required("details", Text),
        _organisation(),
        primary_key=["id"],
    )
    op.create_index("ix_audit_entries_of_organisation", "audit_entries", ["organisation_id", "id"])


def _create_catalog_tables() -> None:
    _create_table(
        "secrets",
        _organisation(),
        _required("name", Text),
        _required("ciphertext", LargeBinary),
        _required("updated_at", Double),
        primary_key=["organisation_id", "name"],
    )
    _create_table(
        "connections",
        _organisation(),
        _required("name", Text),
        _required("kind", Text),
        _required("ciphertext", LargeBinary),
        Column("learned", LargeBinary),
        _required("updated_at", Double),
        primary_key=["organisation_id", "name"],
    )
    _create_table(
        "library",
        _organisation(),
        _required("kind", Text),
        _required("name", Text),
        _required("document", Text),
        _required("updated_at", Double),
        primary_key=["organisation_id", "kind", "name"],
    )
    _create_table(
        "workflows",
        _required("id", Integer),
        _organisation(),
        _required("name", Text),
        _required("job_name", Text),
        _required("current_version", Integer),
        _required("published", Boolean),
        _required("updated_at", Double),
        primary_key=["id"],
        unique=[["job_name"], ["organisation_id", "name"]],
    )
    _create_table(
        "versions",
        _required("id", Integer),
        _organisation(),
        _required("workflow_id", Integer, ForeignKey("workflows.id")),
        _required("number", Integer),
        _required("digest", Text),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("created_at", Double),
        Column("folder", Text),
        _required("borrowed", Text),
        _required("document", Text),
        primary_key=["id"],
        unique=[["workflow_id", "number"]],
    )
    _create_table(
        "version_texts",
        _required("version_id", Integer, ForeignKey("versions.id")),
        _organisation(),
        _required("text", Text),
        primary_key=["version_id"],
    )
    _create_table(
        "workflow_texts",
        _required("workflow_id", Integer, ForeignKey("workflows.id")),
        _organisation(),
        Column("description", Text),
        _required("searched", Text),
        primary_key=["workflow_id"],
    )
    _create_table(
        "drafts",
        _organisation(),
        _required("name", Text),
        _required("revision", Text),
        Column("base_version", Integer),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("saved_at", Double),
        _required("text", Text),
        primary_key=["organisation_id", "name"],
    )
    _create_table(
        "pins",
        _required("workflow_id", Integer, ForeignKey("workflows.id")),
        _required("node", Text),
        _organisation(),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("pinned_at", Double),
        _required("stand_in", Text),
        primary_key=["workflow_id", "node"],
    )


def _create_marketplace_tables() -> None:
    _create_table(
        "publications",
        _required("id", Integer),
        _organisation(),
        _required("name", Text),
        _required("sealed", Boolean),
        _required("allows_detach", Boolean),
        _required("needs_entitlement", Boolean),
        _required("latest_release", Integer),
        Column("withdrawn_at", Double),
        primary_key=["id"],
        unique=[["organisation_id", "name"]],
    )
    _create_table(
        "releases",
        _required("publication_id", Integer, ForeignKey("publications.id")),
        _required("number", Integer),
        _organisation(),
        _required("created_at", Double),
        _required("notes", Text),
        _required("cover", Text),
        _required("needs", Text),
        _required("bundle", Text),
        primary_key=["publication_id", "number"],
    )
    _create_table(
        "entitlements",
        _required("publication_id", Integer, ForeignKey("publications.id")),
        _organisation(),
        Column("expires_at", Double),
        primary_key=["publication_id", "organisation_id"],
    )
    _create_table(
        "copies",
        _required("id", Text),
        _organisation(),
        _required("name", Text),
        _required("publication_id", Integer, ForeignKey("publications.id")),
        _required("release", Integer),
        _required("sealed", Boolean),
        _required("state", Text),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("approved", Text),
        primary_key=["id"],
        unique=[["organisation_id", "name"]],
    )
    op.create_index("ix_copies_of_publication", "copies", ["publication_id"])
    _create_table(
        "copied_versions",
        _required("version_id", Integer, ForeignKey("versions.id")),
        _organisation(),
        _required("workflow_id", Integer, ForeignKey("workflows.id")),
        _required("copy_id", Text, ForeignKey("copies.id")),
        _required("children", Text),
        Column("sealed_document", Text),
        primary_key=["version_id"],
    )
    op.create_index("ix_copied_versions_of_copy", "copied_versions", ["copy_id"])
    op.create_index("ix_copied_versions_of_workflow", "copied_versions", ["workflow_id"])


def _create_trigger_tables() -> None:
    _create_table(
        "triggers",
        _required("id", Integer),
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
        _required("token", Text),
        primary_key=["id"],
        unique=[["token"], ["workflow_id", "name"]],
    )
    op.create_index("ix_triggers_of_kind", "triggers", ["organisation_id", "kind"])
    _create_table(
        "trigger_keys",
        _required("trigger_id", Integer, ForeignKey("triggers.id")),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _organisation(),
        primary_key=["trigger_id"],
    )
    _create_table(
        "feeds",
        _organisation(),
        _required("name", Text),
        Column("cursor", Text),
        Column("error", Text),
        Column("checked_at", Double),
        Column("listen_until", Double),
        primary_key=["organisation_id", "name"],
    )
    _create_table(
        "signals",
        _required("id", Integer),
        _organisation(),
        Column("name", Text),
        Column("key", Text),
        Column("address", Text),
        Column("dedupe_id", Text),
        Column("about_run_id", Text),
        _required("created_at", Double),
        Column("payload", Text),
        primary_key=["id"],
    )
    op.create_index("ix_signals_addressed", "signals", ["address"])
    op.create_index("ix_signals_dedupe", "signals", ["dedupe_id"])
    op.create_index("ix_signals_keyed", "signals", ["organisation_id", "name", "key"])
    op.create_index("ix_signals_named", "signals", ["organisation_id", "name", "id"])
    _create_table(
        "occurrences",
        _required("workflow_id", Integer, ForeignKey("workflows.id")),
        _required("trigger", Text),
        _required("occurrence", Text),
        _organisation(),
        _required("digest", Text),
        _required("run_id", Text),
        primary_key=["workflow_id", "trigger", "occurrence"],
    )


def _create_journal_tables() -> None:
    _create_table(
        "runs",
        _required("id", Text),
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
        Column("error", Text),
        _required("input_tokens", Integer),
        _required("output_tokens", Integer),
        Column("cost", Double),
        _required("scripted", Boolean),
        _required("created_at", Double),
        Column("started_at", Double),
        Column("ended_at", Double),
        _required("expires_at", Double),
        _required("idle", Boolean),
        _required("only_decisions_left", Boolean),
        Column("due_at", Double),
        _required("wake_seq", Integer),
        Column("reserved_for", Text),
        Column("lease_holder", Text),
        _required("lease_epoch", Integer),
        _required("recoveries", Integer),
        primary_key=["id"],
    )
    op.create_index("ix_runs_callback", "runs", ["callback_token"])
    op.create_index("ix_runs_children", "runs", ["parent_id", "status"])
    op.create_index("ix_runs_due", "runs", ["lease_holder", "reserved_for", "due_at"])
    op.create_index("ix_runs_lane", "runs", ["lane", "workflow_id", "status", "lane_place"])
    op.create_index("ix_runs_newest", "runs", ["organisation_id", "created_at"])
    op.create_index("ix_runs_of_status", "runs", ["organisation_id", "status", "created_at"])
    op.create_index("ix_runs_of_workflow", "runs", ["workflow_id", "created_at"])
    op.create_index("ix_runs_reserved", "runs", ["reserved_for"])
    is_restart = text("restart_of IS NOT NULL")
    op.create_index(
        "ix_runs_restarts", "runs", ["restart_of"], sqlite_where=is_restart, postgresql_where=is_restart
    )
    op.create_index("ix_runs_started_via", "runs", ["organisation_id", "started_via", "created_at"])
    _create_table(
        "run_values",
        _required("run_id", Text, ForeignKey("runs.id")),
        _organisation(),
        _required("variables", Text),
        _required("pinned_versions", Text),
        _required("idempotency_seeds", Text),
        _required("variables_as_of", Text),
        _required("stand_ins", Text),
        Column("only_node", Text),
        Column("origin", Text),
        Column("input", Text),
        Column("output", Text),
        primary_key=["run_id"],
    )
    _create_table(
        "steps",
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("node", Text),
        _required("item", Integer),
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
        Column("error", Text),
        _required("retryable", Boolean),
        _required("input_tokens", Integer),
        _required("output_tokens", Integer),
        Column("cost", Double),
        _required("scripted", Boolean),
        Column("started_at", Double),
        Column("ended_at", Double),
        Column("item_count", Integer),
        Column("assigned", Text),
        Column("input", Text),
        Column("output", Text),
        primary_key=["run_id", "node", "item"],
    )
    _create_table(
        "calls",
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("position", Integer),
        _organisation(),
        _required("node", Text),
        _required("item", Integer),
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
        Column("error", Text),
        _required("retryable", Boolean),
        _required("input_tokens", Integer),
        _required("output_tokens", Integer),
        Column("cost", Double),
        _required("scripted", Boolean),
        _required("started_at", Double),
        Column("ended_at", Double),
        Column("request", Text),
        Column("result", Text),
        primary_key=["run_id", "position"],
    )
    op.create_index("ix_calls_awaits", "calls", ["awaits"])
    op.create_index("ix_calls_waiting", "calls", ["run_id", "status", "due_at"])
    _create_table(
        "events",
        _required("id", Integer),
        _organisation(),
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("kind", Text),
        _required("happened_at", Double),
        _required("data", Text),
        primary_key=["id"],
    )
    op.create_index("ix_events_of_run", "events", ["run_id", "id"])
    _create_table(
        "decisions",
        _required("id", Text),
        _organisation(),
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("node", Text),
        _required("item", Integer),
        _required("status", Text),
        _required("created_at", Double),
        Column("deadline_at", Double),
        Column("closed_at", Double),
        _required("question", Text),
        primary_key=["id"],
    )
    op.create_index("ix_decisions_closed", "decisions", ["organisation_id", "closed_at"])
    op.create_index("ix_decisions_inbox", "decisions", ["organisation_id", "status", "created_at"])
    op.create_index("ix_decisions_of_run", "decisions", ["run_id"])
    _create_table(
        "answers",
        _required("id", Integer),
        _organisation(),
        _required("decision_id", Text, ForeignKey("decisions.id")),
        Column("key_id", Integer, ForeignKey("keys.id")),
        _required("answered_at", Double),
        _required("answer", Text),
        primary_key=["id"],
    )
    op.create_index("ix_answers_of_decision", "answers", ["decision_id"])
    _create_table(
        "notices",
        _required("id", Text),
        _organisation(),
        _required("decision_id", Text, ForeignKey("decisions.id")),
        _required("number", Integer),
        _required("connection", Text),
        _required("recipient", Text),
        Column("due_at", Double),
        _required("sent", Integer),
        _required("failures", Integer),
        primary_key=["id"],
    )
    op.create_index("ix_notices_of_decision", "notices", ["decision_id"])
    _create_table(
        "signal_uses",
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("call_position", Integer),
        _organisation(),
        _required("signal_id", Integer, ForeignKey("signals.id")),
        primary_key=["run_id", "call_position"],
    )
    op.create_index("ix_signal_uses_of_signal", "signal_uses", ["signal_id"])


def _create_debugging_tables() -> None:
    _create_table(
        "debug_sessions",
        _required("run_id", Text, ForeignKey("runs.id")),
        _organisation(),
        _required("breakpoints", Text),
        _required("break_on_error", Boolean),
        _required("pause_wanted", Boolean),
        primary_key=["run_id"],
    )
    _create_table(
        "stops",
        _required("id", Integer),
        _organisation(),
        _required("root_id", Text, ForeignKey("runs.id")),
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("place", Text),
        _required("released", Boolean),
        _required("retry", Boolean),
        _required("at", Text),
        _required("context", Text),
        primary_key=["id"],
        unique=[["run_id", "place"]],
    )
    op.create_index("ix_stops_of_root", "stops", ["root_id", "released"])
    _create_table(
        "snapshots",
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("number", Integer),
        _organisation(),
        _required("taken_at", Double),
        _required("at", Text),
        _required("context", Text),
        primary_key=["run_id", "number"],
    )
    _create_table(
        "edits",
        _required("id", Integer),
        _organisation(),
        _required("run_id", Text, ForeignKey("runs.id")),
        _required("stop_id", Integer, ForeignKey("stops.id")),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("edited_at", Double),
        Column("position", Integer),
        _required("variables", Text),
        _required("outputs", Text),
        Column("replaced", Text),
        primary_key=["id"],
    )
    op.create_index("ix_edits_of_run", "edits", ["run_id"])


def _create_memory_tables() -> None:
    _create_table(
        "files",
        _organisation(),
        _required("digest", Text),
        _required("data", LargeBinary),
        primary_key=["organisation_id", "digest"],
    )
    _create_table(
        "file_ages",
        _organisation(),
        _required("digest", Text),
        _required("stored_at", Double),
        primary_key=["organisation_id", "digest"],
    )
    _create_table(
        "thread_messages",
        _required("id", Integer),
        _organisation(),
        _required("thread", Text),
        _required("created_at", Double),
        _required("message", Text),
        primary_key=["id"],
    )
    op.create_index("ix_thread_messages_of_thread", "thread_messages", ["organisation_id", "thread", "id"])
    _create_table(
        "memories",
        _required("workflow_id", Integer, ForeignKey("workflows.id")),
        _required("key", Text),
        _organisation(),
        Column("expires_at", Double),
        Column("value", Text),
        primary_key=["workflow_id", "key"],
    )
    _create_table(
        "seen_items",
        _required("id", Integer),
        _organisation(),
        _required("workflow_id", Integer, ForeignKey("workflows.id")),
        _required("key", Text),
        _required("item", Text),
        Column("run_id", Text, ForeignKey("runs.id")),
        _required("node", Text),
        Column("expires_at", Double),
        primary_key=["id"],
    )
    op.create_index("ix_seen_items_by_item", "seen_items", ["workflow_id", "key", "item"])
    op.create_index("ix_seen_items_of_run", "seen_items", ["run_id"])


def _create_usage_tables() -> None:
    _create_table(
        "usage_days",
        _organisation(),
        _required("day", Text),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("workflow", Text),
        _required("model", Text),
        _required("workflow_runs", BigInteger),
        _required("turns", BigInteger),
        _required("input_tokens", BigInteger),
        _required("output_tokens", BigInteger),
        _required("tool_calls", BigInteger),
        _required("unpriced_turns", BigInteger),
        _required("cost", Double),
        primary_key=["organisation_id", "day", "key_id", "workflow", "model"],
    )
    _create_table(
        "usage_months",
        _organisation(),
        _required("month", Text),
        _required("key_id", Integer, ForeignKey("keys.id")),
        _required("workflow_runs", BigInteger),
        _required("turns", BigInteger),
        _required("input_tokens", BigInteger),
        _required("output_tokens", BigInteger),
        _required("tool_calls", BigInteger),
        _required("unpriced_turns", BigInteger),
        _required("cost", Double),
        primary_key=["organisation_id", "month", "key_id"],
    )
    _create_table(
        "usage_caps",
        _organisation(),
        _required("key_id", Integer),
        Column("workflow_runs", BigInteger),
        Column("turns", BigInteger),
        Column("tokens", BigInteger),
        Column("tool_calls", BigInteger),
        Column("cost", Double),
        primary_key=["organisation_id", "key_id"],
    )


def _create_cluster_tables() -> None:
    _create_table(
        "heartbeats",
        _required("name", Text),
        _required("role", Text),
        _required("steady_since", Double),
        _required("beat_at", Double),
        _required("lease_seconds", Double),
        primary_key=["name"],
    )
    _create_table(
        "commits",
        _required("writer", Text),
        _required("number", Integer),
        _required("committed_at", Double),
        primary_key=["writer"],
    )
    _create_table(
        "home_facts",
        _required("name", Text),
        _required("value", Text),
        primary_key=["name"],
    )


def _add_operator() -> None:
    values = {"now": time.time(), "capabilities": json.dumps(CAPABILITIES)}
    for statement in (
        "INSERT INTO organisations (name, created_at, capabilities) VALUES ('default', :now, :capabilities)",
        # The key has no token until a server first starts; the command line needs none.
        "INSERT INTO keys (organisation_id, name, is_person, is_operator, created_at, capabilities)"
        " SELECT id, 'operator', true, true, :now, :capabilities FROM organisations",
        "INSERT INTO installation (organisation_id, capabilities)"
        " SELECT id, :capabilities FROM organisations",
    ):
        op.get_bind().execute(text(statement), values)


def _create_table(
    name: str, *columns: Column[Any], primary_key: Sequence[str], unique: Sequence[Sequence[str]] = ()
) -> None:
    """Create a table with named constraints, so that a later migration can drop one."""
    for column in columns:
        for foreign_key in column.foreign_keys:
            foreign_key.name = f"fk_{name}_{column.name}"
    op.create_table(
        name,
        *columns,
        PrimaryKeyConstraint(*primary_key, name=f"pk_{name}"),
        *(UniqueConstraint(*names, name=f"uq_{name}_{'_'.join(names)}") for names in unique),
    )


def _required(name: str, *arguments: Any, **options: Any) -> Column[Any]:
    return Column(name, *arguments, nullable=False, **options)


def _organisation() -> Column[Any]:
    return _required("organisation_id", Integer, ForeignKey("organisations.id"))
