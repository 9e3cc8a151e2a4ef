"""The tables of knowledge bases, which `resources.store.knowledge` explains."""

from sqlalchemy import Column, Double, Integer, LargeBinary, Table, Text

from resources.store.tables.columns import JsonText, metadata, organisation_column, required, run_column

knowledge_bases = Table(
    "knowledge_bases",
    metadata,
    organisation_column(primary_key=True),
    Column("name", Text, primary_key=True),
    Column("description", Text),
    required("language", Text),
    Column("embedding_model", Text),
    # Changes whenever a search could find something else.
    required("revision", Text),
    required("updated_at", Double),
)

knowledge_documents = Table(
    "knowledge_documents",
    metadata,
    organisation_column(primary_key=True),
    Column("base", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    # As JSON, which is where pruning looks for the files that are still in use.
    required("file", JsonText),
    required("wanted", Text),
    required("wanted_language", Text),
    Column("wanted_model", Text),
    Column("live", Text),
    Column("live_language", Text),
    Column("live_model", Text),
    required("passages", Integer),
    # Not a foreign key, because a document outlives its run.
    required("indexed_by", Text),
    Column("error", JsonText),
    Column("warning", Text),
    required("updated_at", Double),
)

knowledge_passages = Table(
    "knowledge_passages",
    metadata,
    Column("edition", Text, primary_key=True),
    Column("position", Integer, primary_key=True, autoincrement=False),
    organisation_column(),
    Column("page", Integer),
    required("terms", LargeBinary),
    Column("vector", LargeBinary),
    required("text", Text),
)

citations = Table(
    "citations",
    metadata,
    run_column(primary_key=True),
    Column("number", Integer, primary_key=True, autoincrement=False),
    organisation_column(),
    required("document", Text),
    Column("page", Integer),
    required("text", Text),
    required("score", Double),
)
