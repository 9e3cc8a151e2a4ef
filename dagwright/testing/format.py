"""The format of a workflow test file, and the patterns in which it states expectations.

The `Given` models describe what the outside world does, and the `Expected` models what the run should do. A
pattern is JSON that must equal the actual value, except where it has a matcher such as `{"$contains":
"refund"}`. docs/reference/testing.md describes both for users.
"""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

import regex
from pydantic import AfterValidator, AwareDatetime, ConfigDict, Field, model_validator

from agent_nodes.contract import MAX_DURATION_SECONDS
from agent_nodes.fields import Outcome, Strict
from agent_nodes.values import Json
from agent_runtime.services.test_export import ANY, CONTAINS, LITERAL, MATCHES, matcher_in
from definitions.problems import Path
from resources.models.config import ScriptedReply

MATCH_SECONDS = 5
REDACTED = regex.compile(r"\[secret [^\s\]]+\]")


LARGEST_COUNT = 2**31
Seconds = Annotated[float, Field(ge=0, le=MAX_DURATION_SECONDS)]


def check_pattern(pattern: Json) -> Json:
    """Validate a pattern. Raise `ValueError` if it contains an invalid regular expression."""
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


Pattern = Annotated[Any, AfterValidator(check_pattern)]


class GivenError(Strict):
    model_config = ConfigDict(extra="allow")

    code: str
    message: str = "The test gave this error."


class GivenResult(Strict):
    output: Any = None
    outcome: Outcome | None = None
    error: GivenError | None = None
    never_ends: bool = False
    assigned: dict[str, Any] = Field(default_factory=dict)
    after_seconds: Seconds = 0

    @model_validator(mode="after")
    def _has_one_result(self) -> Self:
        if ("output" in self.model_fields_set) + (self.error is not None) + self.never_ends != 1:
            raise ValueError('A stand-in needs one of "output", "error" and "never_ends: true".')
        return self


class ToolResult(Strict):
    when: Pattern = Field(default_factory=lambda: {"$any": True})
    times: int | None = Field(None, ge=1, lt=LARGEST_COUNT)
    output: Any = None
    error: GivenError | None = None
    retryable: bool = True

    @model_validator(mode="after")
    def _has_one_result(self) -> Self:
        if ("output" in self.model_fields_set) == (self.error is not None):
            raise ValueError('A tool\'s result needs either "output" or "error".')
        return self


class GivenAnswer(Strict):
    outcome: Outcome | None = None
    comment: str | None = None
    fields: dict[str, Any] = Field(default_factory=dict)
    by: str | None = None
    after_seconds: Seconds = 0
    let_deadline_pass: bool = False

    @model_validator(mode="after")
    def _has_outcome_or_deadline(self) -> Self:
        if self.let_deadline_pass == (self.outcome is not None):
            raise ValueError('An answer needs either "outcome" or "let_deadline_pass: true".')
        return self


class ExpectedError(Strict):
    """Other fields, such as the `status` of an `http_error`, are compared too."""

    model_config = ConfigDict(extra="allow")

    code: Pattern = None
    message: Pattern = None
    node: str | None = None


class ExpectedStep(Strict):
    """Only the fields that are written are compared, in this order."""

    input: Pattern = None
    status: Literal["succeeded", "failed", "skipped", "cancelled", "waiting"] | None = None
    error: ExpectedError | None = None
    attempts: int | None = None
    outcome: Outcome | None = None
    output: Pattern = None
    assigned: Pattern = None


class Expected(Strict):
    path: list[str] | None = None
    status: Literal["succeeded", "failed", "waiting", "expired"] | None = None
    output: Pattern = None
    error: ExpectedError | None = None
    steps: dict[str, ExpectedStep] = Field(default_factory=dict)

    @property
    def final_status(self) -> str:
        return self.status or ("failed" if self.error else "succeeded")


class GivenRun(Strict):
    """What expressions see as `run`."""

    id: str | None = Field(None, min_length=1, max_length=200)
    started_at: AwareDatetime | None = None
    started_via: str = "manual"


class Case(Strict):
    name: str | None = None
    workflow: str | None = Field(None, min_length=1)
    run: GivenRun = GivenRun()
    input: Any = Field(default_factory=dict)
    variables: dict[str, Any] = Field(default_factory=dict)
    stand_ins: dict[str, GivenResult] = Field(default_factory=dict)
    replies: list[ScriptedReply] = Field(default_factory=list)
    tools: dict[str, ToolResult | list[ToolResult]] = Field(default_factory=dict)
    answers: dict[str, Outcome | GivenAnswer | list[Outcome | GivenAnswer]] = Field(default_factory=dict)
    expect: Expected = Expected()

    def with_defaults(self, shared: "Case") -> "Case":
        """Return this case, with whatever it omits taken from the top level of its file."""
        own = explicit_fields(self)
        merged = {
            name: getattr(shared, name) | getattr(self, name)
            for name in ("variables", "stand_ins", "tools", "answers")
        }
        merged["replies"] = [*self.replies, *shared.replies]
        merged["expect"] = shared.expect.model_copy(update=explicit_fields(self.expect))
        inherited = {
            name: value for name, value in explicit_fields(shared).items() if name in Case.model_fields
        }
        return Case.model_construct(**inherited | own | merged)


class CaseFile(Case):
    cases: list[Case] | None = Field(None, min_length=1)


def explicit_fields(model: Strict) -> dict[str, Json]:
    """Return the fields that the file sets. Expecting `null` is not the same as expecting nothing."""
    return {name: value for name, value in model if name in model.model_fields_set}


class Absent:
    """Stands for a key or an item that one side lacks."""


@dataclass(frozen=True)
class Mismatch:
    path: Path
    expected: Json
    actual: Json


def first_mismatch(expected: Json, actual: Json, path: Path = ()) -> Mismatch | None:
    """Return the first place, depth first, where the value does not match the pattern."""
    if actual is Absent or expected is Absent:
        return Mismatch(path, expected, actual)
    if (matcher := matcher_in(expected)) == CONTAINS and _both(dict, expected[CONTAINS], actual):
        return _first_mismatch_by_key(
            expected[CONTAINS], {key: actual.get(key, Absent) for key in expected[CONTAINS]}, path
        )
    if matcher == LITERAL and _both(dict, expected[LITERAL], actual):
        return _first_mismatch_by_key(expected[LITERAL], actual, path)
    if matcher:
        return None if _satisfies(matcher, expected[matcher], actual) else Mismatch(path, expected, actual)
    if _both(dict, expected, actual):
        return _first_mismatch_by_key(expected, actual, path)
    if _both(list, expected, actual):
        return _first_mismatch_by_key(dict(enumerate(expected)), dict(enumerate(actual)), path)
    return None if _is_equal(expected, actual) else Mismatch(path, expected, actual)


def matches_tool_input(when: Json, input: Json) -> bool:
    """Say whether a tool's input matches `when`. An object matches if the keys that it names do."""
    is_plain_object = isinstance(when, dict) and not matcher_in(when)
    return first_mismatch({CONTAINS: when} if is_plain_object else when, input) is None


def _both(kind: type, expected: Json, actual: Json) -> bool:
    return isinstance(expected, kind) and isinstance(actual, kind)


def _first_mismatch_by_key(
    expected: dict[Json, Json], actual: dict[Json, Json], path: Path
) -> Mismatch | None:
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
    return matcher == ANY or _is_equal(argument, actual)


def _is_equal(expected: Json, actual: Json) -> bool:
    if expected == actual:
        # In Python, True == 1.
        return isinstance(expected, bool) == isinstance(actual, bool)
    if isinstance(expected, str) and len(around := REDACTED.split(expected)) > 1:
        # An exported test has "[secret NAME]" where the run had a secret's value. It matches any text.
        return _search(rf"(?s)\A{'.+?'.join(map(regex.escape, around))}\Z", str(actual))
    return False


def _search(pattern: str, text: str) -> bool:
    try:
        return regex.search(pattern, text, timeout=MATCH_SECONDS) is not None
    except TimeoutError:
        return False
