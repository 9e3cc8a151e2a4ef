import pytest

from tests.access.conftest import site  # noqa: F401
from tests.access.site import ok
from tests.chat.chatting import chat, visit


@pytest.fixture
def open_chat(site):  # noqa: F811
    """Publishes a chat, and returns a visitor to it."""

    def open_chat(*nodes, **options):
        ok(site.publish(site.operator, chat(*nodes, **options)))
        return visit(site)

    return open_chat
