import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from tests.durability.dagster_record import DAGSTER_EVENTS, DAGSTER_RUNS, dagster_disagreements
from tests.durability.disk import JOURNAL, is_at_rest
from tests.durability.starting import spawn
from tests.support.building import call, chain, decision, each, node, prompt, transform
from tests.support.server import Server
from tests.support.waiting import until

pytestmark = pytest.mark.kills

INTAKE = Path(__file__).parents[2] / "examples" / "intake.yaml"


def test_the_intake_example_finishes_after_a_kill_while_it_waited(own_server, remote):
    def model(request):
        if not request.get("tools"):
            return "Charged twice."
        return "Refund it." if request["messages"][-1]["role"] == "tool" else [("find_customer", {"id": "7"})]

    remote.model, client = model, own_server.client
    client.publish("intake", INTAKE)
    run = client.start("intake", {"text": "Twice!", "customer_id": "42"}, variables={"crm": remote.url})
    assert client.wait(run.id).status == "waiting"
    [asked] = client.decisions(run.id)

    own_server.kill_and_restart()

    assert client.decisions(run.id) == [asked]
    client.answer(asked.id, "approve")
    run = client.wait(run.id)
    assert (run.status, run.output) == ("succeeded", {"advice": "Refund it."})
    assert len(remote.turns) == 3
    assert len(remote.calls("customers/42")) == len(remote.calls("customers/7")) == 1
    until(lambda: own_server.dagster_status(run.id) == "SUCCESS")


def test_the_event_stream_goes_on_across_a_kill_and_gives_each_event_once(own_server, remote):
    client, gate, seen = own_server.client, remote.hold("look"), []
    own_server.publish(chain(prompt("first"), call("look", "get"), prompt("second")))
    run = client.start("flow")

    def follow():
        for event in client.stream(run.id):
            seen.append(event)

    with ThreadPoolExecutor() as pool:
        following = pool.submit(follow)
        until(lambda: remote.calls("look") and any(event.data.get("node") == "look" for event in seen))
        own_server.kill()
        gate.set()
        own_server.start()
        following.result(60)

    assert seen == list(client.stream(run.id))
    succeeded = [event.data.get("node") for event in seen if event.data.get("status") == "succeeded"]
    assert succeeded == ["start", "first", "look", "second", "end", None]


@pytest.mark.databases("sqlite")
@pytest.mark.parametrize("locked", [DAGSTER_EVENTS, DAGSTER_RUNS])
def test_dagster_is_told_what_a_kill_kept_from_it(own_server, locked):
    client, home = own_server.client, own_server.command.home
    doubles = node("doubles", "map", items=[1, 2], each=each(transform("", ["$.item", "$.item"])))
    run = own_server.run(chain(decision("review"), doubles))
    until(lambda: is_at_rest(home))

    with closing(sqlite3.connect(home / locked, timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        client.answer(client.decisions(run.id)[0].id, "approve")
        assert client.wait(run.id).output == [[1, 1], [2, 2]]
        own_server.kill()
    assert list(dagster_disagreements(home))
    own_server.start()

    until(lambda: is_at_rest(home))
    assert own_server.dagster_status(run.id) == "SUCCESS"
    assert list(dagster_disagreements(home)) == []


@pytest.mark.parametrize("file", [JOURNAL, DAGSTER_RUNS, DAGSTER_EVENTS])
def test_a_kill_while_the_first_start_makes_a_database_leaves_a_home_that_works(tmp_path, file):
    first = Server(tmp_path)
    spawn(first)
    try:
        # Not `until`, whose pauses are long enough to make every table in.
        while not (first.command.home / file).exists():
            assert first.process.poll() is None, first.log.read_text()
            time.sleep(0.0005)
    finally:
        first.__exit__()

    with Server(tmp_path) as server:
        run = server.run(chain(transform("echo")), "hello")

        assert run.output == "hello"
        until(lambda: server.dagster_status(run.id) == "SUCCESS")
    assert "Traceback" not in server.log.read_text()
