import pytest

from agent_runtime.services.decisions import answer_decision
from tests.code.writing import code, code_tool, log_of
from tests.runtime.helpers import (
    DAY,
    agent,
    cut_off,
    failure,
    helper,
    mapped,
    saying,
    seconds_until_due,
)
from tests.support.building import chain, prompt, transform
from tests.support.waiting import until


def replay_from_the_journal(run):
    """Make the run's next wake-up start from the store, as it would after a crash."""
    until(lambda: run.read().status == "waiting")
    run.home.stop_worker()
    run.home.start_worker()


def test_each_call_gives_what_its_node_gives_and_a_replay_repeats_none(home, remote):
    home.publish(chain(transform("echo", {"child": "$.input.n"})), "child")
    work = code(
        """
        import asyncio

        async def main(input):
            print("Starting")
            first = await asyncio.gather(
                call_tool("post", {"path": "a", "body": 1}),
                prompt("{{ not a template }}", instructions="{% nor this"),
                run_workflow("child", {"n": 2}),
            )
            answer = await ask("Go on?", ["yes", "no"])
            print("Answered", answer["outcome"])
            await sleep(7 * 86_400)
            return [*first, answer]
        """,
        tools=["post"],
    )
    run = home.start(chain(work), "given")
    run.decision("work")
    replay_from_the_journal(run)
    run.answer("work", "yes", comment="Fine")
    until(lambda: seconds_until_due(run) == 7 * DAY)
    home.pass_time(7 * DAY)

    *first, answer = run.finished().output
    assert first == [{"path": "a", "body": 1}, "{{ not a template }}", {"child": 2}]
    assert answer | {"by": 0} == {
        "outcome": "yes",
        "by": 0,
        "comment": "Fine",
        "fields": {},
        "input": "given",
    }
    assert (len(remote.calls("a")), len(remote.turns), len(run.children())) == (1, 1, 1)
    assert remote.turns[0]["messages"][0]["content"] == "{% nor this"
    assert log_of(run) == ["Starting", "Answered yes"]


def test_a_replay_sees_gathered_calls_end_in_the_same_order(home, remote):
    work = code(
        """
        import asyncio
        ended = []

        async def fetch(name):
            await call_tool("post", {"path": name})
            ended.append(name)
            await call_tool("post", {"path": f"after-{name}", "body": len(ended)})

        async def main(input):
            await asyncio.gather(*[fetch(name) for name in "abc"])
            await ask("Done?", ["yes"])
            return ended
        """,
        tools=["post"],
    )
    gates = {name: remote.hold(name) for name in "cab"}
    run = home.start(chain(work))
    for name, gate in gates.items():
        gate.set()
        until(lambda name=name: remote.calls(f"after-{name}"))
    replay_from_the_journal(run)
    run.answer("work", "yes")

    assert run.finished().output == ["c", "a", "b"]
    assert len(remote.requests) == 6


def test_one_answer_is_acted_on_while_another_is_awaited(home, remote):
    work = code(
        """
        import asyncio

        async def settle(name):
            answer = await ask(name, ["pay", "refuse"])
            return (await call_tool("post", {"path": name, "body": answer["outcome"]}))["body"]

        async def main(input):
            return await asyncio.gather(settle("ada"), settle("bob"))
        """,
        tools=["post"],
    )
    run = home.start(chain(work))
    until(lambda: len(run.decisions()) == 2)
    asked = {decision.question: decision.id for decision in run.decisions()}

    answer_decision(home.app, home.key, asked["bob"], "refuse")
    until(lambda: remote.calls("bob"))
    replay_from_the_journal(run)
    answer_decision(home.app, home.key, asked["ada"], "pay")

    assert run.finished().output == ["pay", "refuse"]
    assert remote.paths == ["bob", "ada"]


def test_the_clock_and_random_numbers_replay_but_differ_between_runs(home, remote):
    work = code(
        """
        import datetime, os, random, time, uuid

        def look():
            return [time.time(), datetime.datetime.now(), random.random(), uuid.uuid4(), os.urandom(4).hex()]

        async def main(input):
            before = look()
            await call_tool("post", {"path": "before", "body": before})
            await sleep(86_400)
            after = look()
            await call_tool("post", {"path": "after", "body": after})
            await ask("Done?", ["yes"])
            return [before, after]
        """,
        tools=["post"],
    )
    run, other = home.start(chain(work)), home.start("flow")
    until(lambda: run.read().status == other.read().status == "waiting")
    home.pass_time(DAY)
    run.decision("work")
    replay_from_the_journal(run)
    home.pass_time(DAY)
    run.answer("work", "yes")

    before, after = run.finished().output
    sent = [request.body for request in remote.calls("before")]
    sent.remove(before)
    assert after in [request.body for request in remote.calls("after")]
    assert round((after[0] - before[0]) / DAY) == 1
    assert all(len(set(values)) == 3 for values in list(zip(before, after, *sent, strict=True))[2:])


@pytest.mark.settings(max_code_seconds=0.3)
def test_waiting_does_not_count_against_the_time_limit_and_a_timeout_can_win_a_race(home, remote):
    gate = remote.hold("slow")
    work = code(
        """
        import asyncio

        async def main(input):
            slow = asyncio.create_task(call_tool("get", {"path": "slow"}))
            asking = asyncio.create_task(ask("?", ["a"]))
            done, _ = await asyncio.wait([slow, asking], timeout=0.5)
            await call_tool("get", {"path": "late"})
            return [len(done), (await slow)["path"]]
        """,
        tools=["get"],
    )
    run = home.start(chain(work, prompt("next", "{{ input }}")))
    until(lambda: remote.calls("late") or run.read().error)
    gate.set()

    assert run.finished().output == '[0, "slow"]'
    assert len(run.decisions("cancelled")) == 1


def test_code_can_catch_a_calls_error(home, remote):
    remote.fail("bad", 404, 404)
    work = code(
        """
        import asyncio

        async def main(input):
            calls = [call_tool(name, {"path": path}) for name, path in input]
            results = await asyncio.gather(*calls, prompt("Hi", colour=1), return_exceptions=True)
            return [str(r).split(":")[0] if isinstance(r, Exception) else r["path"] for r in results]
        """,
        tools=["get"],
    )
    run = home.run(chain(work), [["get", "bad"], ["get", "good"], ["post", "unlisted"]])

    assert run.output == ["http_error", "good", "unknown_tool", "invalid_input"]


@pytest.mark.parametrize("again", ["retry", "restart"])
def test_an_uncaught_error_is_the_steps_own_and_only_its_call_is_made_again(home, remote, again):
    remote.fail("flaky", 500)
    work = code(
        """
        import asyncio, time, uuid

        async def main(input):
            await call_tool("post", {"path": "pay", "body": [uuid.uuid4(), time.time()]})
            calls = call_tool("get", {"path": "flaky"}), call_tool("post", {"path": "mail"})
            return [each["path"] for each in await asyncio.gather(*calls)]
        """,
        tools=["get", "post"],
        max_attempts=2 if again == "retry" else 1,
        retry_delay_seconds=0,
    )
    run = home.start(chain(work))
    if again == "restart":
        assert failure(run.finished()) == ("failed", "http_error", "work")
        assert run.read().error.message.startswith("Line 6 of the code: ")
        run = run.restart()

    assert run.finished().output == ["flaky", "mail"]
    assert sorted(remote.paths) == ["flaky", "flaky", "mail", "pay"]


def test_code_cannot_catch_and_repeat_a_call_that_may_have_taken_effect(home, remote):
    remote.hold("pay")
    work = code(
        """
        async def main(input):
            for attempt in range(3):
                try:
                    return await call_tool("post", {"path": "pay"})
                except Exception:
                    pass
        """,
        tools=["post"],
    )
    run = home.start(chain(work))
    cut_off(home, "pay")

    assert failure(run.finished()) == ("failed", "interrupted", "work")
    assert remote.paths == ["pay"]


def test_a_call_that_is_never_awaited_is_an_error_and_is_not_made(home, remote):
    run = home.run(chain(code("def main(input): call_tool('post', {'path': 'a'})", tools=["post"])))

    assert ('Add an "await"' in run.error.message, remote.paths) == (True, [])


def test_an_agents_code_tool_can_wait_for_a_person(home, remote):
    confirm = code_tool("async def main(input): return (await ask(input['about'], ['yes']))['outcome']")
    remote.model = saying([("confirm", {"about": "Refund?"})], "Done.")
    run = home.start(chain(agent(), agents=helper("confirm"), tools={"confirm": confirm}))
    replay_from_the_journal(run)
    run.answer("helper", "yes")

    assert run.finished().output == "Done."
    assert remote.turns[-1]["messages"][-1]["content"] == "yes"


def test_more_steps_can_wait_for_calls_than_there_are_processes(home, remote):
    gate = remote.hold("slow")
    work = code(
        "async def main(n): return (await call_tool('post', {'path': 'slow', 'body': n}))['body']",
        tools=["post"],
    )
    run = home.start(chain(mapped("all", work, concurrency=40)), list(range(40)))
    until(lambda: len(remote.calls("slow")) == 40)
    gate.set()

    assert run.finished().output == list(range(40))


@pytest.mark.settings(max_code_memory_bytes=20_000_000)
def test_code_can_wait_with_a_state_that_is_too_large_to_save(home, remote):
    gate = remote.hold("slow")
    work = code(
        """
        async def main(n):
            kept = [str(digit) * 1_500_000 for digit in range(10)]
            await call_tool("post", {"path": "slow"})
            await sleep(0.01)
            return len(kept)
        """,
        tools=["post"],
    )
    run = home.start(chain(mapped("all", work, concurrency=18)), list(range(18)))
    until(lambda: len(remote.calls("slow")) == 18 or run.read().error)
    gate.set()

    assert run.finished().output == [10] * 18
    assert len(remote.requests) == 18
