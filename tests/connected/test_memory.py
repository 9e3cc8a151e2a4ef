import pytest

from agent_nodes.errors import ConflictError
from agent_runtime.engine.intake import Start, start_run
from tests.runtime.helpers import calling_each, cut_off
from tests.support.building import call, chain, decision, node, output
from tests.support.home import Run
from tests.support.waiting import until

NEW = output(value="$.nodes.new.output")


def state(op, id=None, key="k", **fields):
    return node(id or op, "state", op=op, key=key, **fields)


def unseen(**fields):
    return state("unseen", "new", **fields)


def test_a_value_lasts_across_runs_and_versions_until_it_is_deleted(home):
    reading = chain(state("get", value="nothing"))
    assert home.run(reading).output == "nothing"

    for value in ({"n": [1]}, None, False):
        assert home.run(chain(state("set")), value).output == value
        assert home.run(reading).output == value

    assert home.run(chain(state("delete")), "passed on").output == "passed on"
    assert home.run(reading).output == "nothing"


def test_each_workflow_and_key_has_its_own_value(home):
    home.run(chain(state("set", key=42, value="mine")))
    home.publish(chain(state("get", key="$.input")))
    home.publish(chain(state("get", key="$.input")), "other")

    assert [home.run("flow", key).output for key in ("42", 43)] == ["mine", None]
    assert home.run("other", "42").output is None
    assert home.run("flow", " ").error.code == "missing_value"


def test_values_and_seen_items_are_forgotten_after_their_time(home):
    home.publish(chain(unseen(ttl_seconds=3_600)), "news")
    home.run("news", ["a"])
    home.run(chain(state("set", value=1, ttl_seconds=3_600)))
    home.publish(chain(state("get")))

    home.pass_time(3_000)
    assert (home.run("flow").output, home.run("news", ["a"]).output) == (1, [])
    home.pass_time(601)
    assert (home.run("flow").output, home.run("news", ["a"]).output) == (None, ["a"])


def test_unseen_keeps_the_first_of_each_new_id_in_order(home):
    first = [{"id": 2}, {"id": 1}, {"id": 2, "again": True}, "text", {"no": "id"}]

    assert home.run(chain(unseen()), first).output == [{"id": 2}, {"id": 1}, "text", {"no": "id"}]
    assert home.run("flow", [*first, {"id": "1", "edited": True}, {"id": 3}]).output == [{"id": 3}]
    assert home.run("flow", {"id": 4}).error.code == "not_a_list"


def test_unseen_takes_any_id_and_a_long_list_and_can_be_made_to_forget(home):
    items = [{"id": 0, "url": f"/{n}"} for n in range(1_200)]
    by_url = chain(unseen(item_id="$.item.url"))

    assert home.run(by_url, items[:-1]).output == items[:-1]
    assert home.run("flow", items).output == items[-1:]
    home.run(chain(state("delete")))
    assert home.run(by_url, items[:1]).output == items[:1]


def test_items_are_new_again_after_a_run_that_did_nothing_with_them(home, remote):
    remote.fail("look", 400)
    home.publish(
        chain(call("search"), unseen(value="$.run.input"), call("look", "get"), decision("sure"), NEW)
    )

    assert home.run("flow", ["a"]).status == "failed"
    cancelled = home.start("flow", ["a"])
    cancelled.decision("sure")
    cancelled.cancel()

    assert [home.run(chain(unseen()), ["a"]).output for _ in range(2)] == [["a"], []]


@pytest.mark.databases("sqlite", "postgres")
def test_the_next_run_does_not_pay_again_for_the_items_of_one_that_failed_halfway(home, remote):
    remote.fail("b", 400)
    failed = home.start(chain(unseen(), calling_each("pay", ["a", "b"], concurrency=1), NEW), ["a", "b"])
    assert failed.finished().status == "failed"
    home.publish(chain(unseen()))

    assert home.run("flow", ["a", "b", "c"]).output == ["c"]
    assert failed.restart().finished().output == ["a", "b"]
    assert remote.paths == ["a", "b", "b"]


def test_a_restart_that_looks_again_gets_the_items_that_its_run_has_acted_on(home, remote):
    remote.fail("mail", 400)
    home.publish(chain(unseen(), call("pay"), call("mail"), NEW), "paying")
    run = home.start(chain(node("all", "workflow", workflow="paying")), ["a"])
    run.finished()

    assert run.restart("all").finished().output == ["a"]


def test_an_item_that_an_open_run_has_is_not_new_to_another(home):
    home.publish(chain(unseen(), decision("pay"), NEW))

    runs = [home.start("flow", ["a", "b"]) for _ in range(4)]

    for run in runs:
        run.decision("pay")
    for run in runs:
        run.answer("pay", "approve")
    assert sorted(run.finished().output for run in runs) == [[], [], [], ["a", "b"]]


def test_an_open_trial_and_its_child_keep_no_item_from_a_real_run(home):
    home.publish(chain(unseen(), decision("pay"), NEW), "news")
    parent = home.publish(chain(node("new", "workflow", workflow="news")))
    trial = Run(home, start_run(home.app, home.key, Start(parent, [1], "trial")))
    until(trial.decisions)

    real = home.start("news", [1])

    real.answer("pay", "approve")
    assert real.finished().output == [1]


def test_what_a_reused_step_saw_is_remembered_once_the_restart_succeeds(home, remote):
    remote.fail("mail", 400, 400)
    run = home.start(chain(unseen(), call("mail"), NEW), ["a"])
    for _ in range(2):
        assert run.finished().status == "failed"
        run = run.restart()

    assert run.finished().output == ["a"]
    assert home.run("flow", ["a", "b"]).output == ["b"]


def test_a_failed_run_is_not_continued_with_items_that_a_later_run_has_had(home, remote):
    remote.fail("pay", 400)
    failed = home.start(chain(unseen(), call("pay"), NEW), ["a"])
    failed.finished()
    later = home.run("flow", ["a"])

    with pytest.raises(ConflictError, match=later.id):
        failed.restart()

    assert len(remote.calls("pay")) == 2
    assert failed.restart("new").finished().output == []


def test_a_restart_that_looks_again_finds_the_same_items_new(home, remote):
    remote.fail("mail", 400)
    run = home.start(chain(unseen(), call("mail"), NEW), ["a"])
    run.finished()

    assert run.restart("new").finished().output == ["a"]


def test_a_step_that_is_entered_again_reads_and_writes_its_memory_once(home, remote):
    remote.hold("slow")
    doing = {
        "read": state("get", value=0),
        "add": state("set", value={"$json": "{{ input | plus: 1 }}"}),
        "look": state("unseen", key="items", value=["a"], set={"found": "$.output"}),
        "aim": node("aim", "transform", value={"path": "slow"}),
        "slow": call("slow", "get"),
    }
    states = {
        name: {"do": {field: value for field, value in do.items() if field != "id"}}
        | ({"transitions": [{"to": following}]} if following else {"final": True})
        for (name, do), following in zip(doing.items(), [*list(doing)[1:], None], strict=True)
    }
    machine = node("machine", "state_machine", initial="read", states=states)
    run = home.start(chain(machine, state("get"), output(value=["$.input", "$.vars.found"])))

    cut_off(home, "slow")

    assert (run.finished().output, remote.paths) == ([1, ["a"]], ["slow", "slow"])
    assert home.run("flow").output == [2, []]


def test_a_trial_leaves_items_new(home):
    version = home.publish(chain(unseen()))
    trial = Run(home, start_run(home.app, home.key, Start(version, [1, 2], "trial")))

    assert trial.finished().output == [1, 2]
    assert home.run("flow", [1, 2, 3]).output == [1, 2, 3]


def test_what_a_child_saw_counts_only_once_its_parent_has_succeeded(home, remote):
    home.publish(chain(unseen()), "news")
    home.publish(chain(node("new", "workflow", workflow="news"), call("mail"), NEW))
    remote.fail("mail", 404)

    assert home.run("flow", [1]).status == "failed"
    assert home.run("flow", [1]).output == [1]
    assert home.run("flow", [1, 2]).output == [2]
