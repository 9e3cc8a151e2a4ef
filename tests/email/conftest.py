import pytest
from starlette.testclient import TestClient

from tests.email.office import Office
from tests.support.mail import Dovecot, Inbox, Smtp, mailbox
from tests.support.triggers import listening
from ui_extensions.access.gate import Gate


@pytest.fixture(scope="module")
def dovecot():
    with Dovecot() as dovecot:
        yield dovecot


@pytest.fixture
def inbox(dovecot):
    return Inbox(dovecot)


@pytest.fixture
def smtp():
    with Smtp() as smtp:
        yield smtp


@pytest.fixture
def office(home, inbox, smtp):
    """Has the connection `office` to both servers, and listens."""
    office = Office(home)
    office.connect(mailbox(inbox, smtp))
    with listening(home):
        yield office


@pytest.fixture
def outbox(home, smtp):
    """Has the connection `office`, which only sends."""
    office = Office(home)
    office.connect(mailbox(smtp))
    return office


@pytest.fixture
def visitor(home, api):
    """A browser that is not signed in, at the server's own gate."""
    api.state.app = home.app
    web = Gate(api, home.app, api)
    return TestClient(web, base_url=home.app.link(""), headers={"Accept": "text/html"})
