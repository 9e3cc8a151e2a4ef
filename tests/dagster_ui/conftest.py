import pytest

from tests.dagster_ui.queries import DagsterUi


@pytest.fixture
def ui(server):
    return DagsterUi(server)


@pytest.fixture
def name(request):
    """A name that no other test of the shared server uses, and that is also its job's."""
    return "_".join("".join(c if c.isalnum() else " " for c in request.node.name).split()[1:])[-100:]
