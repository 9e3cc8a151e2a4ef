from tests.agents.cast import agents, last_message, play
from tests.debugger.driving import at, child, debug, machine, mapped
from tests.support.building import call, chain, node, prompt, transform
from tests.support.home import steps

NEEDS_N = transform("", "$.vars.given.n")
EMPTY = {"given": {}}


def test_a_failed_step_is_tried_again_in_place_until_it_succeeds(home, remote):
    remote.fail("send", 404, 404)
    paused = debug(home, chain(call("before"), call("send")), break_on_error=True)

    assert paused.stops(retry=True) == ["step_error send"] * 2

    run = paused.run.read()
    assert (run.status, steps(run)["send"].attempts, steps(run)["send"].error) == ("succeeded", 3, None)
    assert remote.paths == ["before", "send", "send", "send"]


def test_a_retry_takes_its_input_from_an_edited_output(home):
    paused = debug(home, chain(transform("source", {}), transform("read", "$.input.n")), break_on_error=True)

    paused.edit(outputs={"source": {"n": 4}})
    paused.go(retry=True)

    assert paused.run.read().output == 4


def test_a_failed_item_is_tried_again_alone(home, remote):
    remote.fail("b", 404)
    items = [{"path": path} for path in "abc"]
    paused = debug(home, chain(mapped("all", items, call(""))), break_on_error=True)
    assert paused.where() == "step_error all[1]"
    home.stop_worker()

    paused.release(retry=True)
    home.start_worker()

    assert [each["path"] for each in paused.run.finished().output] == ["a", "b", "c"]
    assert remote.paths == ["a", "b", "b", "c"]


def test_a_retried_item_sees_an_edited_variable(home):
    paused = debug(home, chain(mapped("all", [1, 2], NEEDS_N), variables=EMPTY), break_on_error=True)

    paused.edit({"given": {"n": 5}})

    assert (paused.go(retry=True), paused.run.read().output) == ("succeeded", [5, 5])


def test_the_error_of_an_item_does_not_stop_the_run_again_at_its_map(home):
    paused = debug(home, chain(mapped("all", [1, 2], NEEDS_N), variables=EMPTY), break_on_error=True)

    assert paused.stops() == ["step_error all[0]"]
    assert paused.run.read().status == "failed"


def test_a_retry_keeps_a_paid_call_that_the_edit_does_not_change(home, remote):
    asking = prompt("ask", "Hello", set={"n": "$.vars.given.n"})
    paused = debug(home, chain(asking, variables=EMPTY), break_on_error=True)

    paused.edit({"given": {"n": 1}})

    assert (paused.go(retry=True), paused.run.read().output) == ("succeeded", "Hello")
    assert len(remote.turns) == 1


def test_a_retry_makes_again_only_the_model_calls_that_the_edit_changes(home, remote):
    play(remote, ann=["hello"], bob=[lambda request: request["messages"][0]["content"]])
    chat = node("chat", "group_chat", participants=["ann", "bob"], max_rounds=2, set={"n": "$.vars.given.n"})
    cast = agents("ann", bob={"instructions": "bob is {{ vars.mood }}"})
    paused = debug(home, chain(chat, agents=cast, variables=EMPTY | {"mood": "sad"}), break_on_error=True)

    paused.edit({"given": {"n": 1}, "mood": "glad"})
    paused.go(retry=True)

    run = paused.run.read()
    assert run.output["summary"] == "bob is glad"
    assert [turn["messages"][0]["content"] for turn in remote.turns] == ["ann", "bob is sad", "bob is glad"]
    assert run.usage.input_tokens == 30


def test_a_retried_machine_goes_on_from_the_state_that_failed(home, remote):
    states = machine("loop", ask=prompt("", "Hello"), read=NEEDS_N)
    paused = debug(home, chain(states, variables=EMPTY), break_on_error=True)

    paused.edit({"given": {"n": 1}})

    assert (paused.go(retry=True), paused.run.read().output) == ("succeeded", 1)
    assert [last_message(turn) for turn in remote.turns] == ["Hello"]


def test_an_edit_before_a_retry_wins_over_what_earlier_states_set_or_were_given(home):
    both = transform("", ["$.vars.given.n", "$.vars.other"])
    states = machine("loop", spoil=transform("", set=EMPTY), read=both)
    first_state = at("state_machine_state", once=True)
    paused = debug(home, chain(states, variables={"other": 0}), first_state, break_on_error=True)
    paused.edit({"other": 1})
    assert paused.go() == "step_error loop"

    paused.edit({"given": {"n": 2}, "other": 2})

    assert (paused.go(retry=True), paused.run.read().output) == ("succeeded", [2, 2])


def test_a_retried_machine_that_takes_another_way_does_the_states_on_that_way(home):
    states = machine("loop", fork=transform(""), left=transform("", "left"), right=transform("", "right"))
    states["states"]["fork"]["transitions"].insert(0, {"when": "$.vars.turn", "to": "right"})
    states["states"]["left"]["transitions"][0]["when"] = False
    paused = debug(home, chain(states, variables={"turn": False}), break_on_error=True)

    paused.edit({"turn": True})

    assert (paused.go(retry=True), paused.run.read().output) == ("succeeded", "right")


def test_a_retry_of_a_failed_child_starts_another(home, remote):
    remote.fail("send", 404)
    home.publish(chain(call("send")), "child")
    paused = debug(home, chain(child("outer")), break_on_error=True)

    assert paused.where() == "step_error outer/send"
    assert paused.go() == "step_error outer"
    assert paused.go(retry=True) == "succeeded"
    assert [each.read().status for each in paused.run.children()] == ["failed", "succeeded"]
