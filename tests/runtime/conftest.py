import pytest

from agent_runtime.engine import driver


@pytest.fixture(autouse=True)
def park_soon(monkeypatch):
    """A waiting run is let go of almost at once, so most waits here are resumed from the store."""
    monkeypatch.setattr(driver, "LINGER_SECONDS", 0.05)
