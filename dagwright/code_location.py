"""The home's workflows as a Dagster code location, which docs/reference/dagster.md adds to a workspace.

Another deployment runs these jobs with its own executor, so they cannot wait for decisions or child runs.
"""

import dagster as dg

from agent_runtime.engine import Engine
from agent_runtime.in_dagster.side import DagsterSide
from dagwright.settings import read_settings


@dg.definitions
def definitions() -> dg.Definitions:
    return DagsterSide(Engine(read_settings())).definitions()
