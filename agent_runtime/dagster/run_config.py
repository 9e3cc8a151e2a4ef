"""A run's input and variables as Dagster's run config, which its Launchpad shows and launches.

    resources:
      workflow:
        config:
          input_from_run: 0b6c...   # in place of `input`
          variables: {word: Hello}

Dagster reads a run's whole config each time that it lists the run. So a long value stays in the journal, and
the config names the run that has it.
"""

import json
import re
from collections.abc import Mapping

import dagster as dg

from agent_nodes.errors import DagwrightError, NotFoundError
from agent_nodes.values import Json, text_up_to
from agent_runtime.engine.app_context import AppContext
from definitions.compiler import RUNNER, SHOWN_CHARACTERS
from definitions.workflow import Version
from resources.dagster_bridge.run_log import can_store
from resources.store.records import RunValues
from resources.store.runs import read_run, read_values

# YAML takes these for line breaks, so they would not survive the Launchpad's editor.
UNICODE_LINE_BREAK = re.compile("[\x85\u2028\u2029]")

CONFIG_SCHEMA = {
    "input": dg.Field(dg.Any, default_value={}, description="The run's input."),
    "variables": dg.Field(dg.Permissive(), description="Variables that override the workflow's."),
    "input_from_run": dg.Field(
        str, is_required=False, description="The id of a run whose input to use, in place of `input`."
    ),
    "variables_from_run": dg.Field(
        str, is_required=False, description="The id of a run whose variables to use, in place of `variables`."
    ),
}


def run_config(input: Json, variables: Json = None, run_id: str | None = None) -> dict[str, Json]:
    """Return the config that starts a run with these values.

    A run request has no `run_id` yet, so its long input is left out until the run is projected.
    """
    config: dict[str, Json] = {}
    for name, value in ({"input": input} | ({"variables": variables} if variables else {})).items():
        if _fits_in_config(value):
            config[name] = value
        elif run_id:
            config[f"{name}_from_run"] = run_id
    return {"resources": {RUNNER: {"config": config}}}


def given_values(app: AppContext, version: Version, run: dg.DagsterRun) -> dict[str, Json]:
    """Return the `input` and the `variables` that a run was launched with. Either may be absent."""
    resources: Json = run.run_config.get("resources") or {}
    config: Mapping[str, Json] = (resources.get(RUNNER) or {}).get("config") or {}
    given = {}
    for name in ("input", "variables"):
        source_id = config.get(f"{name}_from_run")
        if source_id is not None and name in config:
            message = f'The config has both "{name}" and "{name}_from_run". Remove one of them.'
            raise DagwrightError("invalid_input", message)
        if source_id is not None:
            given[name] = getattr(_values_of(app, version, source_id, name), name)
        elif name in config:
            given[name] = config[name]
    return given


def _fits_in_config(value: Json) -> bool:
    if len(text_up_to(value, SHOWN_CHARACTERS)) >= SHOWN_CHARACTERS:
        return False
    return can_store(value) and not UNICODE_LINE_BREAK.search(json.dumps(value, ensure_ascii=False))


def _values_of(app: AppContext, version: Version, run_id: str, name: str) -> RunValues:
    with app.store.read() as db:
        try:
            return read_values(db, read_run(db, run_id, version.organisation_id).id)
        except NotFoundError:
            raise DagwrightError(
                "not_found",
                f'There is no run "{run_id}" to take the {name} from. It may have been deleted.'
                f' Replace "{name}_from_run" with "{name}".',
            ) from None
