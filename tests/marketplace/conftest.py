import pytest

from tests.access.site import Site
from tests.conftest import DATABASE, new_database
from tests.marketplace.market import Market
from tests.support.home import Home, copy_blank_home
from tests.support.remote import Remote, echo_last_message


@pytest.fixture(scope="module")
def shared_site(request, tmp_path_factory, blank_home, api):
    """Its runs are projected into Dagster only if the module sets `WITH_DAGSTER`."""
    folder = tmp_path_factory.mktemp("market") / "home"
    if DATABASE == "sqlite":
        copy_blank_home(blank_home, folder)
    with_dagster = getattr(request.module, "WITH_DAGSTER", False)
    with (
        new_database(request, DATABASE) as database,
        Remote() as remote,
        Home(folder, remote, with_dagster=with_dagster, **database) as home,
    ):
        yield Site(home, api)


@pytest.fixture
def market(shared_site):
    remote = shared_site.home.remote
    remote.requests.clear()
    remote.gates.clear()
    remote.model = echo_last_message
    shared_site.api.state.app = shared_site.home.app
    return Market(shared_site)
