"""What the fork server does once, so that no fork has to. See `forking.py`."""

import gc
import pkgutil
import threading
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

PACKAGES = ("agent_nodes", "agent_runtime", "definitions", "resources", "sensors", "ui_extensions")
# What a fork would import later. Not `dagwright.cli`, which looks at its terminal when it is imported.
ON_FIRST_USE = (
    "alembic.command",
    "dagster_webserver.app",
    "dagwright.client",
    "dagwright.settings",
    "openai.resources.chat",
    "pydantic_ai.models.openai",
    # multiprocessing runs the tests' main script again in each fork.
    "pytest",
    "rich.status",
    "rich.table",
    "tests.support.forking",
    "typer",
    "uvicorn.protocols.http.auto",
    "uvicorn.protocols.websockets.auto",
)


def import_the_product():
    for package in PACKAGES:
        for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
            # Alembic runs these files itself.
            if ".migrations." not in module.name:
                import_module(module.name)
    for name in ON_FIRST_USE:
        import_module(name)


def fill_caches():
    """Run a workflow, which builds the parsers, loads the plugins and compiles the usual SQL statements."""
    from tests.support.building import chain, transform
    from tests.support.home import Home
    from tests.support.remote import Remote
    from tests.support.statement_cache import share_compiled_statements

    share_compiled_statements()
    with TemporaryDirectory() as folder, Remote() as remote, Home(Path(folder), remote) as home:
        home.start(chain(transform("text", "{{ input }}"))).parked()


def build_the_routes():
    """Each fork gets its own copy of the routes, which take most of a server's start."""
    from ui_extensions import app
    from ui_extensions.access.rules import Rulebook

    api = app.build_api()
    Rulebook(api)
    app.build_api = lambda: api


gc.disable()
import_the_product()
fill_caches()
build_the_routes()
# A fork would inherit the thread's locks, and its pool would wait for a thread that is not there.
assert threading.active_count() == 1, threading.enumerate()
gc.freeze()
gc.enable()
