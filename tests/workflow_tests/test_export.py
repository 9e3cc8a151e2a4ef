"""A real run becomes a test that passes against the same workflow, and fails against an edit."""

import json
import random

import pytest

from agent_nodes.errors import ConflictError
from agent_nodes.limits import Limits
from agent_runtime.engine.stand_ins import StandIn
from agent_runtime.services.test_export import export_case
from dagwright.testing import load_tests
from definitions.editing import to_yaml
from definitions.reader import read_source
from tests.support.building import call, chain, decision, each, edge, graph, node, output, prompt, transform
from tests.support.home import statuses
from tests.support.waiting import until

AWKWARD = [
    *(
        "no",
        "1.0",
        "12:30",
        "null",
        "~",
        "",
        " a",
        "2031-01-01",
        "0x1F",
        "1e3",
        "a: b",
        "#",
        "- x",
        "<<",
        "é😀",
    ),
    *(
        "a\nb",
        "a\nb\n",
        "a\n\n",
        "\n a",
        "a \nb",
        "a\r\nb",
        "a\n  b\n# c\n---",
        "\x00\x85\u2028\ufeff\U000e0001",
    ),
    *(
        "{{ x }}",
        "$.input",
        "k" * 2_000,
        1.0,
        1e22,
        10**30,
        None,
        True,
        [],
        {},
        {"$any": 1},
        {"$literal": []},
    ),
]


@pytest.fixture
def replay(folder, home, remote):
    """Export the run, and test it against its stored version or an edited file."""

    def replay(run, edited=None):
        requests = len(remote.requests)
        if edited:
            folder.write("flow.json", edited | {"variables": {"remote": remote.url}})
        [test] = load_tests(folder.write("flow.test.yaml", exported(home, run)))
        difference = test.run().difference
        assert len(remote.requests) == requests
        return difference

    return replay


def exported(home, run):
    return to_yaml(export_case(home.app, home.key, run.id))


def race(*nodes, **merge):
    edges = [short for each in nodes for short in (f"start > {each['id']}", f"{each['id']} > first")]
    return graph([*nodes, node("first", "merge", mode="any", **merge), output()], [*edges, "first > end"])


def test_an_edit_is_caught_at_the_step_that_was_edited(home, replay):
    def flow(greeting="Dear", limit=5, path="$.input"):
        return graph(
            [
                prompt("draft"),
                transform("letter", f"{greeting} {{{{ input }}}}"),
                node("long", "condition", when=f"size($.input) > {limit}"),
                call("send"),
                output(),
            ],
            [
                *("start > draft", "draft > letter", "letter > long", "send > end"),
                edge("long > send ? true", data_mapping={"path": "send", "body": path}),
            ],
        )

    run = home.run(flow())

    assert replay(run) is None
    assert replay(run, flow(greeting="Hi")).step == "letter"
    assert replay(run, flow(limit=50)).step == "long"
    assert replay(run, flow(path="$.run.id")).headline == 'Step "send": Its input differs at input.body.'


def test_awkward_values_survive(home, replay):
    flow = graph(
        [call("echo"), output()],
        [edge("start > echo", data_mapping={"path": "a", "body": "$.input"}), "echo > end"],
    )
    value = [AWKWARD, {key: key for key in AWKWARD if isinstance(key, str)}]

    assert replay(home.run(flow, value)) is None


def test_any_value_reads_back_exactly_as_it_was_written():
    chance = random.Random(1)

    def text():
        return (
            chance.choice([each for each in AWKWARD if isinstance(each, str)])
            if chance.random() < 0.4
            else "".join(chance.choices("ab \n\n:#-|'\"\t.,1_é", k=chance.randrange(6)))
        )

    def value(depth):
        kind, size = chance.randrange(4 if depth else 2), chance.randrange(4)
        if kind < 2:
            return text() if kind else chance.choice(AWKWARD)
        return (
            [value(depth - 1) for _ in range(size)]
            if kind == 2
            else {text(): value(depth - 1) for _ in range(size)}
        )

    document = {"all": AWKWARD} | {f"v{number}": value(4) for number in range(400)}

    assert json.dumps(read_source(to_yaml(document).encode(), Limits()).checked()) == json.dumps(document)


def test_values_that_differ_from_run_to_run_do_not_fail_it(home, replay):
    home.pass_time(-86_400)
    stamp = "{{ 'now' | date: '%s %f' }}"
    flow = chain(
        transform("own", ["$.run.id", "$.run.started_at", "$.run.started_via"]),
        prompt("draft", "{{ input }}", set={"at": stamp}),
        transform("stamped", ["$.input", stamp, "$.nodes.draft.usage", "$.run.callback_url"]),
        output(value=["$.input", "$.vars.at"]),
    )
    run = home.start(flow)
    run.finished()

    assert replay(run) is None
    assert run.record().callback_token not in exported(home, run)


def test_no_stored_secret_is_in_the_file(home, replay):
    home.set_secret("token", "tok-3141592")
    home.set_secret("short", "start")
    flow = chain(
        prompt("draft", "{{ input.key }}"),
        output(value="{{ input }} {{ vars.own }}"),
        variables={"own": "tok-3141592"},
    )

    run = home.run(flow, {"key": "Use tok-3141592"}, variables={"given": "tok-3141592"})

    assert "3141592" not in exported(home, run)
    assert replay(run) is None


def test_a_run_that_failed_while_another_branch_was_under_way_replays(home, remote, replay):
    slow = remote.hold("slow")
    remote.fail("bad", 404)
    flow = graph(
        [call("slow"), call("after"), call("bad"), output()],
        ["start > slow", "start > bad", "slow > after", "after > end", "bad > end"],
    )
    run = home.start(flow)
    until(lambda: statuses(run.read()).get("bad") == "failed")
    slow.set()

    assert statuses(run.finished())["slow"] == "succeeded"
    assert replay(run) is None


@pytest.mark.parametrize("on_item_error", ["fail", "continue"])
def test_a_map_whose_later_item_failed_first_replays(home, remote, replay, on_item_error):
    first = remote.hold("0")
    remote.fail("0", 400)
    remote.fail("4", 404)
    items = [{"path": str(index)} for index in range(9)]
    run = home.start(
        chain(
            node("all", "map", items=items, each=each(call("_")), concurrency=3, on_item_error=on_item_error)
        )
    )
    until(lambda: statuses(run.read()).get("all[4]") == "failed")
    first.set()
    run.finished()

    assert replay(run) is None


@pytest.mark.parametrize("does", [transform("_"), prompt("_", "Write", set={"draft": "$.output"})])
def test_a_state_machine_that_asked_several_times_replays(home, replay, does):
    ask = each(decision("again", values={"text": "draft"}, set={"note": "$.output.comment"}))
    states = {
        "work": {"do": each(does), "transitions": [{"to": "ask"}]},
        "ask": {
            "do": ask,
            "transitions": [{"when": "$.output.outcome == 'reject'", "to": "work"}, {"to": "done"}],
        },
        "done": {"final": True},
    }
    machine = node("loop", "state_machine", initial="work", states=states, set={"last": "$.vars.note"})
    run = home.start(chain(machine, output(value=["$.input", "$.vars.note", "$.vars.last"])))
    run.answer("loop", "reject", comment="no")
    run.answer("loop", "approve", key=home.add_key("ada"), comment="12:30", fields={"text": "edited"})

    assert run.finished().status == "succeeded"
    assert replay(run) is None


def test_an_agents_decision_a_child_run_and_a_timeout_replay(home, remote, replay):
    remote.model = lambda _: '{"outcome": "reject"}'
    remote.hold("slow")
    home.publish(chain(call("inside")), "child")
    flow = graph(
        [
            decision("judge", by={"agent": "critic"}),
            node("sub", "workflow", workflow="child"),
            call("slow", timeout_seconds=2),
            output(),
        ],
        ["start > judge", "judge > sub ? reject", "sub > slow", "slow > end ? error"],
        agents={"critic": {}},
    )
    run = home.run(flow)

    assert run.output["error"]["code"] == "timeout"
    assert replay(run) is None


def test_a_deadline_that_passed_replays(home, replay):
    run = home.start(
        graph(
            [decision("review", deadline_seconds=60), output()], ["start > review", "review > end ? timeout"]
        )
    )
    run.decision("review")
    home.pass_time(61)

    assert run.finished().output["outcome"] == "timeout"
    assert replay(run) is None


@pytest.mark.parametrize("cancel_rest", [True, False])
def test_an_early_merge_has_the_same_winner(home, remote, replay, cancel_rest):
    slow = remote.hold("slow")
    run = home.start(race(call("slow"), decision("review"), call("quick"), cancel_rest=cancel_rest))
    until(lambda: statuses(run.read()).get("end") == "succeeded")
    slow.set()
    if not cancel_rest:
        run.answer("review", "approve")

    assert list(run.finished().output) == ["quick"]
    assert replay(run) is None


def test_steps_that_ended_at_the_same_moment_do_so_again(home, replay):
    flow = graph(
        [prompt("a"), prompt("b", set={"last": "b"}), transform("reads", "$.vars.last"), output()],
        ["start > a", "start > b", "a > reads", "reads > end", "b > end"],
    )
    run = home.run(flow, stand_ins={"a": StandIn(output=1), "b": StandIn(output=2)})

    assert run.output["reads"] == "b"
    assert replay(run) is None


def test_a_wait_that_beat_a_call_beats_it_again(home, remote, replay):
    remote.hold("slow")
    run = home.run(race(call("slow"), node("patience", "wait", seconds=0.1)))

    assert list(run.output) == ["patience"]
    assert replay(run) is None


def test_a_restarted_run_replays_with_the_steps_that_it_reused(home, remote, replay):
    remote.fail("send", 400)
    failed = home.start(
        chain(
            prompt("draft", "{{ run.id }}"),
            transform("keep", set={"id": "$.run.id"}),
            call("send"),
            output(value="$.vars.id"),
        )
    )
    failed.finished()

    assert replay(failed.restart().finished()) is None


def test_an_open_run_is_refused(home):
    with pytest.raises(ConflictError, match="succeeded or failed"):
        exported(home, home.start(chain(decision("review"))))
