"""Comparing a value with what a test expects. An expectation is JSON, in which a few objects are matchers."""

from dataclasses import dataclass

import regex

from agent_nodes.values import Json
from agent_runtime.services.test_export import ANY, CONTAINS, LITERAL, MATCHES, matcher_in
from definitions.problems import Path

MATCH_SECONDS = 5
REDACTED = regex.compile(r"\[secret [^\s\]]+\]")


class Absent:
    """Stands for a key or an item that one side lacks."""


@dataclass(frozen=True)
class Mismatch:
    path: Path
    expected: Json
    actual: Json


def check_pattern(pattern: Json) -> Json:
    """Raise `ValueError` if a matcher in it could never be applied."""
    matcher = matcher_in(pattern)
    if matcher == MATCHES:
        try:
            regex.compile(pattern[MATCHES])
        except (regex.error, TypeError) as error:
            raise ValueError(f'"{MATCHES}" takes a regular expression: {error}.') from None
    elif matcher != LITERAL and isinstance(pattern, dict | list):
        for part in pattern.values() if isinstance(pattern, dict) else pattern:
            check_pattern(part)
    return pattern


def first_mismatch(expected: Json, actual: Json, path: Path = ()) -> Mismatch | None:
    if actual is Absent or expected is Absent:
        return Mismatch(path, expected, actual)
    if (matcher := matcher_in(expected)) == CONTAINS and _both(dict, expected[CONTAINS], actual):
        return _in_parts(
            expected[CONTAINS], {key: actual.get(key, Absent) for key in expected[CONTAINS]}, path
        )
    if matcher == LITERAL and _both(dict, expected[LITERAL], actual):
        return _in_parts(expected[LITERAL], actual, path)
    if matcher:
        return None if _satisfies(matcher, expected[matcher], actual) else Mismatch(path, expected, actual)
    if _both(dict, expected, actual):
        return _in_parts(expected, actual, path)
    if _both(list, expected, actual):
        return _in_parts(dict(enumerate(expected)), dict(enumerate(actual)), path)
    return None if _is_same(expected, actual) else Mismatch(path, expected, actual)


def fits(when: Json, input: Json) -> bool:
    """Say whether a tool's input is one that `when` means. An object need not name every key."""
    is_plain_object = isinstance(when, dict) and not matcher_in(when)
    return first_mismatch({CONTAINS: when} if is_plain_object else when, input) is None


def _both(kind: type, expected: Json, actual: Json) -> bool:
    return isinstance(expected, kind) and isinstance(actual, kind)


def _in_parts(expected: dict[Json, Json], actual: dict[Json, Json], path: Path) -> Mismatch | None:
    found = (
        first_mismatch(expected.get(key, Absent), actual.get(key, Absent), (*path, key))
        for key in expected | actual
    )
    return next(filter(None, found), None)


def _satisfies(matcher: str, argument: Json, actual: Json) -> bool:
    if matcher == MATCHES:
        return isinstance(actual, str) and _search(argument, actual)
    if matcher == CONTAINS and isinstance(actual, list):
        return any(first_mismatch(argument, item) is None for item in actual)
    if matcher == CONTAINS:
        return _both(str, argument, actual) and argument in actual
    return matcher == ANY or _is_same(argument, actual)


def _is_same(expected: Json, actual: Json) -> bool:
    if expected == actual:
        return isinstance(expected, bool) == isinstance(actual, bool)
    if isinstance(expected, str) and len(around := REDACTED.split(expected)) > 1:
        # An export hides a secret also where the workflow's own file supplies it again.
        return _search(rf"(?s)\A{'.+?'.join(map(regex.escape, around))}\Z", str(actual))
    return False


def _search(pattern: str, text: str) -> bool:
    try:
        return regex.search(pattern, text, timeout=MATCH_SECONDS) is not None
    except TimeoutError:
        return False
