"""The home's workflows as a Dagster code location, as docs/reference/dagster.md describes.

Another deployment runs these jobs with its own executor, so they cannot wait for decisions or child runs.
"""

import dagster as dg

from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.engine.app_context import AppContext
from dagwright.settings import read_settings


@dg.definitions
def definitions() -> dg.Definitions:
    return DagsterDeployment(AppContext(read_settings())).definitions()
