import psutil
import pytest

from tests.durability.disk import rows
from tests.durability.starting import spawn
from tests.support.building import call, chain, each, node
from tests.support.waiting import until

pytestmark = pytest.mark.kills


def test_sigterm_lets_a_call_finish_and_the_next_server_goes_on(own_server, remote):
    client, gate = own_server.client, remote.hold("pay")
    ticks = node("ticks", "map", items=[0] * 500, concurrency=1, each=each(node("", "wait", seconds=0.2)))
    own_server.publish(chain(ticks), "clock")
    own_server.publish(chain(call("pay"), call("ship")))
    clock, run = client.start("clock"), client.start("flow")
    until(lambda: remote.calls("pay"))

    own_server.process.terminate()
    # Its waits are too short to park it, so the clock is let go only when the worker is stopping.
    let_go = "SELECT 1 FROM runs WHERE id = ? AND lease_holder IS NULL"
    until(lambda: rows(own_server.command.home, let_go, clock.id))
    gate.set()

    assert own_server.process.wait(60) == 0
    assert remote.paths == ["pay"]
    own_server.start()
    assert client.wait(run.id).status == "succeeded"
    assert remote.paths == ["pay", "ship"]
    assert "Traceback" not in own_server.log.read_text()


def test_sigterm_also_lets_a_call_finish_that_began_before_the_api_was_up(own_server, remote):
    gate = remote.hold("look")
    own_server.publish(chain(call("look", "get")))
    run = own_server.client.start("flow")
    until(lambda: remote.calls("look"))
    own_server.kill()
    spawn(own_server)
    until(lambda: len(remote.calls("look")) == 2)

    own_server.process.terminate()
    gate.set()

    assert own_server.process.wait(60) == 0
    own_server.start()
    assert own_server.client.wait(run.id).status == "succeeded"
    assert len(remote.calls("look")) == 2


GATED = """
import os, time
from pathlib import Path

def pay(number):
    Path(os.environ["FOLDER"], f"began-{number}-{os.getpid()}").touch()
    while not Path(os.environ["FOLDER"], "open").exists():
        time.sleep(0.05)
    return number
"""


def test_sigterm_to_every_process_lets_python_calls_finish_and_begins_no_queued_one(own_server, tmp_path):
    (tmp_path / "gated.py").write_text(GATED)
    tool = {"kind": "python", "function": f"{tmp_path}/gated.py:pay", "env": {"FOLDER": str(tmp_path)}}
    paying = each(node("", "tool", tool="pay", max_attempts=3))
    own_server.publish(
        chain(node("all", "map", items="$.input", concurrency=50, each=paying), tools={"pay": tool})
    )
    run = own_server.client.start("flow", [{"number": number} for number in range(20)])

    def begun():
        return sorted(int(file.name.split("-")[1]) for file in tmp_path.glob("began-*"))

    until(lambda: len(begun()) == 16, 90)
    server = psutil.Process(own_server.process.pid)
    for process in [server, *server.children(recursive=True)]:
        process.terminate()
    until(lambda: "Stopping" in own_server.log.read_text())
    (tmp_path / "open").touch()

    assert own_server.process.wait(60) == 0
    assert len(begun()) == 16
    own_server.start()
    assert own_server.client.wait(run.id).output == begun() == list(range(20))
