"""A home that lasts for one case, so that no case sees another's runs or threads, or touches the user's."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from agent_nodes.limits import Limits
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app


@contextmanager
def scratch_home(limits: Limits, **given: Any) -> Iterator[AppContext]:
    """It keeps only the limits of the user's settings, so knows no real model. `given` is `Engine`'s."""
    with TemporaryDirectory(prefix="dagwright-test-") as folder:
        kept = {name: getattr(limits, name) for name in Limits.model_fields}
        options = Settings(home=Path(folder), shutdown_grace_seconds=0, **kept)
        options.store_file.write_bytes(_empty_store())
        with open_app(options, **given) as app:
            yield app


@cache
def _empty_store() -> bytes:
    """Migrating a new store takes longer than most cases do."""
    with TemporaryDirectory(prefix="dagwright-test-") as folder:
        options = Settings(home=Path(folder))
        with open_app(options):
            pass
        return options.store_file.read_bytes()
