"""What a test gives a run: stand-ins, replies, tool results, answers and time."""

import pytest

from agent_runtime.services.library import put_library_entry
from agent_runtime.services.runs import list_runs
from definitions.reader import Source
from tests.support.building import call, chain, decision, each, graph, node, output, prompt, transform
from tests.support.home import steps

DAY = 86_400
NOWHERE = {"variables": {"remote": "http://127.0.0.1:9"}}


def agent_flow(tool):
    agents = {"helper": {"tools": ["look"]}}
    return chain(node("ask", "agent", agent="helper", message="Help"), agents=agents, tools={"look": tool})


def test_a_stand_in_replaces_the_work_and_the_nodes_own_set_still_applies(folder):
    flow = chain(prompt("draft", set={"text": "$.output"}), output(value="$.vars.text"))

    run = folder.passes(flow, stand_ins={"draft": {"output": "Hi"}})

    assert (run.output, steps(run)["draft"].stood_in) == ("Hi", True)


def test_a_stand_in_error_takes_the_error_edge(folder):
    flow = graph(
        [prompt("draft"), output(value="$.input.error.status")], ["start > draft", "draft > end ? error"]
    )

    run = folder.passes(flow, stand_ins={"draft": {"error": {"code": "model_error", "status": 500}}})

    assert run.output == 500


def test_no_model_is_called_even_if_one_is_set_and_an_error_edge_hides_the_call(folder, remote, monkeypatch):
    monkeypatch.setenv("DAGWRIGHT_MODEL", "real")
    monkeypatch.setenv("DAGWRIGHT_MODEL_BASE_URL", f"{remote.url}/v1")
    flow = graph([prompt("draft", "Write"), output()], ["start > draft", "draft > end ? error"])

    difference = folder.difference(flow)

    assert difference.step == "draft"
    assert 'would call the model "default" with "Write"' in difference.message
    assert remote.requests == []


def test_a_tool_without_a_result_is_named_although_the_agent_carries_on(folder, remote):
    replies = [{"when": "Help", "tool_calls": [{"tool": "look", "input": {"id": 7}}]}, {"text": "Sorry"}]

    difference = folder.difference(agent_flow({"kind": "http", "url": remote.url}), replies=replies)

    assert difference.step == "ask"
    assert 'would call the tool "look" with {"id": 7}' in difference.message
    assert remote.requests == []


@pytest.mark.parametrize("kind", ["mcp", "http"])
def test_an_agents_tool_needs_neither_its_server_nor_its_secret(folder, remote, kind):
    tool = {"kind": kind, "url": remote.url, "headers": {"Authorization": "{{ secrets.token }}"}}
    tool |= {"tool": "look"} if kind == "mcp" else {}
    replies = [{"when": "Help", "tool_calls": [{"tool": "look"}]}, {"when": "found", "text": "Done"}]

    run = folder.passes(agent_flow(tool), replies=replies, tools={"look": {"output": "found"}})

    assert (run.output, remote.requests) == ("Done", [])


def test_a_tools_result_is_chosen_by_its_input(folder):
    items = [{"path": "a", "body": 1}, {"path": "b"}]
    flow = chain(node("all", "map", items=items, each=each(call("_"))), **NOWHERE)

    run = folder.passes(flow, tools={"post": [{"when": {"path": "a"}, "output": "A"}, {"output": "other"}]})

    assert run.output == ["A", "other"]


def test_waits_and_retry_delays_move_the_clock(folder):
    flow = chain(
        node("pause", "wait", seconds=7 * DAY),
        call("pay", max_attempts=2, retry_delay_seconds=DAY),
        output(value="{{ 'now' | date: '%Y-%m-%d' }}"),
        **NOWHERE,
    )
    results = [{"times": 1, "error": {"code": "http_error"}}, {"output": "paid"}]

    run = folder.passes(flow, run={"started_at": "2031-01-01T12:00:00Z"}, tools={"post": results})

    assert (run.output, steps(run)["pay"].attempts) == ("2031-01-09", 2)


def test_a_run_expires_as_it_really_would(folder):
    assert folder.passes(chain(decision("review")), expect={"status": "expired"}).status == "expired"


def test_a_deadline_passes_only_if_the_test_lets_it(folder):
    notify = [{"connection": "mail", "to": "ada@example.org", "every_seconds": 60}]
    review = decision("review", deadline_seconds=7 * DAY, notify=notify)
    flow = graph([review, output(value="late")], ["start > review", "review > end ? timeout"])

    assert folder.passes(flow, answers={"review": {"let_deadline_pass": True}}).output == "late"
    assert 'It asks "review?"' in folder.difference(flow).message


def test_a_wait_for_an_event_takes_its_payload_from_a_stand_in_or_times_out(folder):
    paid = node("paid", "wait", event="paid", deadline_seconds=DAY)
    flow = graph(
        [paid, output(), output("late", value="late")],
        ["start > paid", "paid > end", "paid > late ? timeout"],
    )

    assert folder.passes(flow, stand_ins={"paid": {"output": 12}}).output == 12
    assert folder.passes(flow).output == "late"
    assert 'the event "paid"' in folder.difference(chain(node("paid", "wait", event="paid"))).message


def test_a_quorum_is_reached_by_the_people_asked(folder):
    flow = chain(
        decision("review", quorum=2, by={"humans": ["ada", "lin", "bo"]}), output(value="$.input.by.name")
    )
    answers = [{"outcome": "reject", "by": "lin"}, "approve", "approve"]

    assert folder.passes(flow, answers={"review": answers}).output == "bo"


def test_an_answer_that_the_form_refuses_fails_at_its_step(folder):
    flow = chain(decision("review", fields={"type": "object", "required": ["amount"]}))

    difference = folder.difference(flow, answers={"review": "approve"})

    assert (difference.step, "amount" in difference.message) == ("review", True)


def test_answers_and_stand_ins_reach_the_children_of_a_map_that_queue_for_one_key(folder):
    child = chain(
        prompt("draft"),
        decision("review"),
        output(value="{{ input.input }} {{ input.outcome }}"),
        concurrency={"key": "one"},
    )
    folder.write("child.json", child)
    flow = chain(node("all", "map", items=[1, 2], each={"type": "workflow", "workflow": "child"}))

    run = folder.passes(
        flow,
        stand_ins={"all[*]/draft": {"output": "text"}},
        answers={"all[*]/review": "approve", "all[1]/review": "reject"},
    )

    assert run.output == ["text approve", "text reject"]


def test_the_slower_stand_in_loses_an_early_merge(folder):
    flow = graph(
        [prompt("a"), prompt("b"), node("first", "merge", mode="any"), output()],
        ["start > a", "start > b", "a > first", "b > first", "first > end"],
    )

    run = folder.passes(
        flow, stand_ins={"a": {"output": 1, "after_seconds": 60}, "b": {"output": 2, "after_seconds": 59}}
    )

    assert (run.output, steps(run)["a"].status) == ({"b": 2}, "cancelled")


def test_the_users_library_and_published_children_resolve_and_their_home_gets_no_run(folder, home, remote):
    put_library_entry(home.app, home.key, "model", "big", Source.of({"model": "m", "base_url": remote.url}))
    put_library_entry(home.app, home.key, "agent", "writer", Source.of({"model": "big"}))
    for number in (1, 2, 3):
        home.publish(chain(transform("which", f"{{{{ input }}}} v{number}")), "child")
    flow = chain(
        node("write", "agent", agent="writer"),
        node("old", "workflow", workflow="child", version=2),
        node("new", "workflow", workflow="child"),
    )

    run = folder.passes(flow, replies=[{"text": "scripted"}])

    assert (run.output, remote.requests) == ("scripted v2 v3", [])
    assert list_runs(home.app, home.key).items == []
