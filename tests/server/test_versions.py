import json

import pytest

from agent_nodes.limits import Limits
from agent_runtime.services.library import put_library_entry
from agent_runtime.services.workflows.publishing import check_workflow, restore_version, store_version
from definitions.reader import Source, read_source
from tests.server.replies import refusal
from tests.support.building import chain, node, output

AWKWARD = {
    "long": 2**70 + 1,
    "whole": 1.0,
    "texts": ["no", "1e3", "12:30", "", " a\r\nb\n\n", "я: #"],
    "<<": None,
}
FILE = "\ufeff# Kept.\r\nname: elsewhere\r\nnodes:\r\n  - {id: start, type: trigger}\r\n"


def test_history_is_paged_newest_first_and_restoring_adds_to_it(server, name):
    for value in "abc":
        server.publish(chain(output(value=value)), name)

    restored = server.http.post(f"/api/workflows/{name}/versions/1/restore").json()

    first = server.http.get(f"/api/workflows/{name}/versions?limit=3").json()
    rest = server.http.get(f"/api/workflows/{name}/versions?cursor={first['next']}").json()
    listed = [(each["version"], each["is_current"], each["key"]) for each in first["items"] + rest["items"]]
    assert listed == [(number, number == 4, "operator") for number in (4, 3, 2, 1)]
    assert restored["version"] == 4
    assert server.client.wait(server.client.start(name).id).output == "a"
    assert refusal(server.http.post(f"/api/workflows/{name}/versions/9/restore"))[0] == 404


def test_a_restored_version_keeps_its_folder_and_its_copies_from_the_library(home, tmp_path):
    (tmp_path / "tools.py").write_text("def greet() -> str:\n    return 'hello'\n")
    put_library_entry(home.app, home.key, "agent", "helper", Source.of({"instructions": "Old."}))
    tools = {"greet": {"kind": "python", "function": "tools.py:greet"}}
    source = Source.of(
        chain(node("a", "tool", tool="greet"), node("b", "agent", agent="helper"), tools=tools)
    )
    source.document["variables"] = {"remote": ""}
    checked = check_workflow(home.app, home.key, source, file=tmp_path / "flow.yaml")
    old = store_version(home.app, home.key, checked, publish=True)
    put_library_entry(home.app, home.key, "agent", "helper", Source.of({"instructions": "New."}))
    home.publish(chain())

    restore_version(home.app, home.key, "flow", 1)

    new = home.app.version(old.id + 2)
    assert (new.number, new.folder, new.borrowed) == (3, tmp_path, {("agent", "helper")})
    assert new.workflow.document == old.workflow.document


@pytest.mark.parametrize("format", ["yaml", "json"])
def test_an_exported_file_is_the_same_version_when_published_again(server, name, format):
    server.publish(chain(variables={"awkward": AWKWARD}), name)

    file = server.http.get(f"/api/workflows/{name}/file?format={format}").content

    assert json.dumps(read_source(file, Limits()).checked()["variables"]["awkward"]) == json.dumps(AWKWARD)
    assert server.http.put(f"/api/workflows/{name}", content=file).json()["version"] == 1


def test_an_import_keeps_comments_and_replaces_a_draft_only_when_told_to(server, name):
    def draft(format="yaml"):
        return server.http.get(f"/api/workflows/{name}/file?draft=true&format={format}")

    server.http.post("/api/imports", json={"text": FILE, "name": name}).raise_for_status()
    again = {"text": '{"nodes": []}', "name": name}

    assert refusal(server.http.post("/api/imports", json=again)) == (409, "name_taken")
    assert draft().text == f"# Kept.\nname: {name}\nnodes:\n  - {{id: start, type: trigger}}\n"
    assert draft("json").json() == {"name": name, "nodes": [{"id": "start", "type": "trigger"}]}
    server.http.post("/api/imports", json=again | {"replace": True}).raise_for_status()
    assert draft().text == "nodes: []\n"


def test_a_definition_without_a_name_is_called_after_its_file(server):
    reply = server.http.post("/api/imports", json={"text": "nodes: []", "default_name": "my flow (copy)"})

    assert reply.json()["name"] == "my-flow-copy"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("- a list", "not a workflow"),
        ("kind: api", "not a workflow"),
        ('{"nodes": [],\n}', "Line 2"),
        ("nodes: []\nnodes: []", "already given"),
        ("nodes: []", 'no "name"'),
        ("name: a/b\nnodes: []", "not a name"),
    ],
)
def test_what_cannot_be_imported_is_refused_with_its_cause(server, text, cause):
    reply = server.http.post("/api/imports", json={"text": text})

    assert reply.status_code == 422
    assert cause in reply.json()["error"]["message"]
