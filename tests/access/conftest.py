from functools import partial

import pytest
from argon2 import PasswordHasher
from argon2.profiles import CHEAPEST

from resources import access
from tests.access.site import Site


@pytest.fixture
def site(home, api, monkeypatch):
    # Still Argon2, at its lowest cost. The tests that start a server use the real one.
    monkeypatch.setattr(access, "PasswordHasher", partial(PasswordHasher.from_parameters, CHEAPEST))
    return Site(home, api)
