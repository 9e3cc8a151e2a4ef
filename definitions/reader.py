"""A JSON or YAML file as a plain value, with the lines on which its parts were written.

Reads YAML 1.2 with the core schema.

Only the parser's events are used. The library's loader also makes dates, sets and `1_000`, stops
at the first repeated key, and recurses.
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
from definitions.source_map import UNQUOTED_TEMPLATE, Outline, Piece, Repeat

STANDARD = "tag:yaml.org,2002:"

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


def read_yaml(text: str, outline: Outline) -> None:
    try:
        _follow_events(text, outline)
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ReaderError as error:
        message = f"The file holds the control character U+{error.character:04X}. Is it UTF-8 text?"
        raise fatal_error("syntax_error", message, text.count("\n", 0, error.position) + 1) from None
    except (AssertionError, ValueError, OverflowError) as error:
        # This is how the parser meets an unknown %YAML version, or an escape that is no character.
        raise fatal_error("syntax_error", f"This is not valid YAML 1.2: {error}.") from None


def _follow_events(text: str, outline: Outline) -> None:
    anchors: dict[str, Piece | None] = {}
    open_anchors: list[str | None] = []
    for event in YAML(typ="safe", pure=True).parse(text):
        line = event.start_mark.line + 1
        if not open_anchors and outline.root and isinstance(event, events.NodeEvent):
            if isinstance(event, events.ScalarEvent) and not event.value:
                continue  # A "---" that ends the file begins a document with nothing in it.
            message = 'The file holds a second YAML document, after a "---". Give each a file of its own.'
            raise fatal_error("several_documents", message, line)
        if isinstance(event, events.ScalarEvent):
            merges = event.value == "<<" and not event.style
            piece = outline.add_scalar(_resolve(event, line), event.value, line, merges=merges)
            if event.anchor:
                anchors[event.anchor] = piece
        elif isinstance(event, events.AliasEvent):
            outline.add_again(_anchored(event.anchor, anchors, line), line)
        elif isinstance(event, events.CollectionStartEvent):
            is_object = isinstance(event, events.MappingStartEvent)
            if event.tag not in (None, STANDARD + ("map" if is_object else "seq")):
                raise _unknown_tag(str(event.tag), line)
            outline.open(line, is_object=is_object)
            open_anchors.append(event.anchor)
            if event.anchor:
                anchors[event.anchor] = None
        elif isinstance(event, events.CollectionEndEvent):
            piece = outline.close()
            if anchor := open_anchors.pop():
                anchors[anchor] = piece


def _resolve(event: events.ScalarEvent, line: int) -> Json:
    tag = event.tag
    if tag == STANDARD + "str" or (tag is None and event.style):
        return event.value
    for name, pattern, convert in SCALARS:
        if tag in (None, STANDARD + name) and pattern.fullmatch(event.value):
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


def _anchored(name: str, anchors: dict[str, Piece | None], line: int) -> Piece:
    if name not in anchors:
        hint = did_you_mean(name, anchors) or ' Text that begins with "*" needs quotes.'
        # Neither this nor a tag is quoted, since either may be a password that lacks its quotes.
        raise fatal_error("syntax_error", f"No anchor of its name comes before this alias.{hint}", line)
    piece = anchors[name]
    if piece is None:
        raise fatal_error(
            "recursive_alias", f'The alias "*{name}" is inside the value that it stands for.', line
        )
    return piece


def _unknown_tag(tag: str, line: int) -> InvalidWorkflowError:
    named = f' "{tag.replace(STANDARD, "!!"):.80}"' if tag.startswith(STANDARD) else ""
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


@dataclass(frozen=True)
class Source:
    document: Json
    problems: tuple[Problem, ...] = ()
    """What was wrong but did not stop the reading, such as a repeated key."""
    outline: Callable[[], Outline] | None = None
    yaml: str | None = None
    """The text, which is kept for its comments. JSON has none."""

    @classmethod
    def of(cls, document: Json) -> Self:
        """Wrap a value that did not come from a file, and so has no lines."""
        return cls(document)

    def line(self, path: Path) -> int | None:
        """Return the line of the part, from 1, or of the nearest part around it that is written."""
        return self.outline().line(path) if self.outline else None

    def checked(self) -> Json:
        """Return the document, or raise `problems`: for a value, such as an input, that has no format."""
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
        # YAML would take much broken JSON for something else: `None` for text, `[1 2]` for one item.
        if OPENS_AS_JSON.match(text):
            message = f"This is not valid JSON: {error.msg.removesuffix(' at')} (column {error.colno})."
            if text.startswith(("/", "#"), error.pos):
                message += " JSON has no comments."
            elif text.startswith(("}", "]"), error.pos) and text[: error.pos].rstrip().endswith(","):
                message += " Remove the comma before the closing bracket."
            raise fatal_error("syntax_error", message, error.lineno) from None
    outline = Outline(limits, size_limit)
    read_yaml(text, outline)
    return replace(_from_outline(outline), yaml=normalise_text(text))


def normalise_text(text: str) -> str:
    """Return it as the editor holds it: with no byte order mark, and with Unix line breaks."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise fatal_error("invalid_encoding", "The file is not UTF-8 text. Save it as UTF-8.", line) from None


def _read_json(text: str, limits: Limits, size_limit: str) -> Source:
    # Finding lines takes many times as long as parsing, so it waits until a problem needs one.
    @cache
    def outline() -> Outline:
        return _outline_json(text, Outline(limits, size_limit))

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
        outline()
        raise fatal_error("invalid_value", "The file is nested more deeply than Python can read.") from None
    with suppress(StepError):
        check_value(document, "The file", limits)
        if not repeated:
            return Source(document, (), outline)
    return _from_outline(outline())


def _outline_json(text: str, outline: Outline) -> Outline:
    line = 1
    for match in JSON_TOKEN.finditer(text):
        token = match[0]
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            outline.open(line, is_object=token == "{")
        elif token in ("}", "]"):
            outline.close()
        else:
            try:
                value = json.loads(token)
            except ValueError:
                raise fatal_error(
                    "invalid_value", "This number is too long. Put it in quotes.", line
                ) from None
            outline.add_scalar(value, value if isinstance(value, str) else token, line)
    return outline


def _from_outline(outline: Outline) -> Source:
    root = outline.root[1] if outline.root else None
    if root is None or (root.value is None and not root.spelling):
        raise fatal_error("empty_file", "The file is empty, or holds only comments.")
    problems = tuple(_describe(repeat, root.value) for repeat in outline.repeats)
    return Source(root.value, problems, lambda: outline)


def _describe(repeat: Repeat, document: Json) -> Problem:
    node, path = None, repeat.path
    if path[0] == "nodes" and len(path) > 2:
        with suppress(LookupError, TypeError):
            node, path = str(document["nodes"][path[1]]["id"]), path[2:]
    message = f'The key "{path[-1]}" is already given on line {repeat.first_line}. Keep one of the two.'
    return Problem(code="repeated_key", message=message, node=node, field=dotted(path), line=repeat.line)
