"""The home's workflows as a Dagster code location, as docs/reference/dagster.md describes.

Another deployment runs these jobs with its own executor, so they cannot wait for decisions or child runs.
"""

import dagster as dg

from agent_runtime.dagster.deployment import DagsterDeployment
from agent_runtime.services.app import open_app
from dagwright.settings import read_settings


@dg.definitions
def definitions() -> dg.Definitions:
    return DagsterDeployment(open_app(read_settings())).definitions()
