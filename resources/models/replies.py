"""Checks that a complete reply is what was asked for, in the same way for every provider.

With an output schema, that means finding the JSON in the model's text, which may have a code fence or prose
around it. The candidates are tried in order of likelihood, and the first that fits the schema is the output.
A reply that gives two different answers is refused rather than guessed at.
"""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple, NoReturn

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.models import INVALID_OUTPUT, Message, ModelReply, ModelRequest
from agent_nodes.schemas import violations
from agent_nodes.values import Json, check_value

MAX_PARSE_ATTEMPTS = 200
"""A failed parse takes time in proportion to the text, so unlimited attempts would take quadratic time."""

FENCE = re.compile(r"```(?:json\w?)?\s*", re.IGNORECASE)
FENCE_END = re.compile(r"\s*```")
BRACKET = re.compile(r"[\[\]{}]")
START = re.compile(r"""[\[{] | (?:^|(?<=:[ ])) (?:["\d-]|true|false|null)""", re.MULTILINE | re.VERBOSE)
"""A bracket anywhere; a lone value only at the start of a line or after a colon."""
LINE_END = re.compile(r"\.?[ \t\r]*$", re.MULTILINE)
MEANT_AS_JSON = re.compile(r"""[\[{]\s*["\[{]""")


def check_reply(reply: ModelReply, request: ModelRequest, limits: Limits) -> ModelReply:
    """Return the reply with its `output`, or with a `problem`."""
    try:
        return reply.model_copy(update={"output": _output(reply.message, request, limits)})
    except StepError as problem:
        return reply.model_copy(update={"problem": problem.to_json()})


def _output(message: Message, request: ModelRequest, limits: Limits) -> Json:
    if message.tool_calls:
        return None
    # Some servers accept `tool_choice` and ignore it.
    if request.require_tool:
        names = ", ".join(tool.name for tool in request.tools)
        raise StepError(INVALID_OUTPUT, f"The reply called no tool, and must call one of: {names}.")
    if not message.text.strip():
        raise StepError(INVALID_OUTPUT, "The reply was empty.")
    if request.output_schema is None:
        return message.text
    return _structured_output(message.text, request.output_schema, limits)


def _structured_output(text: str, schema: dict[str, Any], limits: Limits) -> Json:
    values = _candidate_values(text)
    if schema.get("type") == "string" or "enum" in schema:
        # Asked for one of some words, a model often leaves the quotes off.
        values.append(text.strip())
    faults = []
    for value in values:
        try:
            check_value(value, "The reply", limits)
        except StepError as error:
            raise StepError(INVALID_OUTPUT, error.message) from None
        if found := violations(value, schema, check_formats=True):
            faults.append("; ".join(found))
        elif len(values) > 1 and _is_contradicted(value, text):
            # It may be a draft, or the later one an example. Only the model can say which it meant.
            raise StepError(INVALID_OUTPUT, "The reply gives more than one answer. It must give only one.")
        else:
            return value
    if not faults:
        raise StepError(INVALID_OUTPUT, f'The reply must be JSON, but was: "{text.strip():.200}"')
    raise StepError(INVALID_OUTPUT, f"The reply does not fit the output schema: {faults[0]}.")


class _Candidate(NamedTuple):
    value: Json
    start: int
    end: int

    def contains(self, other: "_Candidate") -> bool:
        return self.start < other.start < self.end


def parse(text: str) -> Json:
    """Return the value that is the whole text, or raise ValueError."""
    try:
        return _decoder().decode(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def is_json(text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _candidate_values(text: str) -> list[Json]:
    """Return the values that may be the answer, likeliest first. A part of a larger value is never one."""
    text = text.strip()
    try:
        return [parse(text)]
    except ValueError:
        pass
    unfenced = sorted(_unfenced(text), key=lambda found: _likelihood(text, found), reverse=True)
    # What looks like a fence may be in a string of a larger value.
    fenced = [found for found in _fenced(text) if not any(outer.contains(found) for outer in unfenced)]
    values = [found.value for found in [*reversed(fenced), *unfenced]]
    # An empty pair of brackets fits most schemas, so it must not stand in for a faulty answer.
    return values[:1] + [value for value in values[1:] if value not in ({}, [])]


def _is_contradicted(value: Json, text: str) -> bool:
    """Say whether a later object in the text gives this object's fields again, with other values."""
    if not (isinstance(value, dict) and value):
        return False
    objects = [found.value for found in _unfenced(text) if isinstance(found.value, dict)]
    last = next((each for each in reversed(objects) if value.keys() <= each.keys()), value)
    return any(last[key] != value[key] for key in value)


def _fenced(text: str) -> Iterator[_Candidate]:
    # The parser finds the end, since a string in the value may hold backticks.
    position = 0
    for fence in islice(FENCE.finditer(text), MAX_PARSE_ATTEMPTS):
        found = _parse_at(text, fence.end()) if fence.start() >= position else None
        if found and (closing := FENCE_END.match(text, found.end)):
            position = closing.end()
            yield found


def _unfenced(text: str) -> Iterator[_Candidate]:
    """Yield the JSON values that stand anywhere in the text, skipping over brackets that are not JSON."""
    position, ends = 0, _bracket_ends(text)
    for _ in range(MAX_PARSE_ATTEMPTS):
        if not (start := START.search(text, position)):
            return
        if found := _parse_at(text, start.start()):
            position = found.end
            if isinstance(found.value, dict | list) or LINE_END.match(text, found.end):
                yield found
        elif start.start() in ends:
            position = ends[start.start()]
        elif MEANT_AS_JSON.match(text, start.start()):
            return  # It is never closed, so all that follows is part of it.
        else:
            position = start.end()


def _bracket_ends(text: str) -> dict[int, int]:
    """Map the position of each opening bracket to the position after the one that closes it."""
    ends: dict[int, int] = {}
    opened: dict[str, list[int]] = {"[": [], "{": []}
    for bracket in BRACKET.finditer(text):
        if bracket[0] in opened:
            opened[bracket[0]].append(bracket.start())
        elif starts := opened["[" if bracket[0] == "]" else "{"]:
            ends[starts.pop()] = bracket.end()
    return ends


def _likelihood(text: str, found: _Candidate) -> tuple[bool, bool, int]:
    # Prose has brackets of its own, as in "[1]". An answer tends to be set apart, and to be longer.
    before = text[text.rfind("\n", 0, found.start) + 1 : found.start].strip()
    stands_alone = not before and LINE_END.match(text, found.end) is not None
    return stands_alone, before.endswith(":"), found.end - found.start


def _parse_at(text: str, start: int) -> _Candidate | None:
    try:
        value, end = _decoder().raw_decode(text, start)
    except (ValueError, RecursionError):
        return None
    return _Candidate(value, start, end)


def _decoder() -> json.JSONDecoder:
    # Small models put real line breaks in strings, and there is no doubt what they mean.
    return json.JSONDecoder(strict=False, parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")
