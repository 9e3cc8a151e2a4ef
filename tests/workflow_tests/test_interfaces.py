"""Trials, pins and exports through REST and the command line."""

import json

from dagwright.testing import load_tests
from tests.support.building import chain, output, prompt

FLOW = chain(prompt("draft", "real"), prompt("letter", "Dear {{ input }}"), output())


def test_a_node_is_tried_and_pinned_over_rest(server):
    http, base = server.http, "/api/workflows/trials"
    past = server.run(FLOW, name="trials")

    def output_of(route, **body):
        return http.post(f"{base}/{route}?wait=30", json=body).json()["output"]

    assert output_of("nodes/letter/try", input="Ada") == "Dear Ada"
    assert output_of("nodes/letter/try", from_run=past.id) == "Dear real"
    assert http.put(f"{base}/pins/draft", json={"from_run": past.id}).json()["output"] == "real"
    assert http.put(f"{base}/pins/draft", json={"output": "pin"}).is_success
    assert [(pin["node"], pin["output"]) for pin in http.get(f"{base}/pins").json()["items"]] == [
        ("draft", "pin")
    ]
    assert (output_of("runs", trial=True), output_of("runs")) == ("Dear pin", "Dear real")
    assert http.put(f"{base}/pins/draft", json={}).status_code == 422
    assert http.put(f"{base}/pins/nope", json={"output": 1}).status_code == 404
    assert http.delete(f"{base}/pins/draft").status_code == 204
    assert http.get(f"{base}/pins/draft").status_code == 404


def test_a_run_is_exported_over_rest(server, folder):
    run = server.run(FLOW, name="exported")
    folder.write("exported.json", FLOW)

    reply = server.http.get(f"/api/runs/{run.id}/as-test")

    [test] = load_tests(folder.write("a.test.yaml", reply.text))
    assert test.check().output == "Dear real"


def test_a_run_is_exported_pinned_and_tried_from_the_command_line(dagwright, folder, remote):
    file, test_file = folder.write("my flow.json", FLOW), folder.path / "tests" / "past" / "a.test.yaml"
    run_id = json.loads(dagwright("run", file, "--json").stdout)["id"][:8]

    dagwright("runs", "export", run_id, "--as-test", "--workflow", file, "-o", test_file)
    dagwright("pins", "set", file, "draft", "--output", '"pin"')
    trial = dagwright("run", file, "--trial")
    alone = dagwright("try", file, "letter", "--from-run", run_id)

    [test] = load_tests(test_file)
    assert (test.target.origin, test.check().output) == (str(file), "Dear real")
    assert (trial.stdout, "Pinned, so not run: draft" in trial.stderr) == ("Dear pin\n", True)
    assert (alone.stdout, len(remote.turns)) == ("Dear real\n", 4)
    assert "pin" in dagwright("pins", "list", "my-flow").stdout.split()
