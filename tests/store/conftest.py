import pytest

from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app


@pytest.fixture
def options(tmp_path, database):
    return Settings(home=tmp_path / "home", **database)


@pytest.fixture
def store(options):
    with open_app(options) as app:
        yield app.store
