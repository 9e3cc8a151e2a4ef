import pytest

from tests.agents.cast import agents, play
from tests.debugger.driving import Rest, at, child, machine, mapped, publish
from tests.support.building import chain, graph, node, output, transform

LEAF = chain(transform("leaf", "from the leaf"))
STATES = machine("here", first=transform("", 1), second=transform("", 2))


def calling_a_leaf(server):
    return chain(child("here", publish(server, LEAF)))


def failing(_):
    return graph([transform("here", "$.input.absent"), output()], ["start > here", "here > end ? error"])


def chatting(server):
    play(server.remote, ann=["hello"], bob=["hi"])
    chat = node("here", "group_chat", participants=["ann", "bob"], max_rounds=2)
    return chain(chat, agents=agents("ann", "bob"))


def delegating(server):
    play(server.remote, lead=[[("delegate_to_ann", {"task": "count"})], "done"], ann=["seven"])
    return chain(
        node("here", "orchestrator", agent="lead", participants=["ann"]), agents=agents("lead", "ann")
    )


# For each point: a workflow with the step "here", and part of the context at each stop in it.
POINTS = {
    "before_step": (lambda _: chain(transform("a", 5), transform("here")), [{"input": 5}]),
    "after_step": (lambda _: chain(transform("here", 6)), [{"output": 6}]),
    "step_error": (failing, [{"input": {}}]),
    "state_machine_state": (lambda _: chain(STATES), [{"state": "first"}, {"state": "second", "input": 1}]),
    "group_chat_round": (chatting, [{"round": 1, "transcript": []}, {"round": 2, "agent": "bob"}]),
    "iteration_item": (
        lambda _: chain(mapped("here", ["a", "b"], transform(""))),
        [{"item": "a", "index": 0}, {"item": "b", "index": 1}],
    ),
    "agent_based_delegation": (delegating, [{"agent": "ann", "task": "count"}]),
    "sub_workflow_entry": (calling_a_leaf, [{"input": {}}]),
    "sub_workflow_exit": (calling_a_leaf, [{"output": "from the leaf"}]),
}


@pytest.mark.parametrize("path", [[], ["outer"]], ids=["at the top", "in a child"])
@pytest.mark.parametrize("point", POINTS)
def test_a_breakpoint_stops_the_run_at_its_point(server, point, path):
    build, contexts = POINTS[point]
    definition = chain(child("outer", publish(server, build(server)))) if path else build(server)
    run = Rest(server, definition, {"breakpoints": [at(point, "here")]})

    for expected in contexts:
        state, context = run("GET debug/state"), run("GET debug/context")
        assert run.read()["status"] == "paused"
        assert state["paused"]
        assert state["at"] == {
            "point": point,
            "stepName": "here",
            "item": expected.get("index"),
            "parentPath": path,
            "run_id": run.read()["children"][0]["id"] if path else run.id,
        }
        assert {name: context[name] for name in expected} == expected
        run("POST debug/continue?wait=30")

    assert run.read()["status"] == "succeeded"
