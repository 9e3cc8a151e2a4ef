import pytest

from tests.access.site import Site, ok
from tests.knowledge.bases import Base, EmbeddingServer


@pytest.fixture
def site(home, api):
    return Site(home, api)


@pytest.fixture
def base(site):
    return Base(site.operator)


@pytest.fixture
def embeddings():
    with EmbeddingServer() as server:
        yield server


@pytest.fixture
def embedded(site, embeddings):
    ok(site.operator.put("/api/models/meanings", json=embeddings.entry))
    return Base(site.operator, embedding_model="meanings")
