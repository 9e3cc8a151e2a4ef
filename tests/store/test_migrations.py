import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from agent_nodes.errors import DagwrightError
from agent_runtime.services.app import open_app
from resources.store import locks
from resources.store.tables import metadata

NOBODYS = ("organisations", "heartbeats", "commits", "home_facts")


def test_the_migrations_give_the_tables_that_the_code_expects(store):
    with store.read() as db:
        # On PostgreSQL the types differ on purpose.
        context = MigrationContext.configure(db, opts={"compare_type": db.dialect.name == "sqlite"})

        assert compare_metadata(context, metadata) == []


def test_every_row_belongs_to_an_organisation_and_every_run_to_a_key():
    owned = [table for table in metadata.tables.values() if table.name not in NOBODYS]

    assert not [table.name for table in owned if table.c.organisation_id.nullable]
    assert not metadata.tables["runs"].c.key_id.nullable


def test_a_store_from_a_newer_release_is_refused(store, options):
    store.write(
        lambda db: db.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'"), locks.INSTALLATION
    )

    with pytest.raises(DagwrightError, match="A newer Dagwright"):
        open_app(options)
