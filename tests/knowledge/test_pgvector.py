import os

import pytest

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
    [index] = home.app.indexes._loaded.values()
    assert all(segment.vectors is None for segment in index.segments)
    assert embedded.client.delete(embedded.path).status_code == 204
