"""Parses paths and conditions with grammar.lark, and turns syntax errors into advice."""

import json
import math
import re
from functools import cache
from typing import Any

from lark import Lark, Token, Transformer, Tree, UnexpectedInput, UnexpectedToken
from lark.exceptions import VisitError

from agent_nodes.errors import did_you_mean
from agent_nodes.expressions.expression import SCOPE_NAMES
from agent_nodes.values import Json

MAX_DEPTH = 100
KEYWORDS = ("contains", "in", "matches", "exists", "size", "true", "false", "null")

# Each pattern is matched against the source from the position at which parsing failed.
COMMON_MISTAKES = (
    (r"=~", 'Use "matches" to test a pattern.'),
    (r"=", 'Compare with "==" or "!=".'),
    (r"(?i)and\b|&(?!&)", 'Write "&&" for "and".'),
    (r"(?i)or\b|\|(?!\|)", 'Write "||" for "or".'),
    (r"(?i)not\b", 'Write "!" for "not", as in !($.input.tag in ["a", "b"]).'),
    (r"None\b|nil\b", 'Write "null".'),
    (r"[-+*/%]", "Arithmetic belongs in a template, as in {{ input.count | plus: 1 }}."),
    (r"""["'][^"']*$""", "Check that every quote is closed."),
)


def parse(source: str, rule: str, builder: Transformer[Token, Any]) -> Any:
    """Parse the source as `rule`, and return what `builder` makes of the tree.

    Raise ValueError if the syntax is wrong, or if the builder raises it.
    """
    what = f'The {"condition" if rule == "condition" else "path"} "{shorten(source)}"'
    try:
        tree = _parser().parse(source, start=rule)
    except UnexpectedInput as error:
        raise ValueError(f"{what} {_describe(error, source)}") from None
    if _depth(tree) > MAX_DEPTH:
        raise ValueError(f"{what} is nested more than {MAX_DEPTH} deep.")
    try:
        return builder.transform(tree)
    except VisitError as error:
        if isinstance(error.orig_exc, ValueError):
            raise ValueError(f"{what} is not valid: {error.orig_exc}") from None
        raise


def shorten(source: str) -> str:
    text = source.strip()
    return text if len(text) <= 120 else f"{text[:120]}…"


def read_scalar(token: str) -> Json:
    """Parse a number, a boolean or null."""
    value = json.loads(token)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"the number {shorten(token)} is too large.")
    return value


def read_string(token: str, *, strict: bool) -> str:
    """Parse a string in either kind of quotes. Unless `strict`, an unknown escape like `\\d` is kept."""
    quote = token[0]

    def as_json(found: re.Match[str]) -> str:
        part = found[0]
        if part in ('"', f"\\{quote}") or (not strict and part in ('\\"', "\\'")):
            return json.dumps(part[-1])[1:-1]
        if len(part) > 2 or part[1] in "\\/bfnrt":
            return part
        if strict:
            raise ValueError(f"{part} is not an escape. Write \\\\ for a backslash.")
        return json.dumps(part)[1:-1]

    inside = re.sub(r'(?s)\\u[0-9a-fA-F]{4}|\\.|"', as_json, token[1:-1])
    try:
        text: str = json.loads(f'"{inside}"', strict=strict)
        text.encode()
    except ValueError:
        raise ValueError("quoted text holds a control character or half of a surrogate pair.") from None
    return text


@cache
def _parser() -> Lark:
    return Lark.open("grammar.lark", rel_to=__file__, parser="lalr", start=["mapping", "condition"])


def _depth(tree: Tree[Token]) -> int:
    level, depth = [tree], 0
    while level:
        level = [child for parent in level for child in parent.children if isinstance(child, Tree)]
        depth += 1
    return depth


def _describe(error: UnexpectedInput, source: str) -> str:
    if isinstance(error, UnexpectedToken) and error.token.type == "$END":
        return "ends too soon: a value or a closing bracket is missing."
    position = error.pos_in_stream or 0
    rest = source[position:]
    return f'cannot be read from "{rest[:20].strip()}" (character {position + 1}).{_hint(source, rest)}'


def _hint(source: str, rest: str) -> str:
    if "{{" in source or "{%" in source:
        return ' A template cannot be used here: write "$.input.x" for "{{ input.x }}".'
    for mistake, advice in COMMON_MISTAKES:
        if re.match(mistake, rest):
            return f" {advice}"
    if not (found := re.match(r"(\w+)[\w.-]*", rest)):
        return ""
    if found[1] in SCOPE_NAMES:
        return f' A path starts with "$.": write "$.{found[0]}".'
    # Skip short words: a country code such as NL would get "null" as its suggestion.
    nearest = did_you_mean(found[1], KEYWORDS) if len(found[1]) > 3 or found[1].lower() in KEYWORDS else ""
    return nearest or " Put text in quotes, and a key with a space in ['…']."
