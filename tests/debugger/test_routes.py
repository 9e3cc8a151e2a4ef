import pytest

from tests.debugger.driving import Rest, at, mapped, place, two_steps
from tests.support.building import chain, decision, transform

ENTRY = {"pause_on_entry": True}


@pytest.mark.parametrize("under", ["runs", "executions"])
def test_every_debug_route_and_restart_answer_under_both_names(server, under):
    run = Rest(server, two_steps(), ENTRY, under)

    assert run.where() == "before_step start"
    assert run("POST debug/pause")["paused"]
    assert place(run("POST debug/step?wait=30")["at"]) == "after_step start"
    assert run("PUT debug/break-on-error", enabled=True)["break_on_error"]
    assert run("PUT debug/breakpoints", breakpoints=[at(step="two")])["breakpoints"][0]["stepName"] == "two"
    assert place(run("POST debug/continue?wait=30")["at"]) == "before_step two"
    run("POST debug/variables", variables={"n": 7}, outputs={"one": 8})
    assert run("GET debug/context")["vars"]["n"] == 7
    assert [each["number"] for each in run("GET debug/snapshots")["items"]] == [1, 2, 3, 4, 5]
    assert run("GET debug/snapshots/4")["context"]["output"] == 1
    assert run("POST restart-from-step", 409, stepName="two")["error"]["code"] == "run_open"
    run("POST debug/continue")
    assert run.read()["output"] == [8, 7]

    again = run("POST restart-from-step?wait=30", stepName="one")

    assert (again["restart_of"], again["output"]) == (run.id, [1, 0])


def test_only_a_paused_run_can_be_edited_stepped_or_continued(server):
    run = Rest(server, chain(decision("review")), {})

    refusals = [run("POST debug/variables", 409, variables={"n": 1})]
    refusals += [run(f"POST debug/{verb}", 409) for verb in ("continue", "step")]

    assert [each["error"]["code"] for each in refusals] == ["not_paused"] * 3
    assert run("GET debug/edits")["items"] == []
    assert run.read()["status"] == "waiting"


def test_an_ended_run_can_be_read_but_not_controlled(server):
    run = Rest(server, two_steps(), {})

    assert run("POST debug/pause", 409)["error"]["code"] == "run_ended"
    assert run("POST debug/variables", 409, variables={"n": 1})["error"]["code"] == "run_ended"
    assert not run("GET debug/state")["paused"]
    assert run("GET debug/context")["output"] == [1, 0]


def test_a_wrong_request_is_refused_and_leaves_the_run_where_it_was(server):
    run = Rest(server, two_steps(), {"breakpoints": [at(step="two")]})

    run("PUT debug/breakpoints", 422, breakpoints=[at("beside_step")])
    run("PUT debug/breakpoints", 422, breakpoints=[at(condition="$.input >")])
    run("POST debug/variables", 422, outputs={"": 1})
    misspelt = run("POST debug/variables", 422, variables={"n": 1}, outputs={"onee": 1})
    assert run("POST debug/continue", 409, retry=True)["error"]["code"] == "nothing_to_retry"

    assert 'Did you mean "one"?' in misspelt["error"]["message"]
    assert run.where() == "before_step two"
    assert len(run("GET debug/state")["breakpoints"]) == 1
    assert run("GET debug/context")["vars"]["n"] == 0


def test_a_failed_step_is_retried_through_continue(server):
    run = Rest(
        server, chain(transform("read", "$.vars.given.n"), variables={"given": {}}), {"break_on_error": True}
    )
    assert run("GET debug/context")["error"]["code"] == "missing_value"

    run("POST debug/variables", variables={"given": {"n": 3}})
    run("POST debug/continue", retry=True)

    assert run.read()["output"] == 3
    [edit] = run("GET debug/edits")["items"]
    assert (edit["by"], place(edit["at"])) == ("operator", "step_error read")


def test_the_latest_fifty_snapshots_are_kept(server):
    run = Rest(server, chain(mapped("all", list(range(54)), transform(""))), {})

    kept = run("GET debug/snapshots")["items"]

    assert [each["number"] for each in kept] == list(range(11, 61))
    assert place(kept[-1]["at"]) == "after_step end"
    assert run("GET debug/snapshots/11")["context"]["index"] == 7
    run("GET debug/snapshots/10", 404)


def test_a_diff_names_what_was_added_removed_and_changed(server):
    changing = transform("change", 5, set={"tags": ["a"], "on": True, "my-key": 1})
    run = Rest(server, chain(changing, variables={"tags": ["a", "b"], "on": 1}), {})

    found = run("GET debug/snapshots/3/diff/4")["items"]

    assert {each["path"]: each["change"] for each in found} == {
        "$.vars.tags[1]": "removed",
        "$.vars.on": "changed",
        '$.vars["my-key"]': "added",
        "$.nodes.change": "added",
        "$.output": "added",
    }
    assert {"path": "$.vars.on", "change": "changed", "before": 1, "after": True} in found
