"""Code beside the product's other parts: the library, files, Dagster, limits on tools, and kills."""

import json
import os
import signal

import psutil
import pytest

from tests.code.writing import code, code_tool
from tests.debugger.driving import at, debug
from tests.runtime.helpers import put_in_library
from tests.support.building import TOOLS, call, chain, transform
from tests.support.home import Run
from tests.support.server import Command
from tests.support.waiting import until


def test_a_library_tool_brings_the_tools_that_its_code_calls(home, remote):
    put_in_library(home, "tool", "fetch", **TOOLS["get"])
    twice = "async def main(input): return [(await call_tool('fetch', {'path': p}))['path'] for p in 'ab']"
    put_in_library(home, "tool", "both", **code_tool(twice, tools=["fetch"]))

    assert home.run(chain(call("work", "both"))).output == ["a", "b"]


def test_gathered_calls_wait_for_a_tools_rate_limit_and_approval(home, remote):
    limited = TOOLS["post"] | {"rate_limit": {"requests": 2, "per_seconds": 3_600}}
    limited["approval"] = {"when": "$.input.body == 0"}
    work = code(
        """
        import asyncio

        async def main(input):
            sent = await asyncio.gather(*[call_tool("post", {"path": "pay", "body": n}) for n in range(4)])
            return [each["body"] for each in sent]
        """,
        tools=["post"],
    )
    run = home.start(chain(work, tools={"post": limited}))
    run.answer("work", "approve")
    until(lambda: len(remote.requests) == 2 and run.read().status == "waiting")
    home.pass_time(3_601)

    assert run.finished().output == [0, 1, 2, 3]
    assert len(remote.requests) == 4


def test_code_reads_and_makes_files(home):
    work = code(
        """
        async def main(input):
            sheet = await write_file("leads.csv", "name;amount\\nZoë;12,5".encode() + b"\\n")
            rows = await read_file(sheet, "rows", types={"amount": "number"})
            book = await write_file("leads.xlsx", rows, columns=["amount", "name"])
            start = (await read_file(book, "bytes"))[:2].decode()
            return [sheet["content_type"], rows, start, await read_file(book)]
        """
    )

    assert home.run(chain(work)).output == [
        "text/csv",
        [{"name": "Zoë", "amount": 12.5}],
        "PK",
        'Sheet "Sheet1":\namount,name\n12.5,Zoë',
    ]


def test_code_runs_a_private_child(home):
    work = code("async def main(input): return [await run_workflow('inner', n) for n in range(2)]")

    assert home.run(chain(work, workflows={"inner": chain(transform("wrap", ["$.input"]))})).output == [
        [0],
        [1],
    ]


def test_a_workflow_test_stands_in_for_the_tools_answers_and_waits_of_code(tmp_path):
    work = code(
        """
        async def main(input):
            await sleep(86_400)
            return [await call_tool("post", {"path": "pay"}), (await ask("Again?", ["yes", "no"]))["outcome"]]
        """,
        tools=["post"],
    )
    case = {"name": "a", "tools": {"post": {"output": 1}}, "answers": {"work": "no"}}
    cases = {"workflow": "flow.yaml", "cases": [case | {"expect": {"output": [1, "no"]}}]}
    (tmp_path / "flow.yaml").write_text(json.dumps(chain(work, variables={"remote": "http://127.0.0.1"})))
    (tmp_path / "flow.test.yaml").write_text(json.dumps(cases))

    tested = Command(tmp_path)("test", str(tmp_path / "flow.test.yaml"))

    assert tested.returncode == 0, tested.stdout + tested.stderr


def test_the_debugger_stops_once_at_each_child_of_code(home):
    home.publish(chain(), "child")
    work = code("async def main(input): return [await run_workflow('child', n) for n in range(2)]")

    paused = debug(home, chain(work), at("sub_workflow_entry"), at("sub_workflow_exit"))

    assert paused.stops() == ["sub_workflow_entry work", "sub_workflow_exit work"] * 2
    assert paused.run.read().output == [0, 1]


def test_dagsters_own_executor_runs_code(with_dagster, home):
    work = code("async def main(input): return await prompt(str(input['n'] * 2))")
    job = home.dagster.compiled(home.publish(chain(work))).job

    result = job.execute_in_process({"resources": {"workflow": {"config": {"input": {"n": 21}}}}})

    assert Run(home, result.run_id).read().output == "42"


@pytest.mark.kills
def test_code_whose_process_is_killed_goes_on_in_another(home, remote):
    gate = remote.hold("pay")
    work = code("async def main(input): return await call_tool('post', {'path': 'pay'})", tools=["post"])
    run = home.start(chain(work))
    until(lambda: remote.requests)

    [sandbox] = [child for child in psutil.Process().children() if child.name() == "monty"]
    sandbox.kill()
    gate.set()

    assert (run.finished().status, remote.paths) == ("succeeded", ["pay"])


@pytest.mark.kills
def test_a_loop_outlives_a_kill_and_an_interrupt_and_repeats_nothing(own_server, remote):
    work = code(
        """
        import uuid

        async def main(input):
            sent = []
            while (await ask("Another?", ["yes", "no"]))["outcome"] == "yes":
                print("Sending", len(sent))
                sent.append((await call_tool("post", {"path": "send", "body": uuid.uuid4()}))["body"])
                sum([n * n for n in range(1_000_000)])
            return sent
        """,
        tools=["post"],
    )
    client = own_server.client
    own_server.publish(chain(work, transform("same")))
    run = client.start("flow")

    def answer(outcome):
        [asked] = until(lambda: [each for each in client.decisions(run.id) if each.status == "open"])
        client.answer(asked.id, outcome)

    answer("yes")
    until(lambda: remote.requests and client.decisions(run.id))
    own_server.kill_and_restart()
    answer("yes")
    until(lambda: len(remote.requests) == 2)
    # Ctrl-C in a terminal reaches the sandbox's processes too.
    os.killpg(own_server.process.pid, signal.SIGINT)
    own_server.process.wait(60)
    own_server.start()
    answer("no")

    assert client.wait(run.id).output == [request.body for request in remote.requests]
    assert len(remote.requests) == 2
    logged = [event.data["message"] for event in client.stream(run.id) if event.kind == "log"]
    assert logged == ["Sending 0", "Sending 1"]
