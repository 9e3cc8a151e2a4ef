"""JSONPath (RFC 9535), with the parser and the bounded regular expressions that conditions also use.

Evaluation uses jsonpath-ng, whose selectors and comparisons follow the RFC. Its parser does not, so paths and
conditions are parsed with grammar.lark, and syntax errors are turned into advice. `PathBuilder` builds the
library's trees from the result, with extra node classes for what the library lacks.
"""

import json
import math
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import regex
from jsonpath_ng.ext.filter import And, Filter, Or
from jsonpath_ng.ext.filter import Expression as Test
from jsonpath_ng.jsonpath import (
    DatumInContext,
    Descendants,
    Fields,
    Index,
    JSONPath,
    Root,
    Slice,
    This,
    Wildcard,
)
from lark import Lark, Token, Transformer, Tree, UnexpectedInput, UnexpectedToken, v_args
from lark.exceptions import VisitError

from agent_nodes.errors import did_you_mean
from agent_nodes.expressions.expression import SCOPE_NAMES, Evaluate, Reference, missing_value, without_clock
from agent_nodes.expressions.offload import run_time_limited
from agent_nodes.limits import Limits
from agent_nodes.values import Json, match_unicode_form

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


MAX_PATTERN_LENGTH = 10_000
MAX_UNROLLED_SIZE = 1_000_000

_ESCAPE = r"\\[-()*+.?\[\\\]^nrt{|}]|\\[pP]\{[A-Z][a-z]?\}"
_CLASS = rf"\[(?:{_ESCAPE}|[^\[\]\\])+\]"
_ATOM = rf"[^()*+?\[\]\\{{|}}]|{_ESCAPE}|{_CLASS}|\((?&branches)\)"
_IREGEXP = rf"(?<branches>(?:(?:{_ATOM})(?:[*+?]|\{{[0-9]+(?:,[0-9]*)?\}})?|\|)*+)"

Found = list[DatumInContext]

ABSENT: Any = object()
"""Returned for a path that matches nothing. None cannot serve, because it is JSON's null."""

ARGUMENT_COUNTS = {"length": 1, "count": 1, "value": 1, "match": 2, "search": 2}
MAX_INDEX = 2**53 - 1


class _Query(JSONPath):
    """`$` or `@`, followed by segments. `keys` has None for each segment that can select several values."""

    def __init__(self, segments: Sequence[JSONPath], *, from_root: bool) -> None:
        self.segments = segments
        self.from_root = from_root
        self.keys = tuple(segment.key if isinstance(segment, _Selection) else None for segment in segments)
        self.is_singular = None not in self.keys

    def find(self, data: Any) -> Found:
        found = [_Search.root_of(data) if self.from_root else data]
        for segment in self.segments:
            found = [child for parent in found for child in segment.find(parent)]
        return found


class Path(_Query):
    """A query from `$`. A singular path evaluates to one value, and any other to a list of its matches."""

    def evaluate(self, scope: Json, limits: Limits) -> Json:
        value = self.look_up(scope, limits)
        if value is not ABSENT:
            return value
        depth, container = 0, without_clock(scope)
        while (child := _child(container, self.keys[depth])) is not ABSENT:
            depth, container = depth + 1, child
        reached = _format_path(self.keys[:depth]) if depth else ""
        raise missing_value(_format_path(self.keys), reached, container, self.keys[depth])

    def look_up(self, scope: Json, limits: Limits) -> Json:
        """Like `evaluate`, but return ABSENT for a missing value."""
        scope = without_clock(scope)
        if not self.is_singular:
            found = run_time_limited(
                limits.max_template_seconds, lambda left: self.find(_Search(scope, limits, left))
            )
            return [each.value for each in found]
        for key in self.keys:
            scope = _child(scope, key)
        return scope

    @property
    def picks_from(self) -> "Path | None":
        """The collection that it selects from, if there is just one: `$.rows` for `$.rows[?@.open].id`."""
        if self.keys.count(None) != 1 or not isinstance(self.segments[self.keys.index(None)], _Selection):
            return None
        return Path(self.segments[: self.keys.index(None)], from_root=True)

    def with_default(self, default: Evaluate) -> Evaluate:
        def evaluate(scope: Json, limits: Limits) -> Json:
            value = self.look_up(scope, limits)
            return default(scope, limits) if value is ABSENT else value

        return evaluate


class _Search(DatumInContext):
    """The root datum of one evaluation. It carries the limits, because path trees are shared."""

    def __init__(self, scope: Json, limits: Limits, seconds: float) -> None:
        super().__init__(scope)
        self.limits = limits
        self.deadline = time.thread_time() + seconds

    @staticmethod
    def root_of(datum: Any) -> "_Search":
        """Return the search that the datum belongs to, or raise if its time is up."""
        while not isinstance(datum, _Search):
            datum = datum.context
        # Each `..` and each nested filter multiplies the work.
        if time.thread_time() > datum.deadline:
            raise datum.limits.exceeded("max_template_seconds", "The path took too many seconds")
        return datum


@dataclass
class _Selection(JSONPath):
    """The selectors in one pair of brackets. `key` is set if they are a single name or index."""

    selectors: Sequence[JSONPath]
    key: str | int | None = None

    def find(self, data: Any) -> Found:
        _Search.root_of(data)
        return [found for selector in self.selectors for found in selector.find(data)]


@dataclass
class _Constant(JSONPath):
    value: Json

    def find(self, data: Any) -> Found:
        return [DatumInContext(self.value)]


@dataclass
class _ValueFunction(JSONPath):
    """The functions `length`, `count` and `value`."""

    name: str
    argument: JSONPath

    def find(self, data: Any) -> Found:
        found = self.argument.find(data)
        if self.name == "count":
            return [DatumInContext(len(found))]
        if self.name == "value":
            return found if len(found) == 1 else []
        return [DatumInContext(len(one.value)) for one in found if isinstance(one.value, str | list | dict)]


@dataclass
class _PatternTest(JSONPath):
    """The functions `match`, which tests the whole text, and `search`."""

    text: JSONPath
    pattern: JSONPath
    whole: bool

    def find(self, data: Any) -> Found:
        match [one.value for one in (*self.text.find(data), *self.pattern.find(data))]:
            case [str(text), str(source)]:
                try:
                    pattern = _compile_iregexp(source)
                except ValueError:
                    return []
                return (
                    [data]
                    if pattern_matches(pattern, text, _Search.root_of(data).limits, whole=self.whole)
                    else []
                )
        return []


@v_args(inline=True)
class PathBuilder(Transformer[Token, Any]):
    """Builds a path from a parse tree, with one method per rule of grammar.lark. Use one per source."""

    def __init__(self) -> None:
        super().__init__(visit_tokens=False)
        self.references: set[Reference] = set()

    def mapping(self, path: Path, default: Json = ABSENT) -> tuple[Path, Json]:
        return path, default

    def scalar(self, token: str) -> Json:
        return read_scalar(token)

    def text(self, token: str) -> str:
        return read_string(token, strict=False)

    def array(self, *items: Json) -> Json:
        return list(items)

    def object(self, *keys_and_values: Json) -> Json:
        return dict(zip(keys_and_values[::2], keys_and_values[1::2], strict=True))

    def path(self, *segments: JSONPath) -> Path:
        path = Path(segments, from_root=True)
        self.references.add(Reference.to(path.keys))
        return path

    def relative_path(self, *segments: JSONPath) -> _Query:
        return _Query(segments, from_root=False)

    def dotted(self, token: str) -> JSONPath:
        name = token.lstrip(".")
        selection = self.wildcard() if name == "*" else _member(name)
        return self.descendants(selection) if token.startswith("..") else selection

    def children(self, *selections: _Selection) -> _Selection:
        return selections[0] if len(selections) == 1 else _Selection(selections)

    def descendants(self, *selections: _Selection) -> JSONPath:
        return Descendants(This(), self.children(*selections))

    def name(self, token: str) -> _Selection:
        return _member(read_string(token, strict=True))

    def wildcard(self) -> _Selection:
        return _Selection([Wildcard()])

    def integer(self, token: str) -> int:
        if abs(float(token)) > MAX_INDEX:
            raise ValueError(f"an index is at most {MAX_INDEX:,}.")
        return int(token)

    def index(self, index: int) -> _Selection:
        return _Selection([Index(index)], index)

    def slice(self, start: int | None, end: int | None, step: int | None) -> _Selection:
        # Without a step, jsonpath-ng would treat `[:]` as a wildcard, which also selects from objects.
        return _Selection([Slice(start, end, 1 if step is None else step)])

    def filter(self, test: JSONPath) -> _Selection:
        # `Root()` is always true. With it, jsonpath-ng keeps each candidate's link to its parents, which
        # `_Search.root_of` needs.
        return _Selection([Filter([test, Root()])])

    def filter_either(self, *tests: JSONPath) -> JSONPath:
        return Or(tests)

    def filter_both(self, *tests: JSONPath) -> JSONPath:
        return And(tests)

    def filter_negation(self, test: JSONPath) -> JSONPath:
        return Test(test, "!", None)

    def filter_comparison(self, left: JSONPath, operator: Token, right: JSONPath) -> JSONPath:
        return Test(_one_value(left), operator.value, _one_value(right))

    def filter_existence(self, term: JSONPath) -> JSONPath:
        if not isinstance(term, _Query | _PatternTest):
            raise ValueError("a value alone is not a filter. Compare it with something.")
        return term

    def constant(self, token: str) -> JSONPath:
        return _Constant(read_string(token, strict=True) if token[0] in "'\"" else read_scalar(token))

    def call(self, token: str, *arguments: JSONPath) -> JSONPath:
        name = token.removesuffix("(")
        if name not in ARGUMENT_COUNTS:
            raise ValueError(f'a filter has no function "{name}".{did_you_mean(name, ARGUMENT_COUNTS)}')
        if len(arguments) != ARGUMENT_COUNTS[name]:
            raise ValueError(
                f"{name}() takes {('one argument', 'two arguments')[ARGUMENT_COUNTS[name] - 1]}."
            )
        if name in ("match", "search"):
            text, pattern = map(_one_value, arguments)
            if isinstance(pattern, _Constant) and isinstance(pattern.value, str):
                _compile_iregexp(pattern.value)
            return _PatternTest(text, pattern, whole=name == "match")
        if name == "length":
            return _ValueFunction(name, _one_value(arguments[0]))
        if not isinstance(arguments[0], _Query):
            raise ValueError(f"{name}() takes a path.")
        return _ValueFunction(name, arguments[0])


def _member(name: str) -> _Selection:
    # The constructor would treat a key named "*" as a wildcard.
    selector = Fields()
    selector.fields = (name,)
    return _Selection([selector], name)


def _one_value(term: JSONPath) -> JSONPath:
    if isinstance(term, _PatternTest):
        raise ValueError("match() and search() are tests, not values.")
    if isinstance(term, _Query) and not term.is_singular:
        raise ValueError("a filter needs one value where this path may give several.")
    return term


def _child(container: Json, key: str | int | None) -> Json:
    if isinstance(container, dict) and isinstance(key, str):
        return container.get(match_unicode_form(container, key), ABSENT)
    if isinstance(container, list) and isinstance(key, int) and -len(container) <= key < len(container):
        return container[key]
    return ABSENT


def _format_path(keys: tuple[str | int | None, ...]) -> str:
    return "$" + "".join(
        f".{key}" if isinstance(key, str) and re.fullmatch(r"[\w-]+", key) else f"[{key!r}]" for key in keys
    )


def compile_pattern(text: str) -> regex.Pattern[str]:
    """Compile a regular expression. Raise ValueError if it is invalid or too large."""
    if len(text) > MAX_PATTERN_LENGTH or _unrolled_size(text) > MAX_UNROLLED_SIZE:
        raise ValueError("the pattern is too long, or repeats too often.")
    try:
        return regex.compile(text)
    except (regex.error, RecursionError, OverflowError) as error:
        raise ValueError(f"the pattern is not a regular expression ({error}).") from None


def _compile_iregexp(text: str) -> regex.Pattern[str]:
    """Compile an I-Regexp (RFC 9485), the small dialect that `match()` and `search()` accept."""
    if not regex.fullmatch(_IREGEXP, text[:MAX_PATTERN_LENGTH]):
        raise ValueError(r"a pattern in a path follows RFC 9485, which has no \d, \w, \s or (?…).")
    # In I-Regexp, a dot matches neither \r nor \n.
    return compile_pattern(regex.sub(rf"(?:{_ESCAPE}|{_CLASS})(*SKIP)(*FAIL)|\.", r"[^\\r\\n]", text))


def pattern_matches(pattern: regex.Pattern[str], text: str, limits: Limits, *, whole: bool = False) -> bool:
    find = pattern.fullmatch if whole else pattern.search

    def look(seconds: float) -> bool:
        try:
            return find(text, timeout=seconds) is not None
        except (TimeoutError, MemoryError):
            raise limits.exceeded("max_match_seconds", "Matching the pattern took too many seconds") from None

    return run_time_limited(limits.max_match_seconds, look)


def _unrolled_size(text: str) -> int:
    # Compiling unrolls `x{n}` n times, and has no timeout. Groups can nest, so their counts multiply.
    plain, on_groups = len(text), []
    for atom, count in regex.findall(r"([\w.\]]?)\{\s*([0-9][0-9\s]*)[,}]", text):
        times = int("".join(count.split())[:12])
        if atom:
            plain += times
        else:
            on_groups.append(max(times, 1))
    return plain * math.prod(on_groups)
