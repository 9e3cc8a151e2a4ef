import pytest

from agent_runtime.services.app import open_app
from agent_runtime.services.triggers import post_event
from definitions.problems import InvalidWorkflowError
from resources.store import locks
from resources.store.tables.triggers import triggers
from tests.support.building import chain, node, output
from tests.support.triggers import listening
from tests.support.waiting import until
from tests.triggers.helpers import inputs_of, on, runs_of, served_runs, switch

PAID = {"kind": "event", "event": "paid"}
FAILING = output(fail={"code": "broken", "message": "On purpose."})


def post(home, payload, name="paid", **more):
    return post_event(home.app, home.key, name, payload, **more)


def test_an_event_starts_each_workflow_that_listens_for_it(home, listener):
    home.publish(on(PAID))
    home.publish(on(PAID | {"when": "$.input.total > 100"}), "large")

    post(home, {"total": 1}, name="refunded")
    for payload in ({"total": 5}, "no total", {"total": 500}):
        post(home, payload)

    assert inputs_of(home, 1, "large") == [{"total": 500}]
    assert inputs_of(home, 3) == [{"total": 5}, "no total", {"total": 500}]
    assert runs_of(home)[0].finished().started_via == "event"


def test_an_event_that_another_process_posts_wakes_its_listener(home, listener, monkeypatch):
    monkeypatch.setattr("sensors.listeners.LONGEST_WAIT_FOR_EVENTS_SECONDS", 3_600)
    home.publish(on(PAID))

    with open_app(home.app.settings) as other:
        for count in (1, 2):
            post_event(other, other.operator(), "paid", count)
            assert inputs_of(home, count)[-1] == count


def test_events_start_one_run_each_across_downtime_and_republishing(home):
    home.stop_worker()
    post(home, "before it was published")
    home.publish(on(PAID))
    for number in range(120):
        post(home, number)

    with listening(home):
        until(lambda: runs_of(home))
    home.publish(on(PAID, do=[output(value=2)]))
    with listening(home):
        post(home, 120)
        until(lambda: runs_of(home)[-1].read().input == 120)

    assert inputs_of(home, 121) == list(range(121))


def test_events_that_came_while_it_was_off_start_nothing(home, listener):
    home.publish(on(PAID))
    switch(home, False)
    post(home, "while off")

    switch(home, True)
    post(home, "while on")

    assert inputs_of(home, 1) == ["while on"]


def test_a_payload_that_does_not_fit_the_schema_fails_its_run_and_blocks_nothing(home, listener):
    home.publish(on(PAID, input_schema={"required": ["total"]}))

    post(home, {})
    post(home, {"total": 1})

    assert inputs_of(home, 2) == [{}, {"total": 1}]
    unfit, fit = (run.finished() for run in runs_of(home))
    assert (unfit.error.code, fit.status) == ("invalid_input", "succeeded")


def test_a_runs_end_starts_a_workflow_with_its_document(home, listener):
    home.publish(on({"kind": "event", "event": "run.failed"}), "alarm")
    home.publish(on({"kind": "event", "event": "run.succeeded"}), "cheer")

    failed, succeeded = home.run(chain(FAILING)), home.run(chain(), {"a": 1})

    assert inputs_of(home, 1, "alarm") == [failed.model_dump(mode="json", exclude={"steps"})]
    assert [(told["id"], told["output"]) for told in inputs_of(home, 1, "cheer")] == [
        (succeeded.id, {"a": 1})
    ]


def test_a_run_that_expires_raises_run_failed(home, listener):
    home.publish(on({"kind": "event", "event": "run.failed"}), "alarm")

    expired = home.run(chain(node("pause", "wait", event="never"), expires_after_seconds=0.1))

    assert [(told["id"], told["status"]) for told in inputs_of(home, 1, "alarm")] == [(expired.id, "expired")]


def test_a_handler_that_fails_does_not_start_itself_nor_does_its_child(home, listener):
    home.publish(chain(FAILING), "child")
    handle = node("handle", "workflow", workflow="child")
    home.publish(on({"kind": "event", "event": "run.failed"}, do=[handle]), "alarm")

    first = home.run(chain(FAILING))
    assert until(lambda: runs_of(home, "alarm"))[0].finished().status == "failed"
    second = home.run("flow")

    assert [told["id"] for told in inputs_of(home, 2, "alarm")] == [first.id, second.id]


def test_a_run_event_that_never_comes_is_refused_at_validation(home):
    with pytest.raises(InvalidWorkflowError, match=r"run\.succeeded and run\.failed"):
        home.publish(on({"kind": "event", "event": "run.ended"}))
    with pytest.raises(InvalidWorkflowError, match='use a "workflow" node'):
        home.publish(chain(node("pause", "wait", event="run.succeeded")))


def test_an_event_posted_twice_with_one_id_counts_once(server, name):
    server.publish(on({"kind": "event", "event": name}), name)

    replies = [
        server.http.post("/api/events", json=body)
        for body in (
            {"event": name, "payload": "first", "id": 1},
            {"name": name, "payload": "again", "id": "1"},
        )
    ]

    assert [(reply.status_code, reply.json()["is_new"]) for reply in replies] == [(202, True), (202, False)]
    assert server.client.post_event(name, "second", id="2")
    until(lambda: len(served_runs(server, name)) >= 2)
    assert [server.client.get(run["id"]).input for run in served_runs(server, name)] == ["second", "first"]


def test_posting_needs_a_key_and_a_name_that_is_not_reserved(server, sender):
    assert sender.post(f"{server.url}/api/events", json={"event": "paid"}).status_code == 401
    for body, code in (({}, "invalid_request"), ({"event": "run.failed"}, "reserved_event")):
        assert server.http.post("/api/events", json=body).json()["error"]["code"] == code


@pytest.mark.logs_errors
def test_a_trigger_whose_plugin_is_gone_stops_no_other(home):
    home.publish(on(PAID), "orphan")
    home.app.store.write(
        lambda db: db.execute(triggers.update().values(kind="uninstalled")), locks.INSTALLATION
    )
    home.publish(on(PAID))

    with listening(home):
        post(home, "heard")

        assert until(lambda: runs_of(home), 10)[0].read().input == "heard"
