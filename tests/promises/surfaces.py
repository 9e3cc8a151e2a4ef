"""The public surface as it is now. docs/reference/compatibility.md says what belongs to it."""

import re
import time
import tomllib
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args, get_origin

from prometheus_client import CollectorRegistry
from typer.main import get_command

from agent_nodes import plugins
from agent_runtime.engine.settings import Settings
from agent_runtime.services.app import open_app
from agent_runtime.services.library import entry_schemas
from dagwright.cli import cli
from dagwright.testing.format import CaseFile
from definitions.format import workflow_schema
from resources.monitoring.metrics import HomeMetrics, ProcessMetrics
from tests.manual.pages import ROOT
from tests.promises.python_surface import python, shape
from tests.promises.shapes import record, surface
from ui_extensions.app import build_api
from ui_extensions.pages.web_app import INTERNAL


@cache
def openapi():
    return build_api().openapi()


def routes():
    promises = {
        f"{method.upper()} {re.sub(r'{[^}]*}', '*', path)}": _route(route)
        for path, methods in openapi()["paths"].items()
        for method, route in methods.items()
        if INTERNAL not in route.get("tags", ())
    }
    return surface(promises, openapi()["components"]["schemas"])


def _route(route):
    takes, required = {}, []
    for number, parameter in enumerate(route.get("parameters", ()), 1):
        name = f"{parameter['in']} {number if parameter['in'] == 'path' else parameter['name']}"
        takes[name] = parameter["schema"]
        required += [name] if parameter.get("required") else []
    if body := route.get("requestBody"):
        takes["body"] = _content(body)
        required += ["body"] if body.get("required") else []
    gives = {status: _content(reply) for status, reply in route["responses"].items()}
    return {"takes": record(takes, required), "gives": record(gives)}


def _content(part):
    return record({kind: body.get("schema", {}) for kind, body in part.get("content", {}).items()})


def workflow_file():
    return _documents({"workflow": workflow_schema()})


def case_file():
    return _documents({"test": CaseFile.model_json_schema()})


def models_and_connections():
    entries = entry_schemas()
    return _documents({"model": entries.model, **entries.connection})


def _documents(schemas):
    definitions = {name: shape for each in schemas.values() for name, shape in each.pop("$defs", {}).items()}
    return surface({name: {"takes": schema} for name, schema in schemas.items()}, definitions)


@cache
def command_tree():
    """Return each command and group by its words, such as "dagwright runs show"."""

    def below(words, command):
        yield words, command
        for name, inner in getattr(command, "commands", {}).items():
            yield from below(f"{words} {name}", inner)

    return dict(below("dagwright", get_command(cli)))


def commands():
    return surface({words: {"takes": _options(command)} for words, command in command_tree().items()})


def _options(command):
    takes, required = {}, []
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    for parameter in command.params:
        is_argument = parameter in arguments
        names = [f"argument {arguments.index(parameter) + 1}"] if is_argument else parameter.opts
        takes |= dict.fromkeys([*names, *parameter.secondary_opts], _option(parameter))
        required += names[:1] if parameter.required else []
    return record(takes, required)


def _option(parameter):
    hint = parameter.type_descriptor.annotation
    is_repeated = get_origin(hint) is list
    hint = get_args(hint)[0] if is_repeated else hint
    facts = {"minimum": parameter.min, "maximum": parameter.max}
    if isinstance(parameter.default, str | int | float):
        facts["default"] = parameter.default
    one = {"type": "str"} if hint is Path else shape(hint)
    one |= {key: value for key, value in facts.items() if value is not None}
    return {"anyOf": [one, {"type": "array", "items": one}]} if is_repeated else one


def settings():
    fields = Settings.model_json_schema()["properties"]
    return surface({f"DAGWRIGHT_{name.upper()}": {"takes": field} for name, field in fields.items()})


def entry_points():
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
    return surface({group: {"takes": {"enum": sorted(ours[group])}} for group in plugins.BASES})


def metrics():
    registry = CollectorRegistry()
    of_process = vars(ProcessMetrics(registry)).values()
    # A metric with labels has no sample until it has counted something.
    labels = {each.describe()[0].name: each._labelnames for each in of_process}
    with TemporaryDirectory() as folder, open_app(Settings(home=folder)) as app:
        of_home = list(HomeMetrics(app.store, app.presence, time.time).collect())
    labels |= {each.name: each.samples[0].labels for each in of_home}
    return surface(
        {
            each.name: {"gives": record({label: {} for label in labels[each.name]}) | {"type": each.type}}
            for each in [*registry.collect(), *of_home]
            if each.name in labels
        }
    )


FILES = (workflow_file, case_file, models_and_connections)
SURFACES = {
    read.__name__: read for read in (routes, *FILES, commands, python, settings, entry_points, metrics)
}
