"""A rate limit holds as its server sees it, and the calls over it wait in order.

Most limits here are per hour, so nothing gets through until the test moves the clock.
"""

import json
import time

import pytest

from agent_runtime.services import debugger
from agent_runtime.services.connections import put_connection
from agent_runtime.services.run_views import run_overview
from definitions.reader import Source
from tests.code.writing import code_tool
from tests.durability.disk import rows
from tests.runtime.helpers import (
    DAY,
    HOUR,
    agent,
    calling_each,
    child,
    helper,
    mapped,
    put_in_library,
    saying,
)
from tests.support.building import TOOLS, call, chain, decision, edge, graph, node, output, prompt
from tests.support.local_server import LocalServer, QuietHandler
from tests.support.server import kill_group
from tests.support.telegram import Telegram
from tests.support.waiting import until

on_sqlite = pytest.mark.databases("sqlite")


def hourly(requests):
    return {"requests": requests, "per_seconds": HOUR}


def limited(*nodes, rate_limit, **fields):
    return chain(*nodes, tools={"post": TOOLS["post"] | {"rate_limit": rate_limit}}, **fields)


def connect(home, name="crm", **fields):
    put_connection(home.app, home.key, name, Source.of({"kind": "api", "base_url": home.remote.url} | fields))


def waits(run):
    overview = run_overview(run.home.app, run.home.key, run.id)
    return [(wait.node, wait.calls, wait.reason) for wait in overview.rate_limit_waits]


def waiting(run, calls=1):
    """Wait until the run is parked with so many calls in a queue."""
    until(lambda: sum(count for _, count, _ in waits(run)) == calls and run.record().lease_holder is None)
    return run


def test_calls_over_the_limit_wait_in_order_across_runs_and_outside_their_timeout(home, remote):
    runs = [home.start(limited(call("a"), rate_limit=hourly(1)))]
    runs[0].finished()
    runs += [
        waiting(home.start(limited(call(path, timeout_seconds=60), rate_limit=hourly(1)))) for path in "bc"
    ]
    assert waits(runs[1]) == [("b", 1, 'The tool "post" allows 1 request per 3,600 s.')]

    home.pass_time(HOUR)
    assert runs[1].finished().status == "succeeded"
    waiting(runs[2])
    assert remote.paths == ["a", "b"]

    home.pass_time(HOUR)
    assert (runs[2].finished().status, waits(runs[2])) == ("succeeded", [])


@on_sqlite
def test_windows_that_passed_with_no_worker_are_not_saved_up(home, remote):
    run = waiting(home.start(limited(calling_each("all", "abcdef", concurrency=6), rate_limit=hourly(2))), 4)

    home.stop_worker()
    home.pass_time(10 * HOUR)
    home.start_worker()

    waiting(run, 2)
    assert sorted(remote.paths) == list("abcd")


@on_sqlite
def test_a_window_begins_with_the_reply_since_the_request_may_have_been_slow_to_arrive(home, remote):
    reply = remote.hold("slow")
    first = home.start(limited(call("slow"), rate_limit={"requests": 1, "per_seconds": 10}))
    until(lambda: remote.calls("slow"))
    second = waiting(home.start(limited(call("next"), rate_limit={"requests": 1, "per_seconds": 10})))

    home.pass_time(15)
    replied_at = home.app.clock()
    reply.set()
    first.finished()

    assert second.record().due_at == pytest.approx(replied_at + 12, abs=2)
    assert remote.paths == ["slow"]


def test_a_cancelled_run_gives_its_places_to_the_calls_behind_it(home, remote):
    paths = [f"p{number}" for number in range(30)]
    wide = waiting(home.start(limited(calling_each("all", paths, concurrency=30), rate_limit=hourly(1))), 29)
    behind = waiting(home.start(limited(call("behind"), rate_limit=hourly(1))))

    wide.cancel()
    home.pass_time(HOUR)

    assert (behind.finished().status, remote.paths) == ("succeeded", ["p0", "behind"])


@on_sqlite
def test_a_step_that_is_cancelled_gives_up_its_place_while_its_run_goes_on(home, remote):
    home.run(limited(call("first"), rate_limit=hourly(1)))
    either = node("either", "merge", mode="any", cancel_rest=True)
    race = graph(
        [call("lost"), decision("won"), either, decision("later"), output()],
        ["start > lost", "start > won", "lost > either", "won > either", "either > later", "later > end"],
        tools={"post": TOOLS["post"] | {"rate_limit": hourly(1)}},
    )
    ahead = waiting(home.start(race))
    behind = waiting(home.start(limited(call("behind"), rate_limit=hourly(1))))

    ahead.answer("won", "approve")
    ahead.decision("later")
    home.pass_time(HOUR)

    assert (behind.finished().status, remote.paths) == ("succeeded", ["first", "behind"])


@on_sqlite
def test_a_retry_counts_as_a_request(home, remote):
    remote.fail("pay", 429)
    run = home.start(limited(call("pay"), rate_limit=hourly(1)))
    run.parked()

    home.pass_time(60)
    waiting(run)
    assert remote.paths == ["pay"]

    home.pass_time(HOUR)
    assert (run.finished().status, remote.paths) == ("succeeded", ["pay", "pay"])


@on_sqlite
def test_a_library_tool_has_one_limit_and_a_workflows_own_tool_has_its_own(home, remote):
    tool = {"kind": "http", "url": f"{remote.url}/x", "rate_limit": hourly(1)}
    put_in_library(home, "tool", "shared", **tool)
    for name in ("one", "two"):
        home.publish(chain(call("own", "own"), call("shared", "shared"), tools={"own": tool}), name)

    home.run("one")

    assert [step for step, *_ in waits(waiting(home.start("two")))] == ["shared"]


@on_sqlite
@pytest.mark.parametrize("is_in_library", [True, False])
def test_private_children_share_a_tools_limit_with_their_file(home, remote, is_in_library):
    tool = {"kind": "http", "url": f"{remote.url}/x", "rate_limit": hourly(1)}
    put_in_library(home, "tool", "shared", **tool)
    inner = {key: value for key, value in chain(call("again", "shared")).items() if key != "tools"}
    tools = {} if is_in_library else {"shared": tool}
    run = home.start(chain(call("first", "shared"), child("inner"), workflows={"inner": inner}, tools=tools))

    waiting(until(run.children)[0])
    assert remote.paths == ["x"]


def test_a_tight_tool_does_not_hold_up_its_connection_and_a_changed_limit_applies_at_once(home, remote):
    connect(home, rate_limit=hourly(2))
    free = {"kind": "http", "connection": "crm", "url": "free"}
    tools = {"free": free, "tight": free | {"url": "tight", "rate_limit": hourly(1)}}
    waiting(home.start(chain(mapped("all", call("item", "tight"), [1, 2, 3], concurrency=3), tools=tools)), 2)

    run = waiting(home.start(chain(call("a", "free"), call("b", "free"), tools=tools)))
    assert waits(run) == [("b", 1, 'The connection "crm" allows 2 requests per 3,600 s.')]

    connect(home, rate_limit=hourly(1))
    until(lambda: "allows 1 request per" in waits(run)[0][2])
    connect(home)
    assert (run.finished().status, remote.paths) == ("succeeded", ["tight", "free", "free"])


@on_sqlite
def test_a_models_turns_and_an_agents_tool_calls_wait_and_the_model_hears_nothing_of_it(home, remote):
    put_in_library(home, "model", "default", model="m", base_url=f"{remote.url}/v1", rate_limit=hourly(2))
    remote.model = saying([("post", {"path": "a"}), ("post", {"path": "b"})], "done", "first", "second")
    asks = agent(), prompt("one"), prompt("two")
    run = waiting(home.start(limited(*asks, agents=helper("post"), rate_limit=hourly(1))))
    assert (len(remote.turns), len(remote.requests)) == (1, 2)

    home.pass_time(HOUR)
    until(lambda: waits(run) == [("two", 1, 'The model "default" allows 2 requests per 3,600 s.')])

    home.pass_time(HOUR)
    assert (run.finished().output, len(remote.requests)) == ("second", 6)


@on_sqlite
def test_a_workflow_tool_starts_its_children_within_its_limit(home):
    home.publish(chain(), "child")
    tools = {"child": {"kind": "workflow", "workflow": "child", "rate_limit": hourly(1)}}
    run = waiting(home.start(chain(call("a", "child"), call("b", "child"), tools=tools)))
    assert len(run.children()) == 1

    home.pass_time(HOUR)
    assert (run.finished().status, len(run.children())) == ("succeeded", 2)


@on_sqlite
def test_a_code_tool_counts_once_however_often_it_waits_and_its_own_calls_wait_too(home, remote):
    both = """
        import asyncio
        async def main(input):
            return len(await asyncio.gather(*[call_tool("post", {"path": path}) for path in "ab"]))
    """
    definition = limited(call("run", "both"), rate_limit=hourly(1))
    definition["tools"]["both"] = code_tool(
        both, tools=["post"], rate_limit={"requests": 1, "per_seconds": DAY}
    )
    run = waiting(home.start(definition))

    home.pass_time(HOUR)

    assert (run.finished().output, remote.paths) == (2, ["a", "b"])


@on_sqlite
def test_a_paused_run_holds_nobody_up_and_queues_again_when_it_continues(home, remote):
    home.run(limited(call("first"), rate_limit=hourly(1)))
    definition = limited(call("paused"), rate_limit=hourly(1))
    definition["nodes"] += [decision("ask"), output("other")]
    definition["edges"] += [edge("start > ask"), edge("ask > other")]
    paused = waiting(home.start(definition))
    behind = waiting(home.start(limited(call("behind"), rate_limit=hourly(1))))
    debugger.pause(home.app, home.key, paused.id)
    paused.answer("ask", "approve")
    until(lambda: paused.record().status == "paused")

    home.pass_time(HOUR)
    behind.finished()
    debugger.resume(home.app, home.key, paused.id)
    home.pass_time(HOUR)

    assert (paused.finished().status, remote.paths) == ("succeeded", ["first", "behind", "paused"])


@on_sqlite
def test_messages_and_notices_share_a_limit_and_a_waiting_notice_delays_no_answer(home):
    with Telegram() as bot:
        put_connection(home.app, home.key, "bot", Source.of(bot.connection | {"rate_limit": hourly(1)}))
        tell = node("tell", "send", connection="bot", to="1", text="Hello")
        review = decision("review", notify=[{"connection": "bot", "to": chat} for chat in (2, 3)])
        asking = waiting(home.start(chain(tell, review)))
        home.pass_time(HOUR)
        until(lambda: len(bot.calls("sendMessage")) == 2)
        waiting(asking)
        behind = waiting(home.start(chain(tell)))

        asking.answer("review", "approve")
        assert asking.finished().status == "succeeded"
        home.pass_time(HOUR)

        assert (behind.finished().status, len(bot.calls("sendMessage"))) == ("succeeded", 3)
        assert bot.texts(1) == ["Hello", "Hello"]


class Pages(QuietHandler):
    """Serves three pages at /1, /2 and /3, and redirects /moved to the last."""

    def do_POST(self):
        self.server.arrivals.append((self.path, time.monotonic()))
        page = 0 if self.path == "/moved" else int(self.path[1:])
        body = json.dumps([page]).encode()
        self.send_response(200 if page else 307)
        self.send_header("Location", "/3")
        if page < 3:
            self.send_header("Link", f'</{page + 1}>; rel="next"')
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def pages():
    with LocalServer(Pages) as server:
        server.arrivals = []
        yield server


@on_sqlite
def test_each_page_waits_its_turn_and_none_is_read_twice_even_by_a_post(home, pages):
    tool = {
        "kind": "http",
        "method": "POST",
        "url": f"{pages.url}/1",
        "paginate": {},
        "rate_limit": hourly(2),
    }
    run = waiting(home.start(chain(call("read", "list"), tools={"list": tool})))
    assert len(pages.arrivals) == 2

    home.pass_time(HOUR)

    assert (run.finished().output, [path for path, _ in pages.arrivals]) == ([1, 2, 3], ["/1", "/2", "/3"])


@on_sqlite
def test_a_redirect_to_the_same_server_counts_as_a_request(home, pages):
    rate_limit = {"requests": 1, "per_seconds": 0.2}
    tool = {"kind": "http", "method": "POST", "url": f"{pages.url}/moved", "rate_limit": rate_limit}

    assert home.run(chain(call("read", "get"), tools={"get": tool})).output == [3]
    assert min(gaps(pages)) >= 0.2


def gaps(server, requests=1):
    """Return the seconds from each arrival to the one that is so many requests later."""
    times = sorted(at for _, at in server.arrivals)
    return [later - earlier for earlier, later in zip(times, times[requests:], strict=False)]


@on_sqlite
@pytest.mark.usefixtures("with_dagster")
def test_dagsters_own_executor_keeps_the_limit(home, pages):
    tool = {"kind": "http", "method": "POST", "url": f"{pages.url}/1", "paginate": {}}
    tool["rate_limit"] = {"requests": 1, "per_seconds": 0.2}
    job = home.dagster.compiled(home.publish(chain(call("read", "list"), tools={"list": tool}))).job

    assert job.execute_in_process().success
    assert len(pages.arrivals) == 3
    assert min(gaps(pages)) >= 0.2


@pytest.mark.cluster
def test_processes_that_race_for_one_limit_never_exceed_it(home, dagwright, pages, tmp_path):
    rate_limit = {"requests": 4, "per_seconds": 0.3}
    put_in_library(
        home, "tool", "shared", kind="http", method="POST", url=f"{pages.url}/3", rate_limit=rate_limit
    )
    file = tmp_path / "race.json"
    file.write_text(json.dumps(chain(mapped("all", call("item", "shared"), list(range(16)), concurrency=16))))
    home.publish(json.loads(file.read_text()), "race")

    commands = [dagwright.start("run", file, log=tmp_path / f"{number}.log") for number in range(2)]
    until(lambda: pages.arrivals, 120)
    home.run("race")

    assert [command.wait(120) for command in commands] == [0, 0]
    assert len(pages.arrivals) == 48
    assert min(gaps(pages, 4)) >= 0.3


@on_sqlite
@pytest.mark.kills
def test_a_command_does_not_wait_behind_a_killed_one_whose_calls_are_then_made_once(
    home, remote, dagwright, tmp_path
):
    home.stop_worker()
    tool = TOOLS["post"] | {"url": f"{remote.url}/{{{{ input.path }}}}"}
    put_in_library(home, "tool", "shared", **tool, rate_limit={"requests": 1, "per_seconds": 3})
    files = {name: tmp_path / f"{name}.json" for name in ("abc", "z")}
    for paths, file in files.items():
        items = [{"path": path} for path in paths]
        file.write_text(json.dumps(chain(mapped("all", call("item", "shared"), items, concurrency=3))))
    killed = dagwright.start("run", files["abc"], log=tmp_path / "killed.log")
    until(
        lambda: rows(dagwright.home, "SELECT 1 FROM calls WHERE kind = 'tool' AND status = 'succeeded'"), 60
    )
    kill_group(killed)

    assert dagwright("run", files["z"]).returncode == 0
    home.start_worker()

    until(lambda: home.pass_time(0.1) or len(remote.paths) == 4)
    assert sorted(remote.paths) == list("abcz")
