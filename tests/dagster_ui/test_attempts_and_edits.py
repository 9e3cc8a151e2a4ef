"""Dagster's page of a run agrees with ours on retries, and on what was edited in the debugger."""

import pytest

from tests.debugger.driving import Rest, at, two_steps
from tests.support.building import call, chain, node, output, transform
from tests.support.waiting import until


def fetching(path, **options):
    return node("all", "map", items=[{"path": path}], each={"type": "tool", "tool": "get"}) | options


@pytest.mark.parametrize("delay_seconds", [0, 0.2])
def test_each_attempt_is_shown_with_its_times_and_its_error(server, ui, name, delay_seconds):
    server.remote.fail(name, 500, 502)
    flaky = call(name, "get") | {"max_attempts": 3, "retry_delay_seconds": delay_seconds}

    ours = server.run(chain(flaky), name=name)
    shown = ui.ended(ours.id)

    first, second, third = shown.attempts[name]
    assert (ours.steps[1].attempts, shown.steps[name]) == (3, "SUCCESS")
    assert first["startTime"] < first["endTime"] <= second["startTime"] - delay_seconds / 2
    assert second["endTime"] <= third["startTime"] < third["endTime"]
    assert ["500" in shown.errors(name)[0], "502" in shown.errors(name)[1]] == [True, True]


def test_a_step_that_waits_for_its_next_attempt_is_up_for_retry(server, ui, name):
    server.remote.fail(name, 500)
    ui.publish(chain(call(name, "get") | {"max_attempts": 2, "retry_delay_seconds": 600}), name)
    id = server.client.start(name).id

    assert len(ui.waiting(id).events(name, "ExecutionStepUpForRetryEvent")) == 1

    server.client.cancel(id)
    shown = ui.ended(id)
    assert (shown.steps[name], len(shown.errors(name))) == ("SKIPPED", 1)


@pytest.mark.parametrize("delay_seconds", [0, 0.5])
def test_a_map_and_its_item_show_their_attempts_and_their_last_error(server, ui, name, delay_seconds):
    server.remote.fail(name, 500, 502)

    ours = server.run(chain(fetching(name, max_attempts=2, retry_delay_seconds=delay_seconds)), name=name)
    shown = ui.ended(ours.id)

    for step in ("all_item[0]", "all_results"):
        assert (len(shown.attempts[step]), shown.steps[step]) == (2, "FAILURE")
        assert ["500" in shown.errors(step)[0], "502" in shown.errors(step)[1]] == [True, True]


def test_a_retry_from_the_debugger_is_an_attempt(server, ui):
    broken = chain(transform("one", "$.vars.order.total"), variables={"order": {}})
    run = Rest(server, broken, {"break_on_error": True})
    run("POST debug/variables", variables={"order": {"total": 5}})
    run("POST debug/continue", retry=True)

    shown = ui.ended(run.id)

    assert (len(shown.attempts["one"]), shown.outputs("one")) == (2, ["5"])
    assert shown.errors("one")[0].startswith("missing_value: ")


def test_a_reused_step_has_the_attempts_that_our_page_gives_it(server, ui, name):
    server.remote.fail(name, 500)
    first = server.run(
        chain(call(name, "get") | {"max_attempts": 2, "retry_delay_seconds": 0}, output()), name=name
    )

    again = server.client.wait(server.client.restart(first.id, "end").id)

    assert (again.steps[1].reused, again.steps[1].attempts) == (True, 2)
    assert len(ui.ended(again.id).attempts[name]) == 2


def test_each_edit_of_an_output_is_shown_once_after_what_the_step_gave(server, ui):
    run = Rest(server, two_steps(), {"breakpoints": [at(step="two")]})
    until(lambda: (shown := ui.run(run.id)) and shown.outputs("one") == ["1"])

    run("POST debug/variables", outputs={"one": 8})
    until(lambda: ui.run(run.id).outputs("one") == ["1", "8"])
    run("POST debug/variables", variables={"n": 7}, outputs={"one": 9})
    run("POST debug/continue")

    shown = ui.ended(run.id)
    assert (run.read()["output"], shown.outputs("one")) == ([9, 7], ["1", "8", "9"])
    assert shown.metadata("one", "EngineEvent") == {"before": "8", "after": "9"}
    assert shown.metadata(None, "EngineEvent")["variables"] == '{"n": 7}'
    assert len(shown.attempts["one"]) == 1
