from agent_runtime.services.trials import NodeTrial, try_node
from resources.store.tables import metadata
from tests.support.building import call, chain, decision, node, prompt, transform
from tests.support.home import Run
from tests.support.remote import MODEL
from tests.support.waiting import until

CLERK = {"clerk": {"instructions": "Help.", "tools": ["post"], "model": "priced"}}


def posts_twice_if_it_can(request):
    if not request.get("tools") or request["messages"][-1]["role"] == "tool":
        return "Done."
    return [("post", {"path": "a"}), ("post", {"path": "b"})]


def test_a_map_over_100_child_workflows_is_101_runs(account, home):
    home.publish(chain(), "line")
    lines = node("lines", "map", items="$.input.lines", each={"type": "workflow", "workflow": "line"})

    run = account.run(chain(lines | {"concurrency": 25}), {"lines": list(range(100))})

    assert (run.status, account.used()) == ("succeeded", {"workflow_runs": 101})
    by_workflow = {group.name: group.workflow_runs for group in account.report().by_workflow}
    assert by_workflow == {"line": 100, account.name: 1}


def test_agents_and_prompts_count_turns_tokens_and_money_and_tools_their_calls(account, remote):
    remote.model = posts_twice_if_it_can
    steps = prompt("greet"), call("look", "get"), node("work", "agent", agent="clerk")

    account.run(chain(*steps, agents=CLERK))

    assert account.used() == {"workflow_runs": 1, "turns": 3, "tokens": 36, "tool_calls": 3, "cost": 0.2}
    by_model = [(each.name, each.turns, each.cost, each.unpriced_turns) for each in account.report().by_model]
    assert by_model == [("priced", 2, 0.2, 0), ("default", 1, 0, 1)]


def test_an_agents_decision_is_a_turn(account, remote):
    remote.model = lambda _: '{"outcome": "approve"}'

    account.run(
        chain(decision("review", by={"agent": "judge"}), agents={"judge": {"instructions": "Judge."}})
    )

    assert account.used() == {"workflow_runs": 1, "turns": 1, "tokens": 12}


def test_conditions_merges_transforms_waits_and_decisions_by_people_or_keys_are_free(account):
    pure = node("check", "condition", when="true"), node("both", "merge"), transform("shape")
    waiting = node("nap", "wait", seconds=0.01), decision("person"), decision("bot", by={"key": account.name})
    run = account.start(chain(*pure, *waiting))

    run.answer("person", "approve")
    run.answer("bot", "approve", account.key)

    assert (run.finished().status, account.used()) == ("succeeded", {"workflow_runs": 1})


def test_a_restart_and_a_trial_are_runs_and_their_reused_steps_are_free(account, home):
    definition = chain(prompt("draft"), call("save"), transform("shape"))
    first = account.run(definition)

    account.restart(first, "shape").finished()
    trial = NodeTrial(account.publish(definition), "shape", from_run=first.id)
    Run(home, try_node(home.app, account.key, trial)).finished()

    assert account.used() == {"workflow_runs": 3, "turns": 1, "tokens": 12, "tool_calls": 1}


def test_a_tool_call_counts_however_it_ends_and_a_turn_only_if_the_model_replied(account, remote):
    remote.fail(MODEL, 500)
    remote.fail("flaky", 500)
    gate, again = remote.hold("slow"), {"max_attempts": 2, "retry_delay_seconds": 0}

    run = account.run(
        chain(prompt("ask", **again), call("flaky", **again), call("slow", "get", timeout_seconds=2))
    )

    gate.set()
    assert run.error.code == "timeout"
    assert account.used() == {"workflow_runs": 1, "turns": 1, "tokens": 12, "tool_calls": 3}


def test_a_crash_counts_nothing_twice(account, home, remote):
    look = remote.hold("look")
    run = account.start(chain(prompt("first"), call("look", "get"), prompt("second")))
    until(lambda: remote.calls("look"))
    turn = remote.hold(MODEL)
    home.stop_worker()
    look.set()
    home.start_worker()
    until(lambda: len(remote.turns) == 2)
    home.stop_worker()
    turn.set()
    home.start_worker()

    assert run.finished().status == "succeeded"
    assert (len(remote.calls("look")), len(remote.turns)) == (2, 3)
    assert account.used() == {"workflow_runs": 1, "turns": 2, "tokens": 24, "tool_calls": 1}


def test_usage_refers_to_no_run_so_deleting_runs_leaves_it():
    own = [table for name, table in metadata.tables.items() if name.startswith("usage_")]

    referred = {foreign.column.table.name for table in own for foreign in table.foreign_keys}

    assert referred == {"organisations", "keys"}
