"""What the fork server imports before it forks. See `forking.py`."""

import gc
import pkgutil
from importlib import import_module

PACKAGES = ("agent_nodes", "agent_runtime", "definitions", "resources", "sensors", "ui_extensions")
# The product imports these on first use.
LIBRARIES = ("alembic.command", "dagster_webserver.app", "openai.resources.chat", "pydantic_ai.models.openai")

gc.disable()
# Not the package `dagwright.cli`, which looks at its terminal and environment when it is imported.
for package in PACKAGES:
    for module in pkgutil.walk_packages(import_module(package).__path__, f"{package}."):
        # Alembic runs these files itself.
        if ".migrations." not in module.name:
            import_module(module.name)
for library in (*LIBRARIES, "dagwright.client", "typer"):
    import_module(library)
gc.freeze()
gc.enable()
