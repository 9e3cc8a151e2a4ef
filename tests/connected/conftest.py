import pytest

from tests.connected.site import Provider, Site


@pytest.fixture
def site():
    with Site() as site:
        yield site


@pytest.fixture
def other_site():
    with Site() as site:
        yield site


@pytest.fixture
def provider(site):
    return Provider(site)
