import pytest

from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.settings import Settings


@pytest.fixture
def options(tmp_path, database):
    return Settings(home=tmp_path / "home", **database)


@pytest.fixture
def store(options):
    with AppContext(options) as app:
        yield app.store
