import logging
import os

import pytest

from tests.support.home import Home
from tests.support.remote import Remote
from tests.support.server import Command, Server


@pytest.fixture
def remote():
    with Remote() as remote:
        yield remote


@pytest.fixture
def home(request, tmp_path, remote, caplog):
    """`@pytest.mark.settings(...)` sets its options. An error in the log fails the test, unless expected."""
    marker = request.node.get_closest_marker("settings")
    with Home(tmp_path / "home", remote, **(marker.kwargs if marker else {})) as home:
        yield home
    logged = caplog.get_records("call") + caplog.records
    if not request.node.get_closest_marker("logs_errors"):
        assert not [record.getMessage() for record in logged if record.levelno >= logging.ERROR]


@pytest.fixture
def dagwright(tmp_path, remote):
    return Command(tmp_path, remote)


@pytest.fixture
def own_server(tmp_path, remote):
    """A server for a test that stops or kills it."""
    with Server(tmp_path, remote) as server:
        yield server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One server for many tests, so each names its workflows and its remote's paths for itself."""
    with Remote() as remote, Server(tmp_path_factory.mktemp("server"), remote) as server:
        yield server
        assert "Traceback" not in server.log.read_text()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("NO_SKIPS"):
        report.outcome, report.longrepr = (
            "failed",
            f"NO_SKIPS is set, and this test skipped: {report.longrepr}",
        )
    return report
