import pytest

from tests.support.telegram import Telegram
from tests.support.triggers import listening
from tests.telegram.bots import connect


@pytest.fixture
def telegram():
    with Telegram() as telegram:
        yield telegram
    assert not telegram.broken


@pytest.fixture
def bot(telegram, home):
    """The stand-in as the home's connection `bot`, with the home listening."""
    connect(home, telegram)
    with listening(home):
        yield telegram
