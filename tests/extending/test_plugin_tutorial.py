"""The package of docs/how-to/write-a-plugin.md, built, installed and found by its entry points."""

import ast
import re
import subprocess
import sys
from dataclasses import fields, is_dataclass

import pytest
from playwright.sync_api import expect

import dagwright
from tests.extending.manual import ROOT, files_shown
from tests.support.browser import browser_page
from tests.support.remote import Remote
from tests.support.server import KEY, Server
from tests.support.waiting import until
from tests.web.editor_page import EditorPage

PACKAGE = ROOT / "examples" / "plugin"
MODULES = sorted(PACKAGE.glob("dagwright_uptime/[a-z]*.py"))


def test_the_page_shows_the_package_as_it_is():
    files = [PACKAGE / "pyproject.toml", PACKAGE / "watch.yaml", *MODULES]
    shown = files_shown("write-a-plugin.md")

    assert shown == {str(file.relative_to(PACKAGE)): file.read_text() for file in files}


def test_the_package_imports_only_public_names():
    nodes = [node for file in MODULES for node in ast.walk(ast.parse(file.read_text()))]
    taken = {(n.module, name.name) for n in nodes if isinstance(n, ast.ImportFrom) for name in n.names}
    whole = {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}

    assert {name for module, name in taken if module == "dagwright"} <= set(dagwright.__all__)
    others = whole | {module for module, _ in taken} - {"dagwright"}
    assert others == {"typing", "pydantic", "httpx2", "dagwright_uptime.probe"}


def test_the_page_names_the_whole_surface_and_what_it_promises_is_there():
    page = (ROOT / "docs/reference/plugins.md").read_text()
    for_clients = {"ApiError", "Client", "DagwrightError"}
    tables = dict(re.findall(r"^\| `(\w+)` \| Meaning \|\n.*\n((?:\|.*\n)+)", page, re.MULTILINE))

    assert {name for name in dagwright.__all__ if not re.search(rf"\b{name}\b", page)} <= for_clients
    assert set(tables) == {"Step", "ToolContext", "Feed", "Connection"}
    for name, rows in tables.items():
        owner = getattr(dagwright, name)
        members = {*dir(owner), *(field.name for field in (fields(owner) if is_dataclass(owner) else ()))}
        promised = re.findall(r"(?:^|, )`(\w+)", "\n".join(re.findall(r"^\| (.*?) \|", rows, re.M)), re.M)
        assert set(promised) <= members


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    install = ["-m", "uv", "pip", "install", "--offline", "--no-cache", "--no-deps", "--no-build-isolation"]
    where = ["--python", sys.executable, "--target", folder / "site"]
    subprocess.run([sys.executable, *install, *where, PACKAGE], check=True)
    with Remote() as remote:
        server = Server(folder, remote)
        server.command.env["PYTHONPATH"] = str(folder / "site")
        with server:
            yield server
    assert "Traceback" not in server.log.read_text()


def publish(server, folder, name, every_seconds):
    """The tutorial's workflow. Its trigger watches the path `name`, and its tool `name/tool`."""
    text = (PACKAGE / "watch.yaml").read_text().replace("every_seconds: 5", f"every_seconds: {every_seconds}")
    for path in (f"{name}/tool", name):
        text = text.replace("http://127.0.0.1:8000/", f"{server.remote.url}/{path}", 1)
    (folder / "watch.yaml").write_text(text)
    assert server.client.publish(name, folder / "watch.yaml").warnings == []


def test_an_outage_starts_one_run_whose_node_suspends_until_the_site_is_back(server, tmp_path):
    remote = server.remote
    remote.fail("shop", 503, 503, 503)
    remote.fail("shop/tool", 503, 502)

    publish(server, tmp_path, "shop", 0.2)
    until(lambda: len(remote.calls("shop")) > 4)

    [started] = until(lambda: server.http.get("/api/runs", params={"workflow": "shop"}).json()["items"])
    run = server.client.wait(started["id"])
    assert (run.started_via, run.input) == ("outage", {"up": False, "status": 503})
    assert run.output == "The shop is back, with status 200."
    steps = [event.data for event in server.client.stream(run.id) if event.kind == "step"]
    assert "waiting" in [step["status"] for step in steps if step["node"] == "recover"]
    assert len(remote.calls("shop/tool")) == 3


@pytest.mark.browser
def test_the_editor_offers_the_node_with_a_form(server, tmp_path):
    publish(server, tmp_path, "drawn", 60)

    with browser_page(server.url) as page:
        page.request.post("/sign-in", form={"token": KEY}, max_redirects=0)
        editor = EditorPage(page, "drawn").open()
        expect(editor.button("Add Poll")).to_be_visible()
        editor.select("recover")
        expect(editor.panel).to_contain_text("The pause between two calls.")
        editor.field("Until").fill("$.output.status == 200")
        editor.field("Most calls").fill("7")

        edited = editor.saved()["nodes"][1]
        assert (edited["until"], edited["most_calls"]) == ("$.output.status == 200", 7)
        expect(editor.validation).to_have_text("No problems")
