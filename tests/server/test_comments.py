"""Comments stay with a workflow or a library entry, however it comes in and goes out."""

import pytest

from agent_nodes.limits import Limits
from agent_runtime.services.workflows.drafts import open_draft, store_text
from agent_runtime.services.workflows.publishing import check_workflow, store_version
from definitions.editing import edited_yaml
from definitions.reader import read_source

TEXT = """\
# Agreed with Finance.
nodes:
  - {id: start, type: trigger}  # By hand only.
  - {id: end, type: output}
edges:
  - {source: start, target: end}
"""


def test_a_published_file_keeps_its_comments_through_export_and_restore(server, name):
    def put(text):
        return server.http.put(f"/api/workflows/{name}", content=text).json()["version"]

    def exported():
        return server.http.get(f"/api/workflows/{name}/file").text

    put("\ufeff" + TEXT.replace("\n", "\r\n"))
    assert exported() == TEXT.replace("nodes:", f"name: {name}\nnodes:")
    assert put(TEXT.replace("Finance", "Legal")) == 1
    assert put(server.http.get(f"/api/workflows/{name}/file?format=json").text) == 1
    put(f"description: Second\n{TEXT}")

    server.http.post(f"/api/workflows/{name}/versions/1/restore").raise_for_status()

    assert server.http.get(f"/api/drafts/{name}").json()["text"] == TEXT.replace("Finance", "Legal")
    assert "# Agreed with Legal." in exported()
    assert put(exported()) == 3


def test_running_a_draft_leaves_the_comments_of_the_published_version(home):
    checked = check_workflow(home.app, home.key, read_source(TEXT.encode(), Limits()), name="flow")
    store_version(home.app, home.key, checked, publish=True)

    store_text(home.app, home.key, "flow", f"{TEXT}# A whim.\n")

    assert open_draft(home.app, home.key, "flow").published_text == TEXT


def test_an_export_holds_both_the_comments_and_the_copies_from_the_library(server, name):
    server.http.put(f"/api/agents/{name}", content="# Be brief.\ninstructions: Help.\n")
    text = TEXT.replace("type: output}", f"type: output}}\n  - {{id: ask, type: agent, agent: {name}}}")
    server.http.put(f"/api/workflows/{name}", content=f"{text}  - {{source: start, target: ask}}\n")

    exported = server.http.get(f"/api/workflows/{name}/file").text

    assert "# By hand only." in exported
    assert read_source(exported.encode(), Limits()).document["agents"] == {name: {"instructions": "Help."}}
    assert server.http.get(f"/api/agents/{name}?format=yaml").text == "# Be brief.\ninstructions: Help.\n"


@pytest.mark.parametrize(
    "text",
    [
        "name: old # kept\n",
        '"name": >-\n  old\n# kept',
        "---\n# kept\nagents:\n    own: {}\n...\n",
        "agents: {own: {}} # kept\n---\n",
        "agents: {} # kept\n",
        "  # kept \U0001f600\n  agents:\n    own: &own {}\n",
        "{agents: {own: {}}, # kept\n name: old}",
    ],
)
def test_a_name_and_entries_are_written_into_yaml_of_any_style(text):
    written = read_source(text.encode(), Limits()).document
    agents = written.get("agents", {}) | {"added": {"instructions": "One,\n  # two\n"}}
    wanted = written | {"name": "new", "agents": agents, "tools": {"t": {"kind": "http"}}}

    edited = edited_yaml(text, wanted, Limits())

    assert "# kept" in edited
    assert read_source(edited.encode(), Limits()).checked() == wanted
