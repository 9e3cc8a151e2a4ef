import re

from dagwright import Client
from tests.support.building import chain, decision
from tests.support.server import Server


def test_the_first_starts_key_is_shown_once_and_a_stream_outlives_a_stop(tmp_path, remote):
    with Server(tmp_path, remote, operator_key=None) as server:
        [token] = re.findall(r"dw_\S+", server.log.read_text())
        [link] = re.findall(r"http\S+ticket=\S+", server.log.read_text())
        assert server.http.get(link).status_code == 303

        with Client(server.url, token) as client:
            client.publish("flow", chain(decision("review"), variables={"remote": remote.url}))
            run = client.wait(client.start("flow").id)
            stream = client.stream(run.id)
            events = [next(stream)]

            server.process.terminate()
            assert server.process.wait(60) == 0
            server.command.installed = True
            server.start()
            client.answer(client.decisions(run.id)[0].id, "approve")
            events += stream

            assert events == list(client.stream(run.id))
            assert events[-1].data["status"] == "succeeded"
        log = server.log.read_text()
        assert (log.count("dw_"), log.count("ticket="), log.count("Traceback")) == (1, 1, 0)


def test_a_port_or_a_home_in_use_is_named(server):
    same_port = server.command("serve", "--port", server.port)
    same_home = server.command("serve", "--port", 0)

    assert (same_port.returncode, same_home.returncode) == (2, 2)
    assert f"Cannot listen on 127.0.0.1:{server.port}" in same_port.stderr
    assert "Another server is already using" in same_home.stderr
