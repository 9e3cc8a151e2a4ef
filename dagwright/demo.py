"""What `dagwright demo` adds to a server: the examples, a service for them to call, and a scripted model."""

import runpy
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.server import ThreadingHTTPServer
from pathlib import Path

from agent_nodes.limits import Limits
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import Start, choose_version, start_run
from agent_runtime.services.runs import list_runs
from agent_runtime.services.workflows.publishing import check_workflow, store_version
from definitions.reader import read_source
from resources.models.config import ModelConfig

EXAMPLES = Path(__file__).parent / "examples"
FIRST_RUNS = ("triage", "intake")


def scripted_model(limits: Limits) -> ModelConfig:
    script = read_source((EXAMPLES / "support" / "scripted-model.yaml").read_bytes(), limits)
    return ModelConfig.model_validate(script.checked())


@contextmanager
def customer_service() -> Iterator[str]:
    """Serve the examples' customer records, on the port that the examples name if it is free."""
    crm = runpy.run_path(str(EXAMPLES / "support" / "crm.py"))
    try:
        server = ThreadingHTTPServer(("127.0.0.1", crm["PORT"]), crm["Customers"])
    except OSError:
        server = ThreadingHTTPServer(("127.0.0.1", 0), crm["Customers"])
    with server:
        threading.Thread(target=server.serve_forever, name="crm", daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def set_up(app: AppContext, crm_url: str) -> None:
    key = app.operator()
    for file in sorted(EXAMPLES.glob("*.yaml")):
        source = read_source(file.read_bytes(), app.settings)
        if "crm" in (variables := source.document.get("variables", {})):
            source = replace(source, document=source.document | {"variables": variables | {"crm": crm_url}})
        store_version(app, key, check_workflow(app, key, source, file=file), publish=True)
    if not any(not run.has_ended for run in list_runs(app, key).items):
        for name in FIRST_RUNS:
            version = choose_version(app, key.organisation_id, name)
            start_run(
                app, key, Start(version, (version.workflow.input_schema or {})["examples"][0], "manual")
            )


def directions(app: AppContext) -> str:
    lines = [
        "\nSign in with the link above. Then:",
        f'  {app.link("/inbox")}      a run of "intake" waits for your decision',
        f"  {app.link('/workflows')}  open an example in the editor, change it and run it",
        f"  {app.link('/runs')}       follow a run step by step, or see it in Dagster",
        f'  {app.link("/dagster/automation")}  the schedule and the sensor of "front-desk"\n',
        f"For commands on this demo's home: export DAGWRIGHT_HOME={shlex.quote(str(app.folder))}",
    ]
    if app.settings.model is None:
        lines += [
            "\nThe model is scripted: its replies were written beforehand. For a real one, start again with",
            "  DAGWRIGHT_MODEL=openai:gpt-6.1-sol OPENAI_API_KEY=...",
            "  DAGWRIGHT_MODEL=anthropic:claude-sonnet-5-5 ANTHROPIC_API_KEY=...",
            "  DAGWRIGHT_MODEL=llama3.2 DAGWRIGHT_MODEL_BASE_URL=http://127.0.0.1:11434/v1",
        ]
    return "\n".join(lines)
