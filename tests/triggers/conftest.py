import re

import httpx2
import pytest

from tests.support.triggers import Daemons, listening


@pytest.fixture
def name(request):
    """A name that no other test of the shared server uses, and that is also its job's."""
    return re.sub(r"[\W_]+", "_", request.node.name.removeprefix("test_"), flags=re.ASCII).strip("_")[-100:]


@pytest.fixture(scope="session")
def sender():
    """Another system, which has no key."""
    with httpx2.Client(timeout=60) as http:
        yield http


@pytest.fixture
def listener(home):
    with listening(home):
        yield


@pytest.fixture
def daemons(home, with_dagster):
    with Daemons(home) as daemons:
        yield daemons
