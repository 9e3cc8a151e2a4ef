"""Reads a JSON or YAML file into a `Source`: a plain value that knows the line of each of its parts.

YAML is version 1.2 with the core schema. Only ruamel's parser events are used, because its loader also
creates dates and sets, reads `1_000` as a number, stops at the first duplicate key, and recurses.
"""

import json
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from agent_nodes.api_types import Problem
from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.limits import Limits
from agent_nodes.values import Json, check_value
from definitions.problems import InvalidWorkflowError, Path, dotted, fatal_error
from definitions.source_map import UNQUOTED_TEMPLATE, DuplicateKey, Located, SourceMap

STANDARD_TAG_PREFIX = "tag:yaml.org,2002:"

SCALARS: tuple[tuple[str, re.Pattern[str], Callable[[str], Json]], ...] = (
    ("null", re.compile(r"null|Null|NULL|~|"), lambda text: None),
    ("bool", re.compile(r"true|True|TRUE|false|False|FALSE"), lambda text: text.lower() == "true"),
    ("int", re.compile(r"[-+]?[0-9]+"), int),
    ("int", re.compile(r"0o[0-7]{1,256}|0x[0-9a-fA-F]{1,256}"), lambda text: int(text, 0)),
    ("float", re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?"), float),
    ("float", re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)"), lambda text: float(text.replace(".", ""))),
)

HINTS = (
    (re.compile(r"^```"), "Remove the Markdown fence around the text."),
    (re.compile(r"^ *\t"), "Indent with spaces, not tabs."),
    (re.compile(r"[:,\[-] +[^\"':]*\{[{%]"), UNQUOTED_TEMPLATE),
    (re.compile(r"[{\[].*[ \[]\$[^\"',]*[\[{]"), 'Inside {…} or […], a path with a "[" needs quotes.'),
    (re.compile(r"^[^{\[]*: +[^\"'{\[][^#]*: "), 'Text that holds ": " needs quotes.'),
)

OPENS_AS_JSON = re.compile(r'(?:[\s\[]|//.*)*+\{(?:\s|//.*)*+"')
JSON_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[\[\]{}\n]|[^\s,:\[\]{}]+')


@dataclass(frozen=True)
class Source:
    document: Json
    problems: tuple[Problem, ...] = ()
    """Problems that did not stop the parsing, such as a duplicate key."""
    source_map: Callable[[], SourceMap] | None = None
    yaml: str | None = None
    """The original text, kept for its comments. None for JSON."""

    @classmethod
    def of(cls, document: Json) -> Self:
        """Wrap a value that did not come from a file, and so has no lines."""
        return cls(document)

    def line(self, path: Path) -> int | None:
        """Return the 1-based line of the path, or of its nearest ancestor that is in the file."""
        return self.source_map().line(path) if self.source_map else None

    def checked(self) -> Json:
        """Return the document, or raise `problems`. This is for files with no further validation."""
        if self.problems:
            raise InvalidWorkflowError(self.problems)
        return self.document


def read_source(data: bytes, limits: Limits, *, size_limit: str = "max_definition_bytes") -> Source:
    """Read JSON or YAML 1.2, or raise `InvalidWorkflowError`. `size_limit` names a field of `limits`."""
    if len(data) > getattr(limits, size_limit):
        exceeded = limits.exceeded(size_limit, f"The file is {len(data):,} bytes")
        raise fatal_error(exceeded.code, exceeded.message)
    text = _decode(data)
    try:
        return _read_json(text, limits, size_limit)
    except json.JSONDecodeError as error:
        # Do not fall back to YAML, which accepts much broken JSON: `None` as text, `[1 2]` as one item.
        if OPENS_AS_JSON.match(text):
            message = f"This is not valid JSON: {error.msg.removesuffix(' at')} (column {error.colno})."
            if text.startswith(("/", "#"), error.pos):
                message += " JSON has no comments."
            elif text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip().endswith(","):
                message += " Remove the comma before the closing bracket."
            raise fatal_error("syntax_error", message, error.lineno) from None
    source_map = SourceMap(limits, size_limit)
    _read_yaml(text, source_map)
    return replace(_from_source_map(source_map), yaml=normalise_text(text))


def normalise_text(text: str) -> str:
    """Return the text as the editor has it: without a byte order mark, and with Unix line breaks."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise fatal_error("invalid_encoding", "The file is not UTF-8 text. Save it as UTF-8.", line) from None


def _read_json(text: str, limits: Limits, size_limit: str) -> Source:
    # Building the source map is much slower than parsing, so defer it until a problem needs a line.
    @cache
    def source_map() -> SourceMap:
        return _map_json(text, SourceMap(limits, size_limit))

    repeated: list[bool] = []

    def make_object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
        made = dict(pairs)
        if len(made) < len(pairs):
            repeated.append(True)
        return made

    try:
        document = json.loads(text, object_pairs_hook=make_object)
    except json.JSONDecodeError:
        raise
    except (RecursionError, ValueError):
        source_map()
        raise fatal_error("invalid_value", "The file is nested more deeply than Python can read.") from None
    with suppress(StepError):
        check_value(document, "The file", limits)
        if not repeated:
            return Source(document, (), source_map)
    return _from_source_map(source_map())


def _map_json(text: str, source_map: SourceMap) -> SourceMap:
    line = 1
    for match in JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            source_map.open(line, is_object=token == "{")
        elif token in ("}", "]"):
            source_map.close()
        else:
            try:
                value = json.loads(token)
            except ValueError:
                raise fatal_error(
                    "invalid_value", "This number is too long. Put it in quotes.", line
                ) from None
            source_map.add_scalar(value, value if isinstance(value, str) else token, line)
    return source_map


def _from_source_map(source_map: SourceMap) -> Source:
    root = source_map.root[1] if source_map.root else None
    if root is None or (root.value is None and not root.spelling):
        raise fatal_error("empty_file", "The file is empty, or holds only comments.")
    problems = tuple(_describe(duplicate, root.value) for duplicate in source_map.duplicates)
    return Source(root.value, problems, lambda: source_map)


def _describe(duplicate: DuplicateKey, document: Json) -> Problem:
    node, path = None, duplicate.path
    if path[0] == "nodes" and len(path) > 2:
        with suppress(LookupError, TypeError):
            node, path = str(document["nodes"][path[1]]["id"]), path[2:]
    message = f'The key "{path[-1]}" is already given on line {duplicate.first_line}. Keep one of the two.'
    return Problem(code="repeated_key", message=message, node=node, field=dotted(path), line=duplicate.line)


def _read_yaml(text: str, source_map: SourceMap) -> None:
    try:
        _follow_events(text, source_map)
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ReaderError as error:
        message = f"The file holds the control character U+{error.character:04X}. Is it UTF-8 text?"
        raise fatal_error("syntax_error", message, text.count("\n", 0, error.position) + 1) from None
    except (AssertionError, ValueError, OverflowError) as error:
        # The parser raises these for an unknown %YAML version, or an escape that is not a character.
        raise fatal_error("syntax_error", f"This is not valid YAML 1.2: {error}.") from None


def _follow_events(text: str, source_map: SourceMap) -> None:
    anchors: dict[str, Located | None] = {}
    open_anchors: list[str | None] = []
    for event in YAML(typ="safe", pure=True).parse(text):
        line = event.start_mark.line + 1
        if not open_anchors and source_map.root and isinstance(event, events.NodeEvent):
            if isinstance(event, events.ScalarEvent) and not event.value:
                continue  # A "---" that ends the file begins a document with nothing in it.
            message = 'The file holds a second YAML document, after a "---". Give each a file of its own.'
            raise fatal_error("several_documents", message, line)
        if isinstance(event, events.ScalarEvent):
            merges = event.value == "<<" and not event.style
            located = source_map.add_scalar(_resolve(event, line), event.value, line, merges=merges)
            if event.anchor:
                anchors[event.anchor] = located
        elif isinstance(event, events.AliasEvent):
            source_map.add_alias(_anchored(event.anchor, anchors, line), line)
        elif isinstance(event, events.CollectionStartEvent):
            is_object = isinstance(event, events.MappingStartEvent)
            if event.tag not in (None, STANDARD_TAG_PREFIX + ("map" if is_object else "seq")):
                raise _unknown_tag(str(event.tag), line)
            source_map.open(line, is_object=is_object)
            open_anchors.append(event.anchor)
            if event.anchor:
                anchors[event.anchor] = None
        elif isinstance(event, events.CollectionEndEvent):
            located = source_map.close()
            if anchor := open_anchors.pop():
                anchors[anchor] = located


def _resolve(event: events.ScalarEvent, line: int) -> Json:
    tag = event.tag
    if tag == STANDARD_TAG_PREFIX + "str" or (tag is None and event.style):
        return event.value
    for name, pattern, convert in SCALARS:
        if tag in (None, STANDARD_TAG_PREFIX + name) and pattern.fullmatch(event.value):
            try:
                return convert(event.value)
            except ValueError:
                raise fatal_error(
                    "invalid_value", "This number is too long. Put it in quotes.", line
                ) from None
    if tag is None:
        return event.value
    # A bare "!" is legal YAML, but would silently drop the negation from `when: ! $.input.done`.
    raise _unknown_tag(str(tag), line)


def _anchored(name: str, anchors: dict[str, Located | None], line: int) -> Located:
    if name not in anchors:
        hint = did_you_mean(name, anchors) or ' Text that begins with "*" needs quotes.'
        # Do not quote the alias, or a tag below: either may be a password that lacks its quotes.
        raise fatal_error("syntax_error", f"No anchor of its name comes before this alias.{hint}", line)
    located = anchors[name]
    if located is None:
        raise fatal_error(
            "recursive_alias", f'The alias "*{name}" is inside the value that it stands for.', line
        )
    return located


def _unknown_tag(tag: str, line: int) -> InvalidWorkflowError:
    named = f' "{tag.replace(STANDARD_TAG_PREFIX, "!!"):.80}"' if tag.startswith(STANDARD_TAG_PREFIX) else ""
    message = f"The YAML tag{named} cannot be used here."
    return fatal_error("unknown_tag", f'{message} Text that begins with "!" needs quotes.', line)


def _syntax_error(error: MarkedYAMLError, text: str) -> InvalidWorkflowError:
    mark = error.problem_mark or error.context_mark
    message = f"This is not valid YAML: {error.problem} (column {mark.column + 1})"
    if error.context and error.context_mark and error.context_mark.line != mark.line:
        message += f", {error.context} that begins on line {error.context_mark.line + 1}"
    written = "".join(text.split("\n")[mark.line : mark.line + 1])[:300]
    hint = next((f" {hint}" for pattern, hint in HINTS if pattern.search(written)), "")
    if not hint and (at := text.find(":\xa0")) >= 0:
        line = text.count("\n", 0, at) + 1
        hint = f" On line {line}, a no-break space follows a colon. Replace it with an ordinary space."
    return fatal_error("syntax_error", f"{message}.{hint}", mark.line + 1)
