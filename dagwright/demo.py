"""What `dagwright demo` adds to a server: examples, a service for them, the manual and a scripted model."""

import asyncio
import runpy
import shlex
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from http.server import ThreadingHTTPServer
from importlib.resources import files
from pathlib import Path

from agent_nodes.limits import Limits
from agent_runtime.engine.app_context import AppContext
from agent_runtime.engine.intake import Start, choose_version, start_run
from agent_runtime.engine.models import has_scripted_default
from agent_runtime.services import knowledge
from agent_runtime.services.runs import list_runs
from agent_runtime.services.triggers import list_triggers
from agent_runtime.services.workflows.publishing import check_workflow, store_version
from definitions.reader import Source, read_source
from resources.models.config import ModelConfig

EXAMPLES = Path(__file__).parent / "examples"
MANUAL = Path(str(files("ui_extensions") / "manual"))
FIRST_RUNS = ("triage", "intake")
CHAT = "ask-the-manual"
WITH_SOURCES = """{{ input }}
{% for passage in nodes.search.output.items %}
- {{ passage.document }} [{{ passage.number }}]{% else %}
(None.){% endfor %}"""
"""The chat's reply under the scripted model, whose fixed text cannot have the passages' numbers."""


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
        if file.stem == CHAT and has_scripted_default(app, key.organisation_id):
            *nodes, output = source.document["nodes"]
            source = Source.of(source.document | {"nodes": [*nodes, output | {"value": WITH_SOURCES}]})
        store_version(app, key, check_workflow(app, key, source, file=file), publish=True)
    if not any(not run.has_ended for run in list_runs(app, key).items):
        for name in FIRST_RUNS:
            version = choose_version(app, key.organisation_id, name)
            start_run(
                app, key, Start(version, (version.workflow.input_schema or {})["examples"][0], "manual")
            )


def add_manual(app: AppContext) -> None:
    """Fill the knowledge base "manual", with one run for all the pages that are new or have changed."""
    key = app.operator()
    if not any(base.name == "manual" for base in knowledge.list_bases(app, key).items):
        knowledge.put_base(app, key, "manual", knowledge.KnowledgeSettings(description="Dagwright's manual"))
    documents = knowledge.list_documents(app, key, "manual").items
    indexed = {each.name: each.file.file for each in documents if each.status == "ready"}
    names = sorted(path.relative_to(MANUAL).as_posix() for path in MANUAL.rglob("*.md"))
    store = app.files(key.organisation_id)
    with asyncio.Runner() as loop:
        pages = [loop.run(store.put((MANUAL / name).read_bytes(), name, "")) for name in names]
    if changed := [{"file": page.model_dump()} for page in pages if indexed.get(page.name) != page.file]:
        version = choose_version(app, key.organisation_id, "index-the-manual")
        start_run(app, key, Start(version, {"documents": changed}, "manual"))


def directions(app: AppContext) -> str:
    [chat] = list_triggers(app, app.operator(), CHAT)
    lines = [
        "\nSign in with the link above. Then:",
        f'  {app.link("/inbox")}      a run of "intake" waits for your decision',
        f"  {chat.url}  ask the manual a question",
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
