import pytest

from agent_runtime.services.triggers import call_back, post_event
from tests.support.building import call, chain, decision, each, graph, node, output, transform
from tests.support.home import statuses, steps
from tests.support.waiting import until


def wait(id="paid", **fields):
    return node(id, "wait", **{"event": "paid", **fields})


def post(home, payload, key=None, name="paid"):
    post_event(home.app, home.key, name, payload, key)


def call_run_back(run, payload, name=None, key=None):
    call_back(run.home.app, run.record().callback_token, name, payload, key)


def with_timeout():
    nodes = [wait(deadline_seconds=3_600), output("came"), output("late", value="late")]
    return graph(nodes, ["start > paid", "paid > came", "paid > late ? timeout"])


def test_a_wait_holds_nothing_until_the_event_with_its_key_gives_its_output(home):
    home.publish(chain(wait(key="$.input.order")))
    mine, other = home.start("flow", {"order": 7}), home.start("flow", {"order": 8})
    assert mine.parked().status == other.parked().status == "waiting"

    post(home, "no key")
    post(home, "another name", "7", name="refunded")
    post(home, {"amount": 5}, "7")

    assert mine.finished().output == {"amount": 5}
    assert other.read().status == "waiting"


def test_one_event_ends_the_waits_of_all_open_runs(home):
    home.publish(chain(wait()))
    runs = [home.start("flow") for _ in range(3)]

    post(home, False, "any key")

    assert [run.finished().output for run in runs] == [False] * 3


def test_the_deadline_takes_the_timeout_edge_or_fails_the_step(home):
    handled, unhandled = home.start(with_timeout()), home.start(chain(wait(deadline_seconds=3_600)))
    assert handled.parked().status == unhandled.parked().status == "waiting"

    home.pass_time(3_601)

    assert handled.finished().output == "late"
    assert unhandled.finished().error.code == "deadline_passed"


def test_an_event_counts_by_when_it_came_and_not_by_when_a_worker_looked(home):
    home.publish(with_timeout())
    in_time, too_late = home.start("flow"), home.start("flow")
    assert in_time.parked().status == too_late.parked().status == "waiting"
    home.stop_worker()

    call_run_back(in_time, "in time")
    home.pass_time(3_601)
    call_run_back(too_late, "too late")
    home.start_worker()

    assert (in_time.finished().output, too_late.finished().output) == ("in time", "late")


def test_an_event_that_comes_before_the_wait_begins_is_kept(home):
    run = home.start(chain(decision("ask"), wait()))

    post(home, "early")
    run.answer("ask", "approve")

    assert run.finished().output == "early"


def test_an_event_from_before_the_run_is_kept_by_its_key_for_one_run(home):
    post(home, "early", "7")

    first = home.run(chain(wait(key=7)))
    second, keyless = home.start("flow"), home.start(chain(wait()))

    assert first.output == "early"
    assert second.parked().status == keyless.parked().status == "waiting"


def test_a_run_gets_each_event_once_and_in_order(home):
    run = home.start(chain(wait("one"), wait("two"), wait("three")))

    post(home, 1)
    post(home, 2)
    until(lambda: statuses(run.read()).get("three") == "waiting")
    post(home, 3)

    assert [steps(run.finished())[id].output for id in ("one", "two", "three")] == [1, 2, 3]


def test_each_item_of_a_map_gets_the_callback_with_its_key(home):
    run = home.start(chain(node("all", "map", items=["a", "b"], each=each(wait(key="$.item")))))
    run.parked()

    call_run_back(run, "for nobody", "refunded", "a")
    call_run_back(run, "B", "paid", "b")
    call_run_back(run, "A", None, "a")

    assert run.finished().output == ["A", "B"]


def test_a_restart_takes_the_callback_that_came_too_late_for_its_run(home):
    run = home.start(chain(wait("one"), wait("two", deadline_seconds=3_600)))
    call_run_back(run, "first")
    until(lambda: statuses(run.read()).get("two") == "waiting")
    home.pass_time(3_601)
    assert run.finished().status == "failed"

    call_run_back(run, "second")

    assert run.restart().finished().output == "second"


def test_a_restart_that_asks_again_waits_for_a_new_callback(home):
    run = home.start(chain(call("charge"), wait()))
    call_run_back(run, "declined")
    assert run.finished().output == "declined"

    again = run.restart("charge")
    assert again.parked().status == "waiting"
    call_run_back(run, "paid")

    assert again.finished().output == "paid"


def callback_url(server, run_id):
    return until(lambda: (step := steps(server.client.get(run_id)).get("tell")) and step.output)


def test_a_callback_address_takes_any_body_for_its_run_alone(server, sender, name):
    waits = [wait("named", key=7), wait("nameless"), wait("binary")]
    end = output(include=["named", "nameless", "binary"])
    server.publish(chain(transform("tell", "$.run.callback_url"), *waits, end), name)
    mine, other = server.client.start(name), server.client.start(name)
    url = callback_url(server, mine.id)

    assert sender.post(f"{url}x").status_code == 404
    assert sender.get(url).status_code == 405
    replies = [
        sender.post(f"{url}/paid?key=7", data={"status": "ok"}, headers={"Idempotency-Key": "1"}),
        sender.post(f"{url}/paid?key=7", data={"status": "again"}, headers={"Idempotency-Key": "1"}),
        sender.post(url, json=[1]),
        sender.put(url, content=b"%PDF", headers={"Content-Type": "application/pdf"}),
    ]

    assert [reply.json()["is_new"] for reply in replies] == [True, False, True, True]
    got = server.client.wait(mine.id).output
    assert (got["named"], got["nameless"], got["binary"]["size"]) == ({"status": "ok"}, [1], 4)
    assert server.client.cancel(other.id).status == "cancelled"
    assert statuses(server.client.get(other.id)).get("named") != "succeeded"


@pytest.mark.kills
def test_waits_events_and_deliveries_outlive_a_kill(own_server, sender):
    definition = chain(transform("tell", "$.run.callback_url"), wait("one"), wait("two", event="shipped"))
    definition["nodes"][0]["starts_on"] = [{"kind": "webhook", "dedupe_key": "$.input.body"}]
    own_server.publish(definition)
    url = own_server.http.get("/api/workflows/flow/triggers").json()["items"][0]["url"]
    run_id = sender.post(url, json=1).json()["run_id"]
    address = callback_url(own_server, run_id)
    own_server.client.post_event("shipped", "before the kill")

    own_server.kill_and_restart()

    assert sender.post(url, json=1).json() == {"result": "repeated", "run_id": run_id}
    sender.post(address, json="after the kill")
    run = own_server.client.wait(run_id)
    assert (steps(run)["one"].output, run.output) == ("after the kill", "before the kill")


def test_a_repeated_callback_to_an_old_call_does_not_answer_the_new_one(home):
    hand_out = transform("tell", "$.run.callback_url")
    run = home.start(chain(hand_out, decision("hold"), wait()))
    for _ in range(2):
        call_run_back(run, "declined")
    run.answer("hold", "approve")
    assert run.finished().output == "declined"

    again = run.restart("tell")
    again.answer("hold", "approve")
    call_run_back(again, "paid")

    assert again.finished().output == "paid"


def test_a_child_gets_an_event_that_came_before_it_began(home):
    home.publish(chain(wait()), "child")
    run = home.start(chain(decision("hold"), node("below", "workflow", workflow="child")))
    post(home, "early")
    run.answer("hold", "approve")

    assert run.finished().output == "early"
