"""The first tables, with the operator's organisation and key."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_tables()
    organisation = "INSERT INTO organisations (name, created_at) VALUES ('default', :now)"
    # The key has no token until a server first starts; the command line needs none.
    key = (
        "INSERT INTO keys (organisation_id, name, is_person, is_operator, created_at)"
        " SELECT id, 'operator', true, true, :now FROM organisations"
    )
    for statement in (organisation, key):
        op.execute(sa.text(statement).bindparams(now=time.time()))


def _create_tables() -> None:
    op.create_table(
        "organisations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_organisations"),
        sa.UniqueConstraint("name", name="uq_organisations_name"),
    )
    op.create_table(
        "connections",
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("ciphertext", sa.LargeBinary(), nullable=False),
        sa.Column("learned", sa.LargeBinary()),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_connections_organisation_id"
        ),
        sa.PrimaryKeyConstraint("organisation_id", "name", name="pk_connections"),
    )
    op.create_table(
        "feeds",
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("cursor", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("checked_at", sa.Double()),
        sa.Column("listen_until", sa.Double()),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_feeds_organisation_id"),
        sa.PrimaryKeyConstraint("organisation_id", "name", name="pk_feeds"),
    )
    op.create_table(
        "files",
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_files_organisation_id"),
        sa.PrimaryKeyConstraint("organisation_id", "digest", name="pk_files"),
    )
    op.create_table(
        "keys",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("is_person", sa.Boolean(), nullable=False),
        sa.Column("is_operator", sa.Boolean(), nullable=False),
        sa.Column("token_hash", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("revoked_at", sa.Double()),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_keys_organisation_id"),
        sa.PrimaryKeyConstraint("id", name="pk_keys"),
        sa.UniqueConstraint("organisation_id", "name", name="uq_keys_organisation_id_name"),
        sa.UniqueConstraint("token_hash", name="uq_keys_token_hash"),
    )
    op.create_table(
        "library",
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_library_organisation_id"),
        sa.PrimaryKeyConstraint("organisation_id", "kind", "name", name="pk_library"),
    )
    op.create_table(
        "secrets",
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("ciphertext", sa.LargeBinary(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_secrets_organisation_id"),
        sa.PrimaryKeyConstraint("organisation_id", "name", name="pk_secrets"),
    )
    op.create_table(
        "signals",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("key", sa.Text()),
        sa.Column("address", sa.Text()),
        sa.Column("dedupe_id", sa.Text()),
        sa.Column("about_run_id", sa.Text()),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("payload", sa.Text()),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_signals_organisation_id"),
        sa.PrimaryKeyConstraint("id", name="pk_signals"),
    )
    op.create_index("ix_signals_addressed", "signals", ["address"])
    op.create_index("ix_signals_dedupe", "signals", ["dedupe_id"])
    op.create_index("ix_signals_keyed", "signals", ["organisation_id", "name", "key"])
    op.create_index("ix_signals_named", "signals", ["organisation_id", "name", "id"])
    op.create_table(
        "thread_messages",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_thread_messages_organisation_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_thread_messages"),
    )
    op.create_index("ix_thread_messages_of_thread", "thread_messages", ["organisation_id", "thread", "id"])
    op.create_table(
        "workflows",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("job_name", sa.Text(), nullable=False),
        sa.Column("current_version", sa.Integer(), nullable=False),
        sa.Column("published", sa.Boolean(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_workflows_organisation_id"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_workflows"),
        sa.UniqueConstraint("job_name", name="uq_workflows_job_name"),
        sa.UniqueConstraint("organisation_id", "name", name="uq_workflows_organisation_id_name"),
    )
    op.create_table(
        "memories",
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.Column("value", sa.Text()),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_memories_organisation_id"
        ),
        sa.ForeignKeyConstraint(["workflow_id"], ["workflows.id"], name="fk_memories_workflow_id"),
        sa.PrimaryKeyConstraint("workflow_id", "key", name="pk_memories"),
    )
    op.create_table(
        "pins",
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("key_id", sa.Integer(), nullable=False),
        sa.Column("pinned_at", sa.Double(), nullable=False),
        sa.Column("stand_in", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="fk_pins_key_id"),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_pins_organisation_id"),
        sa.ForeignKeyConstraint(["workflow_id"], ["workflows.id"], name="fk_pins_workflow_id"),
        sa.PrimaryKeyConstraint("workflow_id", "node", name="pk_pins"),
    )
    op.create_table(
        "versions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("folder", sa.Text()),
        sa.Column("borrowed", sa.Text(), nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="fk_versions_key_id"),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_versions_organisation_id"
        ),
        sa.ForeignKeyConstraint(["workflow_id"], ["workflows.id"], name="fk_versions_workflow_id"),
        sa.PrimaryKeyConstraint("id", name="pk_versions"),
        sa.UniqueConstraint("workflow_id", "number", name="uq_versions_workflow_id_number"),
    )
    op.create_table(
        "triggers",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("key_id", sa.Integer(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("feed", sa.Text(), nullable=False),
        sa.Column("connection", sa.Text()),
        sa.Column("active", sa.Boolean(), nullable=False),
        sa.Column("enabled", sa.Boolean(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("token", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="fk_triggers_key_id"),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_triggers_organisation_id"
        ),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"], name="fk_triggers_version_id"),
        sa.ForeignKeyConstraint(["workflow_id"], ["workflows.id"], name="fk_triggers_workflow_id"),
        sa.PrimaryKeyConstraint("id", name="pk_triggers"),
        sa.UniqueConstraint("token", name="uq_triggers_token"),
        sa.UniqueConstraint("workflow_id", "name", name="uq_triggers_workflow_id_name"),
    )
    op.create_index("ix_triggers_of_kind", "triggers", ["organisation_id", "kind"])
    op.create_table(
        "runs",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("key_id", sa.Integer(), nullable=False),
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("version_id", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("started_via", sa.Text(), nullable=False),
        sa.Column("parent_id", sa.Text()),
        sa.Column("parent_node", sa.Text()),
        sa.Column("depth", sa.Integer(), nullable=False),
        sa.Column("restart_of", sa.Text()),
        sa.Column("debugging", sa.Text()),
        sa.Column("trigger_id", sa.Integer()),
        sa.Column("is_echo", sa.Boolean(), nullable=False),
        sa.Column("callback_token", sa.Text(), nullable=False),
        sa.Column("lane", sa.Text()),
        sa.Column("lane_place", sa.Integer()),
        sa.Column("held_back", sa.Boolean(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("input_tokens", sa.Integer(), nullable=False),
        sa.Column("output_tokens", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Double()),
        sa.Column("scripted", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("idle", sa.Boolean(), nullable=False),
        sa.Column("only_decisions_left", sa.Boolean(), nullable=False),
        sa.Column("due_at", sa.Double()),
        sa.Column("wake_seq", sa.Integer(), nullable=False),
        sa.Column("reserved_for", sa.Text()),
        sa.Column("lease_holder", sa.Text()),
        sa.Column("lease_epoch", sa.Integer(), nullable=False),
        sa.Column("recoveries", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="fk_runs_key_id"),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_runs_organisation_id"),
        sa.ForeignKeyConstraint(["parent_id"], ["runs.id"], name="fk_runs_parent_id"),
        sa.ForeignKeyConstraint(["trigger_id"], ["triggers.id"], name="fk_runs_trigger_id"),
        sa.ForeignKeyConstraint(["version_id"], ["versions.id"], name="fk_runs_version_id"),
        sa.ForeignKeyConstraint(["workflow_id"], ["workflows.id"], name="fk_runs_workflow_id"),
        sa.PrimaryKeyConstraint("id", name="pk_runs"),
    )
    op.create_index("ix_runs_callback", "runs", ["callback_token"])
    op.create_index("ix_runs_children", "runs", ["parent_id", "status"])
    op.create_index("ix_runs_due", "runs", ["lease_holder", "reserved_for", "due_at"])
    op.create_index("ix_runs_lane", "runs", ["lane", "workflow_id", "status", "lane_place"])
    op.create_index("ix_runs_newest", "runs", ["organisation_id", "created_at"])
    op.create_index("ix_runs_of_workflow", "runs", ["workflow_id", "created_at"])
    op.create_index("ix_runs_reserved", "runs", ["reserved_for"])
    op.create_table(
        "calls",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("item", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("name", sa.Text()),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("discarded", sa.Boolean(), nullable=False),
        sa.Column("ended_position", sa.Integer()),
        sa.Column("awaits", sa.Text()),
        sa.Column("due_at", sa.Double()),
        sa.Column("error", sa.Text()),
        sa.Column("retryable", sa.Boolean(), nullable=False),
        sa.Column("input_tokens", sa.Integer(), nullable=False),
        sa.Column("output_tokens", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Double()),
        sa.Column("scripted", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double()),
        sa.Column("request", sa.Text()),
        sa.Column("result", sa.Text()),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_calls_organisation_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_calls_run_id"),
        sa.PrimaryKeyConstraint("run_id", "position", name="pk_calls"),
    )
    op.create_index("ix_calls_awaits", "calls", ["awaits"])
    op.create_index("ix_calls_waiting", "calls", ["run_id", "status", "due_at"])
    op.create_table(
        "debug_sessions",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("breakpoints", sa.Text(), nullable=False),
        sa.Column("break_on_error", sa.Boolean(), nullable=False),
        sa.Column("pause_wanted", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_debug_sessions_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_debug_sessions_run_id"),
        sa.PrimaryKeyConstraint("run_id", name="pk_debug_sessions"),
    )
    op.create_table(
        "decisions",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("item", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("deadline_at", sa.Double()),
        sa.Column("closed_at", sa.Double()),
        sa.Column("question", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_decisions_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_decisions_run_id"),
        sa.PrimaryKeyConstraint("id", name="pk_decisions"),
    )
    op.create_index("ix_decisions_inbox", "decisions", ["organisation_id", "status", "created_at"])
    op.create_index("ix_decisions_of_run", "decisions", ["run_id"])
    op.create_table(
        "events",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("happened_at", sa.Double(), nullable=False),
        sa.Column("data", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_events_organisation_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_events_run_id"),
        sa.PrimaryKeyConstraint("id", name="pk_events"),
    )
    op.create_index("ix_events_of_run", "events", ["run_id", "id"])
    op.create_table(
        "occurrences",
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("trigger", sa.Text(), nullable=False),
        sa.Column("occurrence", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_occurrences_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_occurrences_run_id"),
        sa.ForeignKeyConstraint(["workflow_id"], ["workflows.id"], name="fk_occurrences_workflow_id"),
        sa.PrimaryKeyConstraint("workflow_id", "trigger", "occurrence", name="pk_occurrences"),
    )
    op.create_table(
        "run_values",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("variables", sa.Text(), nullable=False),
        sa.Column("pinned_versions", sa.Text(), nullable=False),
        sa.Column("idempotency_seeds", sa.Text(), nullable=False),
        sa.Column("variables_as_of", sa.Text(), nullable=False),
        sa.Column("stand_ins", sa.Text(), nullable=False),
        sa.Column("only_node", sa.Text()),
        sa.Column("origin", sa.Text()),
        sa.Column("input", sa.Text()),
        sa.Column("output", sa.Text()),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_run_values_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_run_values_run_id"),
        sa.PrimaryKeyConstraint("run_id", name="pk_run_values"),
    )
    op.create_table(
        "seen_items",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("workflow_id", sa.Integer(), nullable=False),
        sa.Column("key", sa.Text(), nullable=False),
        sa.Column("item", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double()),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_seen_items_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_seen_items_run_id"),
        sa.ForeignKeyConstraint(["workflow_id"], ["workflows.id"], name="fk_seen_items_workflow_id"),
        sa.PrimaryKeyConstraint("id", name="pk_seen_items"),
    )
    op.create_index("ix_seen_items_by_item", "seen_items", ["workflow_id", "key", "item"])
    op.create_index("ix_seen_items_of_run", "seen_items", ["run_id"])
    op.create_table(
        "signal_uses",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("call_position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("signal_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_signal_uses_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_signal_uses_run_id"),
        sa.ForeignKeyConstraint(["signal_id"], ["signals.id"], name="fk_signal_uses_signal_id"),
        sa.PrimaryKeyConstraint("run_id", "call_position", name="pk_signal_uses"),
    )
    op.create_index("ix_signal_uses_of_signal", "signal_uses", ["signal_id"])
    op.create_table(
        "snapshots",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("taken_at", sa.Double(), nullable=False),
        sa.Column("at", sa.Text(), nullable=False),
        sa.Column("context", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name="fk_snapshots_organisation_id"
        ),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_snapshots_run_id"),
        sa.PrimaryKeyConstraint("run_id", "number", name="pk_snapshots"),
    )
    op.create_table(
        "steps",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("node", sa.Text(), nullable=False),
        sa.Column("item", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), nullable=False),
        sa.Column("ended_position", sa.Integer()),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("reused", sa.Boolean(), nullable=False),
        sa.Column("stood_in", sa.Boolean(), nullable=False),
        sa.Column("held", sa.Boolean(), nullable=False),
        sa.Column("busy_seconds", sa.Double(), nullable=False),
        sa.Column("outcome", sa.Text()),
        sa.Column("error", sa.Text()),
        sa.Column("retryable", sa.Boolean(), nullable=False),
        sa.Column("input_tokens", sa.Integer(), nullable=False),
        sa.Column("output_tokens", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Double()),
        sa.Column("scripted", sa.Boolean(), nullable=False),
        sa.Column("started_at", sa.Double()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("item_count", sa.Integer()),
        sa.Column("assigned", sa.Text()),
        sa.Column("input", sa.Text()),
        sa.Column("output", sa.Text()),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_steps_organisation_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_steps_run_id"),
        sa.PrimaryKeyConstraint("run_id", "node", "item", name="pk_steps"),
    )
    op.create_table(
        "stops",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("root_id", sa.Text(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("place", sa.Text(), nullable=False),
        sa.Column("released", sa.Boolean(), nullable=False),
        sa.Column("retry", sa.Boolean(), nullable=False),
        sa.Column("at", sa.Text(), nullable=False),
        sa.Column("context", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_stops_organisation_id"),
        sa.ForeignKeyConstraint(["root_id"], ["runs.id"], name="fk_stops_root_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_stops_run_id"),
        sa.PrimaryKeyConstraint("id", name="pk_stops"),
        sa.UniqueConstraint("run_id", "place", name="uq_stops_run_id_place"),
    )
    op.create_index("ix_stops_of_root", "stops", ["root_id", "released"])
    op.create_table(
        "answers",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("decision_id", sa.Text(), nullable=False),
        sa.Column("key_id", sa.Integer()),
        sa.Column("answered_at", sa.Double(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["decision_id"], ["decisions.id"], name="fk_answers_decision_id"),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="fk_answers_key_id"),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_answers_organisation_id"),
        sa.PrimaryKeyConstraint("id", name="pk_answers"),
    )
    op.create_index("ix_answers_of_decision", "answers", ["decision_id"])
    op.create_table(
        "edits",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("stop_id", sa.Integer(), nullable=False),
        sa.Column("key_id", sa.Integer(), nullable=False),
        sa.Column("edited_at", sa.Double(), nullable=False),
        sa.Column("position", sa.Integer()),
        sa.Column("variables", sa.Text(), nullable=False),
        sa.Column("outputs", sa.Text(), nullable=False),
        sa.Column("replaced", sa.Text()),
        sa.ForeignKeyConstraint(["key_id"], ["keys.id"], name="fk_edits_key_id"),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_edits_organisation_id"),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_edits_run_id"),
        sa.ForeignKeyConstraint(["stop_id"], ["stops.id"], name="fk_edits_stop_id"),
        sa.PrimaryKeyConstraint("id", name="pk_edits"),
    )
    op.create_index("ix_edits_of_run", "edits", ["run_id"])
    op.create_table(
        "notices",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        sa.Column("decision_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("connection", sa.Text(), nullable=False),
        sa.Column("recipient", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double()),
        sa.Column("sent", sa.Integer(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(["decision_id"], ["decisions.id"], name="fk_notices_decision_id"),
        sa.ForeignKeyConstraint(["organisation_id"], ["organisations.id"], name="fk_notices_organisation_id"),
        sa.PrimaryKeyConstraint("id", name="pk_notices"),
    )
    op.create_index("ix_notices_of_decision", "notices", ["decision_id"])
