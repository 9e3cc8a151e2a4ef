"""What visitors leave on a trigger's page: their uses of its limits, and a chat's conversations."""

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Index, Integer, Table, Text, UniqueConstraint

from resources.store.tables.columns import JsonText, metadata, organisation_column, required

page_uses = Table(
    "page_uses",
    metadata,
    Column("id", Integer, primary_key=True),
    organisation_column(),
    required("trigger_id", Integer, ForeignKey("triggers.id")),
    required("kind", Text),
    required("visitor", Text),
    required("network", Text),
    required("used_at", Double),
    required("size", BigInteger),
    Column("file", JsonText),
    Index("ix_page_uses_of_trigger", "trigger_id", "kind", "used_at"),
)

conversations = Table(
    "conversations",
    metadata,
    Column("id", Text, primary_key=True),
    organisation_column(),
    required("workflow_id", Integer, ForeignKey("workflows.id")),
    # Null if it did not begin on a page, but in the editor or through the API.
    Column("trigger_id", Integer, ForeignKey("triggers.id")),
    required("visitor", Text),
    Column("visitor_name", Text),
    required("state", Text),
    Column("reason", JsonText),
    Column("taken_by", Integer, ForeignKey("keys.id")),
    required("created_at", Double),
    required("updated_at", Double),
    Index("ix_conversations_of_visitor", "visitor", "updated_at"),
    Index("ix_conversations_inbox", "organisation_id", "state", "created_at"),
)

chat_messages = Table(
    "chat_messages",
    metadata,
    Column("number", Integer, primary_key=True),
    organisation_column(),
    required("conversation_id", Text, ForeignKey("conversations.id")),
    required("id", Text),
    required("role", Text),
    # The run that answers it. Retention deletes the message with its run.
    Column("run_id", Text, ForeignKey("runs.id")),
    Column("key_id", Integer, ForeignKey("keys.id")),
    required("created_at", Double),
    required("text", JsonText),
    required("attachments", JsonText),
    UniqueConstraint("conversation_id", "id"),
    Index("ix_chat_messages_in_order", "conversation_id", "number"),
    Index("ix_chat_messages_of_run", "run_id"),
    # Readers continue after the last number that they saw, so a deleted one must not come again.
    sqlite_autoincrement=True,
)
