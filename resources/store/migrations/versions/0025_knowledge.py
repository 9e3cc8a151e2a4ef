"""Knowledge bases, their documents and passages, and the passages that runs may cite."""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    _create(
        "knowledge_bases",
        ("organisation_id", "name"),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("description", sa.Text()),
        sa.Column("language", sa.Text(), nullable=False),
        sa.Column("embedding_model", sa.Text()),
        sa.Column("revision", sa.Text(), nullable=False),
        sa.Column("updated_at", sa.Double(), nullable=False),
    )
    _create(
        "knowledge_documents",
        ("organisation_id", "base", "name"),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("file", sa.Text(), nullable=False),
        sa.Column("wanted", sa.Text(), nullable=False),
        sa.Column("wanted_language", sa.Text(), nullable=False),
        sa.Column("wanted_model", sa.Text()),
        sa.Column("live", sa.Text()),
        sa.Column("live_language", sa.Text()),
        sa.Column("live_model", sa.Text()),
        sa.Column("passages", sa.Integer(), nullable=False),
        sa.Column("indexed_by", sa.Text(), nullable=False),
        sa.Column("error", sa.Text()),
        sa.Column("warning", sa.Text()),
        sa.Column("updated_at", sa.Double(), nullable=False),
    )
    _create(
        "knowledge_passages",
        ("edition", "position"),
        sa.Column("edition", sa.Text(), nullable=False),
        sa.Column("position", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("page", sa.Integer()),
        sa.Column("terms", sa.LargeBinary(), nullable=False),
        sa.Column("vector", sa.LargeBinary()),
        sa.Column("text", sa.Text(), nullable=False),
    )
    _create(
        "citations",
        ("run_id", "number"),
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("document", sa.Text(), nullable=False),
        sa.Column("page", sa.Integer()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_citations_run_id"),
    )


def _create(table: str, primary_key: tuple[str, ...], *parts: sa.schema.SchemaItem) -> None:
    op.create_table(
        table,
        sa.Column("organisation_id", sa.Integer(), nullable=False),
        *parts,
        sa.ForeignKeyConstraint(
            ["organisation_id"], ["organisations.id"], name=f"fk_{table}_organisation_id"
        ),
        sa.PrimaryKeyConstraint(*primary_key, name=f"pk_{table}"),
    )
