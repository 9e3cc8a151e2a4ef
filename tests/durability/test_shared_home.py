"""The command line beside a server, on one home."""

import json
from subprocess import DEVNULL, PIPE

import pytest

from tests.durability.dagster_record import dagster_disagreements
from tests.durability.disk import is_at_rest, rows
from tests.support.building import call, chain, decision, node, output, prompt, transform
from tests.support.server import free_port
from tests.support.waiting import until


@pytest.fixture
def start_command(own_server, remote, tmp_path):
    """Starts `dagwright run` on a definition, with its child workflows in files beside it."""
    processes = []

    def start(definition, **children):
        for name, written in {"local": definition, **children}.items():
            document = written | {"name": name, "variables": {"remote": remote.url}}
            (tmp_path / f"{name}.json").write_text(json.dumps(document))
        arguments = "run", tmp_path / "local.json", "--json"
        processes.append(own_server.command.spawn(*arguments, stdin=DEVNULL, stdout=PIPE))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()


def holders(server):
    query = """
        SELECT name, lease_holder FROM runs JOIN workflows ON workflows.id = workflow_id
        WHERE ended_at IS NULL
    """
    return dict(rows(server.command.home, query))


def local_run_id(server):
    [run] = server.http.get("/api/runs", params={"workflow": "local"}).json()["items"]
    return run["id"]


def test_a_command_and_the_server_each_work_on_their_own_runs(own_server, remote, start_command):
    gates = [remote.hold(path) for path in ("local", "served")]
    command = start_command(
        chain(node("kid", "workflow", workflow="kid")),
        # A wait that parks both runs, so that the server could claim them when they are due.
        kid=chain(node("nap", "wait", seconds=2), call("local")),
    )
    until(lambda: remote.calls("local"))
    own_server.publish(chain(call("served")), "served")
    served = own_server.client.start("served")
    until(lambda: remote.calls("served"))

    held_by = holders(own_server)
    [(commands_worker,)] = rows(own_server.command.home, "SELECT reserved_for FROM runs WHERE parent_id > ''")
    assert held_by["kid"] == commands_worker
    assert held_by["served"] not in (None, commands_worker)
    gates[0].set()
    assert json.loads(command.communicate(timeout=60)[0])["status"] == "succeeded"
    gates[1].set()
    assert own_server.client.wait(served.id).status == "succeeded"
    assert remote.paths == ["local", "served"]
    until(lambda: is_at_rest(own_server.command.home))
    assert list(dagster_disagreements(own_server.command.home)) == []


def test_decide_reaches_a_run_of_the_server(own_server):
    run = own_server.run(chain(decision("review"), output(value="$.input.comment")))
    [asked] = own_server.client.decisions(run.id)

    assert own_server.command("decide", asked.id, "approve", "--comment", "Fine.").returncode == 0

    assert own_server.client.wait(run.id).output == "Fine."


def test_runs_cancel_stops_a_run_that_the_server_is_working_on(own_server, remote):
    remote.hold("pay")
    own_server.publish(chain(call("pay"), call("ship")))
    run = own_server.client.start("flow")
    until(lambda: remote.calls("pay"))

    assert own_server.command("runs", "cancel", run.id).returncode == 0

    until(lambda: own_server.dagster_status(run.id) == "CANCELED")
    assert own_server.client.get(run.id).status == "cancelled"
    assert remote.paths == ["pay"]


@pytest.mark.kills
def test_the_server_takes_over_from_a_command_that_was_killed(own_server, remote, start_command):
    gate = remote.hold("look")
    command = start_command(
        chain(prompt("summary"), call("look", "get"), node("kid", "workflow", workflow="kid")),
        kid=chain(transform("done", "Done.")),
    )
    until(lambda: remote.calls("look"))

    command.kill()
    command.wait()
    gate.set()

    run = own_server.client.wait(local_run_id(own_server))
    assert (run.status, run.output) == ("succeeded", "Done.")
    assert (len(remote.turns), len(remote.calls("look"))) == (1, 2)
    until(lambda: is_at_rest(own_server.command.home))
    assert list(dagster_disagreements(own_server.command.home)) == []


@pytest.mark.databases("sqlite")
def test_a_second_server_on_the_home_is_refused(own_server):
    second = own_server.command("serve", "--port", free_port())

    assert second.returncode != 0
    assert "Another server is already using" in second.stderr
    assert own_server.run(chain(transform("echo")), "hello").output == "hello"
