from tests.runtime.helpers import HOUR, broken, calling_each, child, failure, reached
from tests.support.building import call, chain, decision, graph, node, output, transform
from tests.support.home import statuses
from tests.support.waiting import until


def race(*branches, **fields):
    """Each branch is a list of nodes in a row, from the trigger to the merge `race`."""
    nodes, edges = [node("race", "merge", **fields), output()], ["race > end"]
    for branch in branches:
        ids = [each["id"] for each in branch]
        nodes += branch
        edges += [
            f"{source} > {target}" for source, target in zip(["start", *ids], [*ids, "race"], strict=True)
        ]
    return nodes, edges


def test_a_merge_waits_for_all_its_edges_by_default(home, remote):
    gate = remote.hold("slow")
    run = home.start(graph(*race([call("slow")], [transform("fast", 1)])))
    reached(run, "fast", "succeeded")
    assert "race" not in statuses(run.read())

    gate.set()

    assert run.finished().output == {"fast": 1, "slow": {"path": "slow", "body": {}}}


def test_the_first_branch_wins_and_the_decision_is_withdrawn(home):
    run = home.start(graph(*race([decision("veto")], [node("grace", "wait", seconds=HOUR)], mode="any")), 5)
    run.parked()

    home.pass_time(HOUR)

    ended = run.finished()
    assert (ended.output, statuses(ended)["veto"]) == ({"grace": 5}, "cancelled")
    assert [each.status for each in run.decisions(None)] == ["cancelled"]


def test_the_losers_read_cancelled_whether_or_not_they_had_started(home, remote):
    home.publish(chain(decision("inner")), "helper")
    remote.hold("slow")
    remote.hold("a")
    losers = [call("slow"), call("later")], [child("helper")], [calling_each("all", "ab", concurrency=1)]
    run = home.start(graph(*race([decision("win")], *losers, mode="any")))
    until(lambda: len(remote.paths) == 2 and run.decision("inner"))

    run.answer("win", "approve")

    ended = run.finished()
    assert list(ended.output) == ["win"]
    cancelled = {label for label, status in statuses(ended).items() if status == "cancelled"}
    assert cancelled == {"slow", "later", "helper", "all", "all[0]"}
    assert [each.read().status for each in run.children()] == ["cancelled"]
    assert sorted(remote.paths) == ["a", "slow"]


def test_a_loser_that_also_leads_elsewhere_goes_on(home, remote):
    gate = remote.hold("slow")
    nodes, edges = race([transform("fast", 1)], [call("slow"), transform("only")], mode="any")
    run = home.start(graph([*nodes, output("audit", value="$.input.path")], [*edges, "slow > audit"]))
    reached(run, "end", "succeeded")

    gate.set()

    ended = run.finished()
    assert ended.output == {"end": {"fast": 1}, "audit": "slow"}
    assert statuses(ended)["only"] == "cancelled"


def test_without_cancel_rest_the_others_finish_and_the_merge_does_not_fire_again(home, remote):
    gate = remote.hold("slow")
    run = home.start(graph(*race([transform("fast", 1)], [call("slow")], mode="any", cancel_rest=False)))
    reached(run, "end", "succeeded")
    assert run.read().status == "running"

    gate.set()

    ended = run.finished()
    assert (ended.output, statuses(ended)["slow"]) == ({"fast": 1}, "succeeded")
    assert [step.attempts for step in ended.steps] == [1] * 5


def test_a_count_fires_at_that_many_edges(home):
    run = home.start(graph(*race(*([decision(id)] for id in "abc"), mode="count", count=2)))
    run.answer("c", "approve")
    assert "race" not in statuses(run.parked())

    run.answer("a", "approve")

    ended = run.finished()
    assert (set(ended.output), statuses(ended)["b"]) == ({"a", "c"}, "cancelled")


def test_a_merge_is_skipped_as_soon_as_its_count_is_out_of_reach(home):
    nodes = [*map(decision, "abc"), node("race", "merge", mode="count", count=2), output()]
    edges = [link for id in "abc" for link in (f"start > {id}", f"{id} > race ? approve")]
    run = home.start(graph(nodes, [*edges, "race > end"]))

    run.answer("a", "reject")
    run.answer("b", "reject")

    assert [statuses(run.settled())[id] for id in ("race", "end")] == ["skipped", "skipped"]


def test_a_skipped_branch_does_not_win(home):
    nodes = [
        node("check", "condition", when="1 > 2"),
        decision("ask"),
        node("race", "merge", mode="any"),
        output(),
    ]
    edges = ["start > check", "check > race ? true", "start > ask", "ask > race", "race > end"]
    run = home.start(graph(nodes, edges))

    run.answer("ask", "approve")

    assert list(run.finished().output) == ["ask"]


def test_a_branch_that_fails_before_any_has_won_fails_the_run(home):
    run = home.run(graph(*race([broken("bad")], [decision("ask")], mode="any")))

    assert failure(run) == ("failed", "missing_value", "bad")


def test_an_early_merge_waits_for_its_required_source(home):
    run = home.start(
        graph(*race([transform("fast")], [decision("ask")], mode="any", required_sources=["ask"]))
    )
    assert "race" not in statuses(run.settled())

    run.answer("ask", "approve")

    assert set(run.finished().output) == {"fast", "ask"}


def test_a_new_worker_does_not_bring_the_losers_back(home, remote):
    nodes, edges = race([transform("fast")], [decision("lost"), call("later")], mode="any")
    run = home.start(graph([*nodes, decision("ask")], [*edges[1:], "race > ask", "ask > end"]))
    run.parked()

    run.answer("ask", "approve")

    assert [statuses(run.finished())[id] for id in ("lost", "later", "end")] == ["cancelled"] * 2 + [
        "succeeded"
    ]
    assert remote.paths == []
