import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from agent_nodes.errors import DagwrightError
from resources.store.database import Store
from resources.store.tables import metadata


def test_the_migrations_give_the_tables_that_the_code_expects(tmp_path):
    with closing(Store(tmp_path / "store.db")) as store, store.read() as db:
        assert compare_metadata(MigrationContext.configure(db), metadata) == []


def test_every_row_belongs_to_an_organisation_and_every_run_to_a_key():
    owned = [table for table in metadata.tables.values() if table.name != "organisations"]

    assert not [table.name for table in owned if table.c.organisation_id.nullable]
    assert not metadata.tables["runs"].c.key_id.nullable


def test_a_store_from_a_newer_release_is_refused(tmp_path):
    Store(tmp_path / "store.db").close()
    with closing(sqlite3.connect(tmp_path / "store.db")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '9999'")

    with pytest.raises(DagwrightError, match="A newer Dagwright"):
        Store(tmp_path / "store.db")
