import time

import pytest

from tests.durability.disk import rows
from tests.durability.starting import spawn
from tests.support.building import call, chain, prompt
from tests.support.server import Server
from tests.support.waiting import until

pytestmark = pytest.mark.kills


@pytest.fixture
def frail_server(tmp_path, remote, database):
    with Server(tmp_path, remote, max_recoveries=1, lease_seconds=3, **database) as server:
        yield server


def run_poison(server):
    """Run a workflow whose call brings the server down whenever it is made, and return its ended run."""
    remote = server.remote
    remote.hold("poison")
    server.publish(chain(call("poison", "get")), "poison")
    run_id, kills = server.client.start("poison").id, 0

    def has_ended():
        nonlocal kills
        if len(remote.calls("poison")) > kills:
            kills += 1
            server.kill()
            spawn(server)
        return rows(server.command.home, "SELECT ended_at FROM runs WHERE id = ?", run_id)[0][0]

    until(has_ended, 120)
    return server.client.get(run_id)


def test_a_run_that_brings_its_worker_down_every_time_is_given_up(frail_server, remote):
    run = run_poison(frail_server)

    assert (run.status, run.error.code) == ("failed", "recovery_limit")
    assert "DAGWRIGHT_MAX_RECOVERIES" in run.error.message
    assert len(remote.calls("poison")) == 2
    until(lambda: frail_server.dagster_status(run.id) == "FAILURE")


def test_a_slow_run_beside_it_is_not_given_up_too(frail_server, remote):
    def think_long(request):
        time.sleep(3)
        return "Done."

    remote.model = think_long
    frail_server.publish(chain(prompt("think")))
    bystander = frail_server.client.start("flow")
    until(lambda: remote.turns)

    assert run_poison(frail_server).error.code == "recovery_limit"

    bystander = frail_server.client.wait(bystander.id)
    assert (bystander.error, bystander.output) == (None, "Done.")


def test_a_run_that_gets_further_between_kills_is_never_given_up(frail_server, remote):
    gates = {path: remote.hold(path) for path in ("one", "two")}
    frail_server.publish(chain(*(call(path, "get") for path in gates)))
    run = frail_server.client.start("flow")

    for path, gate in gates.items():
        until(lambda path=path: remote.calls(path))
        frail_server.kill()
        gate.set()
        frail_server.start()

    assert frail_server.client.wait(run.id).status == "succeeded"
