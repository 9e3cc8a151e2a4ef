import pytest

from tests.server.replies import refusal
from tests.web.editor_page import parsed

TEXT = """\
# Passes its input on.
nodes:
  - {id: start, type: trigger}
  - {id: done, type: output}
edges:
  - {source: start, target: done}
"""


@pytest.fixture
def http(server):
    return server.http


def test_a_draft_is_any_text_and_changes_only_from_the_revision_that_was_seen(http, name):
    url = f"/api/drafts/{name}"
    assert parsed(http.get(url).json()["text"])["nodes"] == [{"id": "start", "type": "trigger"}]

    first = http.put(url, json={"text": "\ufeffnodes: [\r\n\x00"}).json()["revision"]
    assert http.get(url).json()["text"] == "nodes: [\n\x00"
    assert name in [draft["name"] for draft in http.get("/api/drafts").json()["items"]]
    assert http.get(f"/api/workflows/{name}").status_code == 404
    assert refusal(http.put(url, json={"text": "mine"})) == (409, "draft_changed")

    assert http.delete(url, params={"revision": first}).status_code == 204
    second = http.put(url, json={"text": "another"}).json()["revision"]
    assert http.put(url, json={"text": "another"}).json()["revision"] == second
    assert refusal(http.put(url, json={"text": "mine", "revision": first})) == (409, "draft_changed")
    assert refusal(http.delete(url, params={"revision": first})) == (409, "draft_changed")
    assert refusal(http.put(url, json={"text": "x" * 6_000_000, "revision": second}))[1] == "limit_exceeded"
    assert http.get(url).json()["text"] == "another"


def test_publishing_ends_the_draft_keeps_its_comments_and_stops_those_who_have_not_seen_it(http, name):
    url = f"/api/drafts/{name}"
    assert http.post(f"{url}/publish", json={"text": "nodes: []"}).status_code == 422
    assert http.post(f"{url}/versions", json={"text": f"{TEXT}description: Tried"}).json() == {"version": 1}
    assert http.post(f"{url}/publish", json={"text": TEXT}).json() == {"version": 2}

    opened = http.get(url).json()
    assert (opened["text"], opened["revision"], opened["base_version"]) == (TEXT, None, 2)
    assert refusal(http.put(url, json={"text": "old"})) == (409, "version_published")
    assert refusal(http.post(f"{url}/publish", json={"text": TEXT})) == (409, "version_published")


def test_a_version_opens_without_what_it_borrowed_from_the_library(http, name):
    http.put(f"/api/agents/{name}", json={"instructions": "Be kind."}).raise_for_status()
    definition = parsed(TEXT) | {"name": name, "prompts": {"own": {"message": "Hi"}}}
    definition["nodes"].append({"id": "ask", "type": "agent", "agent": name})
    definition["edges"].append({"source": "start", "target": "ask"})
    http.put(f"/api/workflows/{name}", json=definition).raise_for_status()

    text = http.get(f"/api/drafts/{name}").json()["text"]

    assert parsed(text) == definition
    again = http.post(f"/api/drafts/{name}/publish", json={"text": text, "base_version": 1})
    assert again.json() == {"version": 1}


def test_a_version_with_a_python_tool_keeps_its_folder_when_a_text_is_published(server, http, tmp_path):
    (tmp_path / "sums.py").write_text("def double(n: int) -> int:\n    return 2 * n\n")
    (tmp_path / "doubling.yaml").write_text(
        'tools: {double: {kind: python, function: "sums.py:double"}}\n'
        "nodes: [{id: start, type: trigger}, {id: sum, type: tool, tool: double}, {id: done, type: output}]\n"
        "edges: [{source: start, target: sum}, {source: sum, target: done}]\n"
    )
    server.command("publish", str(tmp_path / "doubling.yaml"))
    text = http.get("/api/drafts/doubling").json()["text"] + "description: Doubles.\n"

    http.post("/api/drafts/doubling/publish", json={"text": text, "base_version": 1}).raise_for_status()

    run = http.post("/api/workflows/doubling/runs?wait=50", json={"input": {"n": 4}}).json()
    assert (run["version"], run["output"]) == (2, 8)

    assert http.put("/api/workflows/doubling", content=text + "variables: {a: 1}").json()["warnings"] == []
    run = http.post("/api/workflows/doubling/runs?wait=50", json={"input": {"n": 5}}).json()
    assert (run["version"], run["output"]) == (3, 10)

    (warning,) = http.put("/api/workflows/doubling-anew", content=text).json()["warnings"]
    assert (warning["code"], warning["field"], warning["line"]) == (
        "missing_file",
        "tools.double.function",
        1,
    )


def test_a_check_gives_the_outcomes_of_the_nodes_that_can_be_read(http, name):
    text = """nodes:
      - {id: test, type: condition, when: ""}
      - {id: ask, type: decision, question: Well?, outcomes: [go, stop], deadline_seconds: 5}
      - {id: odd, type: unknown}"""

    found = http.post(f"/api/drafts/{name}/check", json={"text": text}).json()

    assert found["outcomes"] == {"test": ["true", "false"], "ask": ["go", "stop", "timeout"]}
    assert ("test", "when", 2) in [(it["node"], it["field"], it["line"]) for it in found["problems"]]
    for broken in ("", "[", "5", "nodes: 5"):
        assert http.post(f"/api/drafts/{name}/check", json={"text": broken}).json()["problems"]
