import json
import re
import signal
import subprocess

import pytest

from agent_nodes.errors import DagwrightError
from dagwright.cli.debugger import Debugger, execute_command, format_breakpoint, parse_breakpoint
from tests.debugger.driving import at, child, debug, mapped, two_steps
from tests.support.building import call, chain, decision, output, transform
from tests.support.waiting import until


def write(folder, definition, name="flow"):
    file = folder / f"{name}.json"
    file.write_text(json.dumps({"name": name, **definition}))
    return file


def stops(said):
    return re.findall(r"^> (.*)", said, re.MULTILINE)


@pytest.fixture
def typed(home, capsys):
    """Give lines to a run that is paused before its step `two`, and return what they print."""
    paused = debug(home, two_steps(), at(step="two"))
    debugger = Debugger(home.app, home.key, paused.run.id, {"start", "one", "two", "end"})

    def typed(*lines):
        for line in lines:
            paused.where()
            execute_command(debugger, line)
        return capsys.readouterr().out

    return typed


def test_a_piped_session_steps_edits_retries_and_decides(dagwright, tmp_path):
    write(tmp_path, chain(transform("read", "$.input.n")), "child")
    each_child = mapped("all", "$.input.items", child(""))
    ending = output(value=["$.nodes.all.output", "$.input.outcome", "$.vars.word"])
    file = write(tmp_path, chain(each_child, decision("review"), ending))
    lines = [
        *("step", "break all/end once if $.input == 2", "stpe", "continue"),
        *("# the second item has no n", 'output start = {"n": 2}', "retry"),
        *("continue", "approve", "", "set word = {{ vars.word }} again", "c"),
    ]
    options = ["--input", '{"items": [{"n": 1}, {}]}', "--variables", '{"word": "once"}']

    done = dagwright(
        "debug", file, *options, "--break", "after_step:REVIEW", "--break-on-error", input="\n".join(lines)
    )

    assert stops(done.stderr) == [
        *("before_step:start", "after_step:start", "step_error:all/read"),
        *("before_step:all/end", "after_step:review"),
    ]
    assert 'Did you mean "step"?' in done.stderr
    assert (done.returncode, json.loads(done.stdout)) == (0, [[1, 2], "approve", "once again"])


@pytest.mark.parametrize(
    ("lines", "code", "status", "said"),
    [("", 1, "cancelled", "The run is cancelled."), ("detach\n", 3, "paused", "The run stays open.")],
    ids=["the end of the input", "detach"],
)
def test_leaving_says_what_becomes_of_the_run(dagwright, tmp_path, lines, code, status, said):
    done = dagwright("debug", write(tmp_path, two_steps()), "--json", input=lines)

    assert (done.returncode, json.loads(done.stdout)["status"]) == (code, status)
    assert said in done.stderr


def test_ctrl_c_pauses_a_run_that_is_under_way(dagwright, tmp_path, remote):
    gate, log = remote.hold("slow"), tmp_path / "log"
    file = write(tmp_path, chain(call("slow"), variables={"remote": remote.url}))
    with (
        log.open("w") as said,
        dagwright.spawn("debug", file, "--no-pause-on-entry", stdin=subprocess.PIPE, stderr=said) as process,
    ):
        until(lambda: remote.paths or process.poll() is not None, 90)

        process.send_signal(signal.SIGINT)
        until(lambda: "Pausing" in log.read_text())
        gate.set()
        process.communicate(b"continue\n", timeout=60)

    assert (process.returncode, stops(log.read_text())) == (0, ["after_step:slow"])


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("send", "before_step:send"),
        ("step_error:", "step_error:*"),
        ("/send", "before_step:/send"),
        (
            "after_step:a/b/* once if $.output == 'a:b/c once'",
            "after_step:a/b/* once if $.output == 'a:b/c once'",
        ),
    ],
)
def test_a_breakpoint_is_listed_as_it_could_be_typed(text, meant):
    assert format_breakpoint(parse_breakpoint(text, {"send", "a", "b"})) == meant


def test_a_breakpoint_on_an_unknown_step_is_warned_of(capsys):
    parse_breakpoint("sned", {"send"})

    assert 'no step "sned". Did you mean "send"?' in capsys.readouterr().err


def test_print_takes_a_path_with_or_without_its_root_or_nothing(typed):
    assert typed("p input", "print $.nodes.one.output", "p vars.n").split() == ["1", "1", "0"]
    assert json.loads(typed("print")).keys() == {"input", "run", "vars", "nodes"}


def test_a_value_is_json_a_path_or_text_and_cannot_steer_the_terminal(typed):
    typed("set a = [1]", "set b = $.input", "set c = x [bold] no", r'set n = "\u009b2J"')

    assert (
        json.loads(typed("p vars")).items() >= {"a": [1], "b": 1, "c": "x [bold] no", "n": "\ufffd2J"}.items()
    )


def test_breakpoints_are_listed_and_deleted_by_number(typed):
    typed("break end", "b after_step:two")

    assert re.findall(r"(\d) +(\S+)", typed("delete 1")) == [
        ("1", "before_step:end"),
        ("2", "after_step:two"),
    ]
    assert typed("delete all", "breakpoints") == ""


def test_snapshots_are_listed_printed_and_compared(typed):
    assert re.search(r"4 +after_step:one", typed("snapshots"))
    assert json.loads(typed("snapshots 4"))["output"] == 1
    assert (
        typed("diff")
        == typed("diff 4")
        == typed("diff 4 5")
        == "- $.input: {}\n+ $.input: 1\n- $.output: 1\n"
    )


def test_a_wrong_command_says_what_is_wrong_and_changes_nothing(typed):
    before = typed("print", "breakpoints")
    for line, complaint in {
        "set n": "set NAME = VALUE",
        "set vars.n = 1": "is a path",
        "set n = {1": "not JSON",
        "set n = NaN": "not JSON",
        "output onee = 1": 'Did you mean "one"',
        "print vars.absent": "absent",
        "print $.[": ".",
        "break after:one": "no point",
        "break one if $.input >": ".",
        "break one twice": "Write a breakpoint as",
        "delete 7": "no breakpoint 7",
        "delete": "delete NUMBER",
        "diff 1 99": 'no snapshot "99"',
        "retry": "step_error",
        "continue now": "Write it as: continue",
    }.items():
        with pytest.raises(DagwrightError, match=complaint):
            typed(line)

    assert typed("print", "breakpoints") == before
