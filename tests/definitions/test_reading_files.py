import json

import pytest

from agent_nodes.limits import Limits
from definitions.problems import InvalidWorkflowError
from definitions.reader import read_source
from tests.definitions.drafts import read


def refusal(text, **limits):
    with pytest.raises(InvalidWorkflowError) as raised:
        read_source(text, Limits(**limits)) if isinstance(text, bytes) else read(text, **limits)
    (problem,) = raised.value.problems
    return problem


@pytest.mark.parametrize(
    "word", ["yes", "no", "NO", "on", "off", "y", "12:30", "2031-01-31", "2031-01-31T09:00:00Z", "1_000", "="]
)
def test_what_older_yaml_took_for_a_boolean_a_number_or_a_date_stays_text(word):
    assert read(f"value: {word}").document == {"value": word}


def test_numbers_booleans_and_null_keep_their_types():
    document = read("[1, -2.5, 1e3, 0x1F, 0o17, true, False, null, ~, '1', !!str 2, !!float 3]").document

    assert json.dumps(document) == '[1, -2.5, 1000.0, 31, 15, true, false, null, null, "1", "2", 3.0]'


def test_a_key_is_text_as_it_was_spelled():
    assert list(read("{1: a, true: b, 007: c, null: d, .inf: e}").document) == [
        "1",
        "true",
        "007",
        "null",
        ".inf",
    ]


def test_merged_keys_yield_to_written_ones_and_to_earlier_merges():
    source = read("""
        first: &first {a: 1, b: 1}
        second: &second {b: 2, c: 2, d: 2}
        both: {c: 3, <<: [*first, *second]}
        quoted: {"<<": 1}
    """)

    assert source.document["both"] == {"a": 1, "b": 1, "c": 3, "d": 2}
    assert source.document["quoted"] == {"<<": 1}
    assert source.problems == ()


@pytest.mark.parametrize("text", ['"\\ud83d\\ude00"', 'a: "\\ud83d\\ude00"'])
def test_an_escaped_emoji_is_one_character(text):
    assert read(text).document in ("😀", {"a": "😀"})


@pytest.mark.parametrize(
    "text", ["a:\n  - 1\n  - b: |\n      x\n      y\n", '{"a":\n\t[1,\n\t\t{"b": "x\\ny\\n"}]}\n']
)
@pytest.mark.parametrize("start, newline", [("", "\n"), ("\ufeff", "\n"), ("\ufeff", "\r\n")])
def test_a_file_saved_on_windows_has_the_same_value_and_lines(text, start, newline):
    source = read_source((start + text.replace("\n", newline)).encode(), Limits())

    assert source.document == {"a": [1, {"b": "x\ny\n"}]}
    assert [source.line(path) for path in [("a",), ("a", 0), ("a", 1, "b"), ("a", 1, "absent")]] == [
        1,
        2,
        3,
        3,
    ]


def test_document_markers_around_one_document_are_accepted():
    assert read("---\na: 1\n---\n").document == {"a": 1}


@pytest.mark.parametrize(
    "text",
    ['{"nodes": [{"id": "a",\n"value": 1,\n"value": 2}]}', "nodes:\n- {id: a, value: 1,\n   value: 2}"],
)
def test_a_repeated_key_is_noted_with_both_lines_and_reading_goes_on(text):
    source = read(text)

    (problem,) = source.problems
    assert (problem.code, problem.node, problem.field, problem.line) == ("repeated_key", "a", "value", 3)
    assert "line 2" in problem.message
    with pytest.raises(InvalidWorkflowError):
        source.checked()


@pytest.mark.parametrize(
    "text, code, line, words",
    [
        ("", "empty_file", None, "empty"),
        ("# later\n---\n", "empty_file", None, "comments"),
        ("a: 1\n---\nb: 2", "several_documents", 3, "second"),
        ("a: 1\nb: .nan", "invalid_value", 2, ".nan"),
        ("a: -.inf", "invalid_value", 1, "-.inf"),
        ('{"a":\nNaN}', "invalid_value", 2, "NaN"),
        ('{"a": 1e999}', "invalid_value", 1, "1e999"),
        ('{"a": "\\ud83d"}', "invalid_value", 1, "half of a character"),
        ("a: " + "9" * 5_000, "invalid_value", 1, "too long"),
        ("[" + "9" * 5_000 + "]", "invalid_value", 1, "too long"),
        ("a: !!python/name:len x", "unknown_tag", 1, "!!python/name:len"),
        ("a: !!set {x}", "unknown_tag", 1, "!!set"),
        ("when: !exists($.input.x)", "unknown_tag", 1, "quotes"),
        ("when: ! $.input.done", "unknown_tag", 1, "quotes"),
        ("a: &a [1, *a]", "recursive_alias", 1, "*a"),
        ("a: &retry 1\nb: *rerty", "syntax_error", 2, 'Did you mean "retry"?'),
        ("a: {<<: 1}", "syntax_error", 1, "<<"),
        ("a: 1\nb: {{ input.x }}", "syntax_error", 2, "quotes"),
        ("a: {b: Hello {{ input.x }}}", "syntax_error", 1, "quotes"),
        ("a: {b: $.input[0]}", "syntax_error", 1, "quotes"),
        ("a: Note: this", "syntax_error", 1, "quotes"),
        ("a:\n\tb: 1", "syntax_error", 2, "tabs"),
        ("a: [1,\nb: 2\n", "syntax_error", 3, "begins on line 1"),
        ("a: 1\nb: \x00", "syntax_error", 2, "U+0000"),
        ("%YAML 1.7\n---\na: 1", "syntax_error", None, "1.2"),
        ('{"a": 1,\n"b": None}', "syntax_error", 2, "JSON"),
        ('{"a": 1,\n}', "syntax_error", 2, "Remove the comma"),
        ('{\n// later\n"a": 1}', "syntax_error", 2, "no comments"),
        ("```yaml\na: 1\n```", "syntax_error", 1, "Markdown"),
        ("a: 1\nb:\xa02\nc: 3", "syntax_error", 3, "no-break space"),
        ("a: 1\nb: é".encode("latin-1"), "invalid_encoding", 2, "UTF-8"),
        ("a: 1".encode("utf-16"), "invalid_encoding", 1, "UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_file_that_cannot_be_read_is_refused_with_its_cause_and_line(text, code, line, words):
    problem = refusal(text)

    assert (problem.code, problem.line) == (code, line)
    assert words in problem.message


def test_a_large_file_is_refused_by_the_name_of_the_limit():
    assert "DAGWRIGHT_MAX_DEFINITION_BYTES" in refusal("a: " + "x" * 100, max_definition_bytes=100).message


def test_an_input_may_be_held_to_the_limit_for_values():
    data, limits = b'"' + b"x" * 100 + b'"', Limits(max_definition_bytes=10)

    assert read_source(data, limits, size_limit="max_value_bytes").checked() == "x" * 100


def test_aliases_count_at_their_expanded_size():
    levels = [f"n{n + 1}: &n{n + 1} [{', '.join([f'*n{n}'] * 10)}]" for n in range(30)]

    problem = refusal("\n".join(["n0: &n0 []", *levels]))

    assert problem.code == "limit_exceeded"
    assert "aliases" in problem.message and "DAGWRIGHT_MAX_DEFINITION_BYTES" in problem.message


@pytest.mark.parametrize(
    "text",
    [
        "[" * 101 + "]" * 101,
        "[" * 100_000,
        "- " * 100_000,
        f"- &a {'[' * 60}{']' * 60}\n- {'[' * 60}*a{']' * 60}",
    ],
    ids=["json", "endless json", "endless yaml", "through an alias"],
)
def test_deep_nesting_is_refused_by_the_name_of_the_limit(text):
    assert "DAGWRIGHT_MAX_VALUE_DEPTH" in refusal(text).message


@pytest.mark.parametrize("text", ["[[[1]]]", "- - - 1"])
def test_nesting_up_to_the_limit_is_accepted(text):
    assert read(text, max_value_depth=3).document == [[[1]]]
