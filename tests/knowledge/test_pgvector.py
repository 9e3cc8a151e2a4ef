import os

import pytest

from resources.store.knowledge import find_nearest, read_base
from tests.support.postgres import PostgresServer


@pytest.fixture
def database(monkeypatch):
    if not (prefix := os.environ.get("TEST_PGVECTOR")):
        pytest.skip("TEST_PGVECTOR does not name an installation of PostgreSQL that has pgvector")
    monkeypatch.setenv("PATH", f"{prefix}/bin", prepend=os.pathsep)
    with PostgresServer() as server, server.database(empty=True) as settings:
        yield settings


@pytest.mark.postgres
@pytest.mark.databases("postgres")
def test_vectors_are_searched_in_the_database_and_follow_their_documents(embedded, home):
    embedded.add("garage", "The automobile is parked below.")
    embedded.add("clinic", "A physician sees patients.")
    assert embedded.find("car")[0] == "garage"

    embedded.add("garage", "A refund is paid here.")
    embedded.add("clinic", "An automobile for the nurses.")

    assert [embedded.find(query)[0] for query in ("car", "money")] == ["clinic", "garage"]
    with home.app.store.read() as db:
        assert db.exec_driver_sql("SELECT count(*) FROM knowledge_vectors").scalar() == 2
        find_nearest(db, read_base(db, home.key.organisation_id, "docs"), "meanings", bytes(16))
        scans = "SELECT pg_stat_get_xact_numscans(oid) FROM pg_class WHERE starts_with(relname, 'ix_vectors')"
        assert db.exec_driver_sql(scans).scalar_one() >= 1
    [index] = home.app.indexes._loaded.values()
    assert all(segment.vectors is None for segment in index.segments)
    assert embedded.client.delete(embedded.path).status_code == 204
