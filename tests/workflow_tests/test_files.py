"""Reading test files, and the command that runs them."""

from pathlib import Path
from xml.etree import ElementTree

import pytest

from dagwright import DagwrightError
from dagwright.testing import find_test_files, load_tests
from tests.support.building import chain, decision, node, prompt, transform

EXAMPLES = Path(__file__).parents[2] / "examples"
FLOW = chain(
    prompt("summary"),
    node("lines", "map", items=[1], each={"type": "decision", "question": "?", "outcomes": ["ok"]}),
    decision("review"),
    input_schema={"type": "object"},
)


@pytest.mark.parametrize(
    ("written", "said"),
    [
        ("standins: {}", 'Did you mean "stand_ins"?'),
        ("expect: {outptu: 1}", 'Did you mean "output"?'),
        ("stand_ins: {sumary: {output: 1}}", 'has no node "sumary". Did you mean "summary"?'),
        ("stand_ins: {summary: text}", "must be an object"),
        ("stand_ins: {summary: {}}", 'needs one of "output"'),
        ("stand_ins: {'summary[0]': {output: 1}}", "is not a map"),
        ("stand_ins: {summary/x: {output: 1}}", "starts no child run"),
        ("stand_ins: {review: {output: 1}}", "needs an outcome"),
        ("answers: {reveiw: approve}", 'Did you mean "review"?'),
        ("answers: {review: aprove}", 'Did you mean "approve"?'),
        ("answers: {review: [{outcome: approve, coment: x}]}", 'Did you mean "comment"?'),
        ("answers: {summary: approve}", "asks for no decision"),
        ("answers: {lines: ok}", 'Write "lines[*]"'),
        ("tools: {psot: {output: 1}}", 'Did you mean "post"?'),
        ("expect: {path: [strat]}", 'Did you mean "start"?'),
        ("expect: {output: {$matches: '('}}", "regular expression"),
        ("input: 5", "input_schema"),
        ("cases: [{name: a}, {name: b}]\ninput: 5", None),
        ("workflow: again", "already given"),
    ],
)
def test_a_bad_file_is_refused_once_with_the_line_and_a_hint(folder, written, said):
    folder.write("flow.json", FLOW)

    with pytest.raises(DagwrightError) as refused:
        load_tests(folder.write("a.test.yaml", f"workflow: flow.json\n{written}\n"))

    [problem] = refused.value.problems
    assert problem.line == 2 + written.count("\n")
    assert (said or "input_schema") in problem.message


def test_a_case_overrides_the_top_of_its_file_key_by_key(folder):
    folder.write("flow.json", chain(node("end", "output", value="{{ vars.a }}{{ vars.b }}")))
    top = {"workflow": "flow", "variables": {"a": 1, "b": 2}}

    tests = load_tests(folder.write("tests/a.test.json", top | {"cases": [{}, {"variables": {"b": 3}}]}))

    assert [(test.name, test.check().output) for test in tests] == [("case 1", "12"), ("case 2", "13")]


def test_no_case_sees_what_another_remembered(folder):
    folder.write("flow.json", chain(node("new", "state", op="unseen", key="seen")))
    file = folder.write("a.test.json", {"workflow": "flow", "input": ["x"], "cases": [{}, {}]})

    assert [test.check().output for test in load_tests(file)] == [["x"], ["x"]]


def test_folders_are_searched_for_test_files_but_not_hidden_ones(folder):
    for name in ("a.test.yaml", "flow.yaml", "deep/b.test.json", "deep/c.TEST.Yml", ".venv/d.test.yaml"):
        folder.write(name, "{}")

    found = find_test_files(folder.path, folder.path / "a.test.yaml")

    assert [file.name for file in found] == ["a.test.yaml", "b.test.json", "c.TEST.Yml"]
    with pytest.raises(DagwrightError, match="no file named like"):
        find_test_files(folder.write("empty/notes.txt", "").parent)


def test_every_example_has_a_test_that_passes_with_no_home_and_no_dagster(dagwright, without_a_home):
    dagwright.env["PYTHONPROFILEIMPORTTIME"] = "1"

    done = dagwright("test", EXAMPLES)

    assert done.returncode == 0, done.stdout
    examples = [*EXAMPLES.glob("*.yaml"), *EXAMPLES.glob("connected/*.yaml")]
    assert [file.name for file in examples if f"runs {file}" not in done.stdout] == []
    assert not dagwright.home.exists()
    assert "dagster._" not in done.stderr


def test_the_exit_code_and_the_junit_file_tell_failures_from_bad_files(folder, dagwright):
    folder.write("flow.json", chain())
    hostile = "<&]]>\x00\x1b[31m\ufffe é"
    cases = [{"name": "good"}, {"name": hostile, "input": hostile, "expect": {"output": "x"}}]
    folder.write("a.test.json", {"workflow": "flow", "cases": cases})
    report = folder.path / "reports" / "junit.xml"

    failed = dagwright("test", cwd=folder.path)
    folder.write("b.test.yaml", "workflow: missing.yaml")
    unreadable = dagwright("test", "--junit", report, cwd=folder.path)

    assert (failed.returncode, unreadable.returncode) == (1, 2)
    assert "1 passed, 1 failed" in failed.stdout
    assert "\x1b" not in failed.stdout
    assert "b.test.yaml:1: error: There is no file missing.yaml" in unreadable.stderr
    root = ElementTree.parse(report).getroot()
    assert [root.get(count) for count in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert root.find(".//failure").get("message") == 'Step "end": Its output differs.'


@pytest.mark.parametrize("written", ["caf\u00e9", "..\\cafe\u0301.YAML"])
def test_files_are_found_as_windows_and_macos_name_them(folder, written):
    folder.write("cafe\u0301.YAML", chain(node("inner", "workflow", workflow="th\u00e9")))
    folder.write("the\u0301.Json", chain(transform("a", "served")))

    [test] = load_tests(folder.write("tests/a.test.yaml", {"workflow": written}))

    assert test.name == "caf\u00e9"
    assert test.run().run.output == "served"
