import json
import threading

from tests.agents.cast import Held, agents, heard, journaled, last_message, play, turns_taken
from tests.support.building import TOOLS, chain, decision, node, transform

TURN_TOKENS = 12


def led(cast=None, **fields):
    block = {"agent": "lead", "goal": "Do it", "participants": ["ann", "bob"], **fields}
    cast = agents("lead", "ann", "bob", **cast or {})
    return {"mode": "orchestrator", "orchestrator": block, "agents": cast, "tools": TOOLS}


def give(name, task="a task"):
    return f"delegate_to_{name}", {"task": task}


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def test_it_calls_tools_delegates_and_starts_workflows(home, remote):
    home.publish(chain(transform("double", "{{ input.n | times: 2 }}")), "double")
    calls = [("get", {"path": "facts"}), give("ann", "count"), ("start_double", {"n": 4})]
    play(remote, lead=[calls, "all done"], ann=["seven"])
    run = home.start(led(tools=["get"], workflows=["double"]))

    assert run.finished().output == {
        "result": "all done",
        "delegations": [
            {"agent": "ann", "task": "count", "result": "seven"},
            {"workflow": "double", "input": {"n": 4}, "result": "8"},
        ],
    }
    assert results(heard(remote, "lead")[-1]) == ['{"path": "facts", "body": null}', "seven", "8"]
    assert last_message(heard(remote, "ann")[0]) == "count"
    assert [child.read().started_via for child in run.children()] == ["agent"]


def test_it_is_offered_what_it_was_given_and_a_participant_only_its_own(home, remote):
    play(remote, lead=[[give("ann")], "done"], ann=["ok"])
    cast = {"lead": {"tools": ["get"]}, "ann": {"tools": ["post"], "description": "Counts."}}

    schema = {"type": "object", "properties": {"month": {"type": "string"}}}
    home.publish(chain(description="Reports on a month.", input_schema=schema), "report")

    home.run(led(cast, participants=["ann"], tools=["get"], workflows=["report"]))

    lead, ann = ([tool["function"] for tool in heard(remote, name)[0]["tools"]] for name in ("lead", "ann"))
    assert [tool["name"] for tool in lead] == ["get", "delegate_to_ann", "start_report"]
    assert "Counts." in lead[1]["description"]
    assert "Reports on a month." in lead[2]["description"]
    assert list(lead[2]["parameters"]["properties"]) == ["month"]
    assert [tool["name"] for tool in ann] == ["post"]


def test_participants_work_at_once_and_are_listed_in_the_order_asked(home, remote):
    bob_began = threading.Event()
    play(
        remote,
        lead=[[give("ann"), give("bob")], "done"],
        ann=[lambda _: "together" if bob_began.wait(20) else "alone"],
        bob=[lambda _: bob_began.set() or "quick"],
    )

    assert [one["result"] for one in home.run(led()).output["delegations"]] == ["together", "quick"]


def test_what_goes_wrong_in_a_delegation_goes_back_to_the_model(home, remote):
    calls = [give("zed"), ("delegate_to_ann", {"job": 1}), give("bob"), ("start_broken", {})]
    home.publish(chain(transform("read", "$.input.absent")), "broken")
    play(remote, lead=[calls, "gave up"], bob=[[("get", {"path": "more"})]])

    run = home.run(led({"bob": {"tools": ["get"], "max_turns": 2}}, workflows=["broken"]))

    told = [json.loads(result)["error"]["code"] for result in results(heard(remote, "lead")[-1])]
    assert told == ["unknown_tool", "invalid_input", "too_many_turns", "missing_value"]
    assert [one["error"]["code"] for one in run.output["delegations"]] == told[2:]


def test_it_stops_at_max_steps_and_begins_no_work_in_the_last(home, remote):
    play(remote, lead=[[give("ann")]], ann=["ok"])

    run = home.run(led(max_steps=12))

    assert run.error.code == "too_many_steps"
    assert '"max_steps"' in run.error.message
    assert turns_taken(remote) == {"lead": 12, "ann": 11}


def test_the_tokens_of_participants_count_against_the_budget(home, remote):
    play(remote, lead=[[give("ann")], "done"], ann=[[("get", {"path": "more"})]])

    run = home.run(led({"ann": {"tools": ["get"]}}, budget_tokens=3 * TURN_TOKENS))

    assert run.error.code == "budget_exceeded"
    assert "used 36 tokens" in run.error.message
    assert turns_taken(remote) == {"lead": 1, "ann": 2}
    assert len(remote.calls("more")) == 1


def test_a_result_that_was_paid_for_is_kept_although_it_passes_the_budget(home, remote):
    play(remote, lead=["done"])

    assert home.run(led(budget_tokens=1)).output == {"result": "done", "delegations": []}


def test_the_spent_budget_of_a_child_run_is_not_its_parents(home, remote):
    home.publish(led(agent="ann", participants=["bob"], budget_tokens=1), "thrifty")
    play(remote, lead=[[("start_thrifty", {})], "done"], ann=[[give("bob")]])

    run = home.run(led(workflows=["thrifty"], budget_tokens=1_000))

    assert run.output["delegations"][0]["error"]["code"] == "budget_exceeded"


def test_with_require_tool_it_may_not_answer_at_once(home, remote):
    play(remote, lead=["no need", [give("ann")], "done"], ann=["ok"])

    assert len(home.run(led(require_tool=True)).output["delegations"]) == 1


def test_a_tool_may_not_have_the_name_of_a_delegation(home):
    definition = led(tools=["delegate_to_ann"]) | {"tools": {"delegate_to_ann": TOOLS["get"]}}

    assert home.run(definition).error.code == "name_conflict"


def test_a_child_that_waits_suspends_it_and_no_turn_is_repeated_or_counted_twice(home, remote):
    home.publish(chain(decision("review")), "approval")
    play(remote, lead=[[("start_approval", {}), give("ann")], [give("bob")], "done"], ann=["a"], bob=["b"])
    run = home.start(led(workflows=["approval"], budget_tokens=4 * TURN_TOKENS + 1))

    assert run.settled().status == "waiting"
    home.stop_worker()
    home.start_worker()
    run.answer("review", "approve")

    assert run.finished().output["delegations"][0]["result"]["outcome"] == "approve"
    assert turns_taken(remote) == {"lead": 3, "ann": 1, "bob": 1}
    assert journaled(run) == ["lead", "ann", "lead", "bob", "lead"]


def test_a_stop_of_the_worker_in_a_delegation_repeats_no_finished_turn_or_call(home, remote):
    held = Held("paid")
    play(remote, lead=[[give("ann")], "done"], ann=[[("post", {"path": "pay"})], held])
    run = home.start(led({"ann": {"tools": ["post"]}}))

    held.restart_worker(home)

    assert run.finished().output["delegations"] == [{"agent": "ann", "task": "a task", "result": "paid"}]
    assert (turns_taken(remote)["lead"], len(remote.calls("pay"))) == (2, 1)
    assert journaled(run) == ["lead", "ann", "ann", "lead"]


def test_it_is_also_a_node_and_the_turns_of_other_nodes_name_their_agents_too(home, remote):
    play(remote, lead=["planned"], ann=["read"], bob=['{"outcome": "approve"}'])
    nodes = node("plan", "orchestrator", agent="lead"), node("read", "agent", agent="ann")
    run = home.start(
        chain(*nodes, decision("review", by={"agent": "bob"}), agents=led()["agents"]), "the goal"
    )

    assert run.finished().status == "succeeded"
    assert last_message(heard(remote, "lead")[0]) == "the goal"
    assert journaled(run) == ["lead", "ann", "bob"]


def test_a_workflow_that_is_not_published_fails_it_before_any_turn(home, remote):
    assert home.run(led(workflows=["absent"])).error.code == "missing_workflow"
    assert remote.turns == []


def test_an_agents_workflow_tool_is_described_by_the_workflow(home, remote):
    schema = {"type": "object", "properties": {"month": {"type": "string"}}}
    home.publish(chain(description="Reports on a month.", input_schema=schema), "report")
    tools, cast = {"ask": {"kind": "workflow", "workflow": "report"}}, {"lead": {"tools": ["ask"]}}

    home.run(chain(node("work", "agent", agent="lead"), agents=cast, tools=tools))

    offered = remote.turns[0]["tools"][0]["function"]
    assert (offered["name"], offered["description"]) == ("ask", "Reports on a month.")
    assert list(offered["parameters"]["properties"]) == ["month"]
