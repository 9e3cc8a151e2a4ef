"""A failure names the first step that differs."""

import pytest

from dagwright.testing import load_tests
from dagwright.testing.format import first_mismatch
from tests.support.building import chain, decision, graph, node, output, prompt, transform

FORK = graph(
    [node("big", "condition", when="$.input > 5"), transform("halve", "half"), output("a"), output("b")],
    ["start > big", "big > halve ? true", "halve > a", "big > b ? false"],
)


def test_of_several_steps_that_differ_the_earliest_is_named_with_both_values(folder):
    flow = chain(transform("one", {"lines": [1, 2]}), transform("two"))
    expected = {"two": {"output": "other"}, "one": {"output": {"lines": [1, 3]}}}

    difference = folder.difference(flow, expect={"output": 0, "steps": expected})

    assert str(difference) == 'Step "one": Its output differs at output.lines[1].\nexpected: 3\nactual:   2'


def test_another_branch_is_reported_where_the_path_parts(folder):
    difference = folder.difference(FORK, input=1, expect={"path": ["start", "big", "halve", "a"]})

    assert (difference.step, difference.actual) == ("halve", "start, big, b")


def test_a_path_in_an_impossible_order_fails(folder):
    difference = folder.difference(FORK, input=9, expect={"path": ["start", "halve", "big", "a"]})

    assert difference.headline == 'Step "big": It ran before "halve", not after.'


def test_a_step_that_fails_is_named_and_not_the_branch_that_it_cut_off(folder):
    flow = graph(
        [node("pause", "wait", seconds=9), transform("broken", "$.input.nope"), output()],
        ["start > pause", "start > broken", "pause > end", "broken > end"],
    )

    difference = folder.difference(flow, expect={"path": ["start", "pause", "broken", "end"]})

    assert (difference.step, difference.actual.split(":")[0]) == ("broken", "missing_value")


def test_a_failure_inside_a_child_of_an_item_is_named_by_its_whole_label(folder):
    folder.write("child.json", chain(transform("pick", "$.input.id")))
    flow = chain(node("all", "map", items=[{"id": 1}, {}], each={"type": "workflow", "workflow": "child"}))

    assert folder.difference(flow).step == "all[1]/pick"


def test_an_expected_error_must_be_the_one_that_happens(folder):
    flow = chain(output(fail={"code": "refused", "message": "No."}))

    assert folder.passes(flow, expect={"error": {"code": "refused", "node": "end"}}).status == "failed"
    assert folder.difference(flow, expect={"error": {"code": "other"}}).actual == '"refused"'
    assert folder.difference(chain(), expect={"error": {"code": "refused"}}).actual == "succeeded"


def test_an_expected_null_is_an_expectation(folder):
    assert folder.difference(chain(), expect={"output": None}).expected == "null"


def test_an_item_or_an_answer_that_the_run_never_came_to_fails_the_test(folder):
    mapped = chain(node("all", "map", items=[1], each={"type": "prompt", "message": "Hi"}))
    stand_ins = {"all[*]": {"output": 1}, "all[3]": {"output": 2}}

    assert folder.difference(mapped, stand_ins=stand_ins).step == "all[3]"
    assert folder.difference(chain(decision("ok")), answers={"ok": ["approve", "reject"]}).step == "ok"


def test_two_long_texts_are_shown_where_they_part(folder):
    same = "word " * 1_000

    difference = folder.difference(chain(), input=f"{same}cat", expect={"output": f"{same}dog"})

    assert (difference.expected[-4:], difference.actual[-4:]) == ('dog"', 'cat"')


def test_check_raises_the_difference_for_pytest(folder):
    folder.write("flow.json", chain(prompt("draft")))
    [test] = load_tests(folder.write("a.test.json", {"workflow": "flow"}))

    with pytest.raises(AssertionError, match=r'a\.test\.json: flow\nStep "draft"'):
        test.check()


@pytest.mark.parametrize(
    ("expected", "actual", "fits"),
    [
        (1, 1.0, True),
        (1, True, False),
        ([0], [False], False),
        ("1", 1, False),
        ({"a": 1}, {"a": 1, "b": 2}, False),
        ({"a": {"$any": True}}, {"a": None}, True),
        ({"a": {"$any": True}}, {}, False),
        ({"$contains": {"a": 1}}, {"a": 1, "b": 2}, True),
        ({"$contains": {"$contains": "b"}}, ["a", "abc"], True),
        ({"$contains": "b"}, {"b": 1}, False),
        ({"$matches": "^a+$"}, "aaa", True),
        ({"$matches": "1"}, 1, False),
        ({"$literal": {"$any": 1}}, {"$any": 1}, True),
        ({"$literal": {"$any": 1}}, 5, False),
        ("key [secret token].", "key s3cret.", True),
        ("key [secret token].", "other s3cret.", False),
    ],
)
def test_values_are_compared_as_json_unless_a_matcher_says_otherwise(expected, actual, fits):
    assert (first_mismatch(expected, actual) is None) == fits
