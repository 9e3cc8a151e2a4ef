import pytest

from agent_nodes.code import MODULES
from definitions.problems import InvalidWorkflowError
from tests.code.writing import code, code_tool, log_of
from tests.runtime.helpers import agent, failure, helper, mapped, saying, tool_results
from tests.support.building import call, chain
from tests.support.waiting import until


def test_what_main_returns_is_the_output(home):
    plain = code("def main(input): return [n * 2 for n in input]", "plain")
    awaited = code("async def main(input): return {'sum': sum(input), 'text': 'é\\u2028'}", "awaited")

    assert home.run(chain(plain, awaited), [1, 2]).output == {"sum": 6, "text": "é\u2028"}


def test_values_that_json_lacks_keep_their_value_or_fail_naming_their_type(home):
    work = code("""
        from __future__ import annotations
        import dataclasses, datetime, decimal

        @dataclasses.dataclass
        class Line:
            price: decimal.Decimal

        def main(input):
            values = [Line(decimal.Decimal("1.10")), datetime.date(2031, 1, 2), {7}, (1, 2), 10**30]
            return {"values": values, "bytes": b"x", "nan": float("nan")}[input]

        if __name__ == "__main__":
            raise SystemExit
    """)
    home.publish(chain(work))

    assert home.run("flow", "values").output == [{"price": "1.10"}, "2031-01-02", [7], [1, 2], 10**30]
    assert "type bytes is not JSON" in home.run("flow", "bytes").error.message
    assert "not JSON compliant: nan" in home.run("flow", "nan").error.message


def test_a_failure_gives_its_line_and_keeps_what_was_printed(home):
    work = code("""
        import zoneinfo  # This makes the sandbox rewrite the code.

        def total(order):
            # A comment.
            return order["sum"]

        def main(input):
            print("Adding", input)
            return total(input)
    """)
    run = home.start(chain(work))

    assert failure(run.finished()) == ("failed", "code_error", "work")
    assert run.read().error.message == "Line 5 of the code raised KeyError: sum"
    assert log_of(run) == ["Adding {}"]


def test_code_that_expects_a_field_as_its_argument_is_not_given_the_whole_input(home):
    home.publish(chain(code("def main(text: str): return len(text)")))

    assert 'use input["text"]' in home.run("flow", {"text": "hello"}).error.message
    assert home.run("flow", "hello").output == 5


def test_an_exception_can_be_raised_with_any_value(home):
    home.publish(
        chain(code("def main(input):\n  if input: raise ValueError(input)\n  raise TypeError('a', 1)"))
    )

    assert home.run("flow", ["a"]).error.message == "Line 2 of the code raised ValueError: ['a']"
    assert home.run("flow", []).error.message == "Line 3 of the code raised TypeError: ('a', 1)"


def test_the_log_takes_only_so_many_prints(home):
    run = home.start(chain(code("def main(input):\n  for n in range(50_000): print(n)")))

    assert run.finished().status == "succeeded"
    assert log_of(run) == [*map(str, range(1_000)), "The code printed more, which is left out."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("def main(input):\n  return (", "Line 2 of the code: '(' was never closed."),
        (
            "\n\nimport requests\ndef main(input): pass",
            'Line 1 of the code: the sandbox has no module "requests"',
        ),
        (
            "def main(input):\n  from urllib import request",
            'Line 2 of the code: the sandbox has no module "urllib.r',
        ),
        ("import jsn\ndef main(input): pass", 'Did you mean "json"?'),
        ("def main(input):\n  await sleep(1)", 'Write "async def".'),
        ("def main(input):\n  del input['a']", 'Line 2 of the code: the sandbox has no "del"'),
        ("def main(a, b): pass", '"main" must take one argument'),
        ("def run(input): pass", 'must define "main(input)"'),
        (
            "async def main(input):\n  await call_tool('post')",
            'Line 2 of the code calls "post", which is not in',
        ),
        ("async def pay(): pass\ndef main(input):\n  pay()", "Line 3 of the code: pay() is async"),
        ("x = " + "-" * 100_000 + "1", "nested too deeply"),
    ],
    ids=range(11),
)
def test_validation_reports_what_could_not_run(home, text, message):
    with pytest.raises(InvalidWorkflowError) as refusal:
        home.publish(chain(code(text)))

    assert [(problem.node, message in problem.message) for problem in refusal.value.problems] == [
        ("work", True)
    ]
    assert not refusal.value.problems[0].message.endswith("?.")


def test_every_module_that_validation_accepts_can_be_imported(home):
    imports = "".join(f"import {name}\n" for name in sorted(MODULES))

    assert home.run(chain(code(f"{imports}def main(input): return 1"))).output == 1


def test_code_sees_no_file_environment_or_earlier_run(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PRIVATE", "hush")
    (tmp_path / "private.txt").write_text("hush")
    work = code("""
        import os, pathlib, zoneinfo
        seen = []

        def main(path):
            for look in (lambda: open(path).read(), lambda: pathlib.Path(path).read_text(),
                         lambda: os.getenv("PRIVATE"), lambda: os.environ, lambda: zoneinfo.ZoneInfo(path),
                         lambda: secrets):
                try:
                    seen.append(look())
                except Exception:
                    seen.append("refused")
            return seen
    """)
    home.publish(chain(work))

    assert [home.run("flow", str(tmp_path / "private.txt")).output for _ in range(2)] == [["refused"] * 6] * 2


@pytest.mark.settings(max_code_seconds=0.3, max_code_calls=30, max_value_bytes=2_000_000)
@pytest.mark.parametrize(
    ("body", "limit"),
    [
        ("while True:\n    try:\n      while True: pass\n    except BaseException: pass", "CODE_SECONDS"),
        ("import os\n  while True: os.urandom(1)", "CODE_SECONDS"),
        ("while True: await sleep(0)", "CODE_CALLS"),
        ("return 'x' * 10**10", "CODE_MEMORY_BYTES"),
        ("return 'x' * 3_000_000", "VALUE_BYTES"),
        ("while True:\n    try: print('x' * 10**6)\n    except BaseException: pass", "VALUE_BYTES"),
    ],
    ids=["loop", "asking", "calling", "memory", "output", "printing"],
)
def test_code_past_a_limit_fails_naming_the_limit(home, body, limit):
    run = home.run(chain(code(f"async def main(input):\n  {body}")))

    assert failure(run) == ("failed", "limit_exceeded", "work")
    assert f"DAGWRIGHT_MAX_{limit}" in run.error.message


@pytest.mark.settings(max_code_seconds=600)
def test_an_endless_loop_stalls_no_other_run_and_can_be_cancelled(home, remote):
    looping = code(
        "async def main(input):\n  await call_tool('get', {'path': 'begun'})\n  while True: pass",
        tools=["get"],
    )
    endless = home.start(chain(looping))
    until(lambda: remote.calls("begun"))

    assert home.run(chain(code("def main(input): return 1"))).output == 1
    assert endless.read().status == "running"

    endless.cancel()
    assert endless.parked().status == "cancelled"


def test_code_is_a_maps_body_and_a_tool_of_nodes_agents_and_other_code(home, remote):
    double = code_tool("def main(input): return input['n'] * 2")
    twice = code("async def main(n): return {'n': await call_tool('double', {'n': n})}", tools=["double"])
    nodes = mapped("each", twice, [1, 2]), mapped("again", call("item", "double"))
    assert home.run(chain(*nodes, tools={"double": double})).output == [4, 8]

    remote.model = saying([("double", {"n": 21}), ("double", {})], "Done.")
    home.run(chain(agent(), agents=helper("double"), tools={"double": double}))

    doubled, failed = tool_results(remote.turns[-1])
    assert (doubled, failed["error"]["message"]) == (42, "Line 1 of the code raised KeyError: n")


def test_a_tool_that_calls_itself_for_ever_fails(home):
    again = code_tool("async def main(input): return await call_tool('again')", tools=["again"])

    assert failure(home.run(chain(call("work", "again"), tools={"again": again})))[1] == "limit_exceeded"
