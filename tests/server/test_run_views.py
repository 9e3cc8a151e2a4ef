"""The parts of a run that its page reads."""

import pytest

from agent_runtime.services.run_views import excerpt
from tests.support.building import chain, decision, each, graph, node, output, prompt, transform

FILE = {"file": "ab", "name": "a.txt", "content_type": "text/plain", "size": 1}


def reader(server, run_id):
    return lambda path, **query: server.http.get(f"/api/runs/{run_id}/{path}", params=query)


@pytest.fixture(scope="module")
def mapped(shared_server):
    """Of three items the second fails, and of two branches one is skipped."""
    ask = each(prompt("", "{{ item.word }}"))
    nodes = [node("many", "map", items="$.input.items", each=ask, on_item_error="continue")]
    nodes += [node("check", "condition", when="true"), transform("never"), output(value="$.run.input.text")]
    edges = ["start > many", "many > check", "check > never ? false", "check > end ? true", "never > end"]
    input = {"items": [{"word": "one"}, {}, {"word": "three"}], "text": "é" * 60_000}
    return reader(shared_server, shared_server.run(graph(nodes, edges), input, "run-views").id)


def test_the_overview_counts_items_and_gives_the_path_taken_without_any_value(mapped):
    reply = mapped("overview")

    many = reply.json()["nodes"][1]
    assert (many["item_count"], many["items"]) == (3, {"succeeded": 2, "failed": 1})
    assert reply.json()["taken_edges"] == [0, 1, 3]
    assert "é" not in reply.text
    assert len(mapped("graph").json()["definition"]["edges"]) == 5


def test_steps_are_listed_from_any_place_and_filtered(mapped):
    def listed(**query):
        window = mapped("steps", **query).json()
        return window["total"], [(step["node"], step["item"]) for step in window["items"]]

    assert listed(offset=1, limit=2) == (8, [("many", None), ("many", 0)])
    assert listed(status="failed") == (1, [("many", 1)])
    assert listed(node="many", item=0) == (1, [("many", 0)])
    assert listed(offset=50) == (8, [])


def test_a_long_value_is_cut_and_can_be_had_whole(mapped):
    for path in ("values", "steps/end"):
        shown = mapped(path).json()["output"]
        assert (shown["text"], shown["is_whole"]) == ("é" * 50_000, False)
        assert mapped(f"{path}/output").json() == "é" * 60_000
    assert mapped("steps/many/output", item=2).json() == "three"
    assert mapped("steps/many", item=1).json()["output"] is None


def test_turns_and_the_log_are_read_in_parts(mapped):
    [turn] = mapped("turns", node="many", item=2).json()["items"]
    content = mapped(f"turns/{turn['position']}").json()

    assert mapped("turns").json()["total"] == 2
    assert [(said["by"], said["content"]["text"]) for said in content["prompt"]] == [("user", "three")]
    assert content["result"]["text"] == "three"
    [failure] = [line for line in mapped("log").json()["items"] if line["status"] == "failed"]
    assert (failure["item"], "word" in failure["message"]) == (1, True)
    assert mapped("log", only_messages=True).json()["total"] == 0


def test_what_is_not_there_is_refused(server, mapped):
    for path in ("steps/nope", "steps/end/output?item=0", "turns/9999"):
        assert server.http.get(str(mapped("overview").url).replace("overview", path)).status_code == 404
    for path in ("overview", "graph", "values", "steps", "turns", "children", "log", "debug/values"):
        assert reader(server, "nope")(path).status_code == 404
    assert mapped("steps", offset=-1).status_code == mapped("steps/end/assigned").status_code == 422


def test_children_are_paged_and_can_be_left_out_of_the_list_of_runs(server, name):
    server.publish(chain(decision("review")), child := f"{name}-child")
    children = node("many", "map", items=[1, 2, 3], each={"type": "workflow", "workflow": child})
    run = server.run(chain(children), name=name)

    def listed(**query):
        return len(server.http.get("/api/runs", params={"workflow": child, **query}).json()["items"])

    window = reader(server, run.id)("children", offset=2).json()
    assert (window["total"], [each["parent_node"] for each in window["items"]]) == (3, ["many"])
    assert reader(server, window["items"][0]["id"])("overview").json()["parent_path"] == ["many"]
    assert (listed(started_via="workflow"), listed(started_via="api"), listed(only_roots=True)) == (3, 0, 0)
    assert (listed(since=run.created_at.isoformat()), listed(since="2999-01-01T00:00:00Z")) == (3, 0)
    cancelled = server.http.post(f"/api/runs/{run.id}/cancel?brief=true").json()
    assert (cancelled["status"], "steps" in cancelled) == ("cancelled", False)


def test_a_checkpoint_gives_a_line_for_each_value_and_its_first_changes(server, name):
    server.publish(chain(transform("fill", set={"all": list(range(500))}), variables={"all": []}), name)
    debug = {"breakpoints": [{"stepName": "end"}]}
    started = server.http.post(f"/api/workflows/{name}/runs?wait=30", json={"debug": debug})
    read = reader(server, started.json()["id"])

    values = {(each["section"], each["name"]): each["value"] for each in read("debug/values").json()["items"]}
    changes = read("debug/snapshots/1/changes/5").json()

    assert (len(values["variables", "all"]["text"]), values["outputs", "fill"]["text"]) == (200, "{}")
    assert read("debug/value", section="variables", name="all").json() == list(range(500))
    assert read("debug/value", section="variables", name="all", snapshot=1).json() == []
    assert (len(changes["items"]), changes["is_whole"]) == (100, False)


def test_an_excerpt_keeps_digits_and_finds_files_beyond_its_text():
    shown = excerpt({"id": 2**63 + 1, "text": "x" * 100, "attachments": [FILE, FILE]}, 40)

    assert "9223372036854775809" in shown.text
    assert (len(shown.text), shown.is_whole) == (40, False)
    assert [file.model_dump() for file in shown.files] == [FILE]
