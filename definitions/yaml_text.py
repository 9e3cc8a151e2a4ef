"""Reads YAML 1.2 with the core schema.

Only the parser's events are used. The library's loader also makes dates, sets and `1_000`, stops
at the first repeated key, and recurses.
"""

import re
from collections.abc import Callable

from ruamel.yaml import YAML, events
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from agent_nodes.errors import did_you_mean
from agent_nodes.values import Json
from definitions.outline import UNQUOTED_TEMPLATE, Outline, Piece
from definitions.problems import InvalidWorkflowError, refusal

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


def read_yaml(text: str, outline: Outline) -> None:
    try:
        _follow_events(text, outline)
    except MarkedYAMLError as error:
        raise _syntax_error(error, text) from None
    except ReaderError as error:
        message = f"The file holds the control character U+{error.character:04X}. Is it UTF-8 text?"
        raise refusal("syntax_error", message, text.count("\n", 0, error.position) + 1) from None
    except (AssertionError, ValueError, OverflowError) as error:
        # This is how the parser meets an unknown %YAML version, or an escape that is no character.
        raise refusal("syntax_error", f"This is not valid YAML 1.2: {error}.") from None


def _follow_events(text: str, outline: Outline) -> None:
    anchors: dict[str, Piece | None] = {}
    open_anchors: list[str | None] = []
    for event in YAML(typ="safe", pure=True).parse(text):
        line = event.start_mark.line + 1
        if not open_anchors and outline.root and isinstance(event, events.NodeEvent):
            if isinstance(event, events.ScalarEvent) and not event.value:
                continue  # A "---" that ends the file begins a document with nothing in it.
            message = 'The file holds a second YAML document, after a "---". Give each a file of its own.'
            raise refusal("several_documents", message, line)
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
                raise refusal("invalid_value", "This number is too long. Put it in quotes.", line) from None
    if tag is None:
        return event.value
    # A bare "!" is legal YAML, but would silently drop the negation from `when: ! $.input.done`.
    raise _unknown_tag(str(tag), line)


def _anchored(name: str, anchors: dict[str, Piece | None], line: int) -> Piece:
    if name not in anchors:
        hint = did_you_mean(name, anchors) or ' Text that begins with "*" needs quotes.'
        # Neither this nor a tag is quoted, since either may be a password that lacks its quotes.
        raise refusal("syntax_error", f"No anchor of its name comes before this alias.{hint}", line)
    piece = anchors[name]
    if piece is None:
        raise refusal("recursive_alias", f'The alias "*{name}" is inside the value that it stands for.', line)
    return piece


def _unknown_tag(tag: str, line: int) -> InvalidWorkflowError:
    named = f' "{tag.replace(STANDARD, "!!"):.80}"' if tag.startswith(STANDARD) else ""
    message = f"The YAML tag{named} cannot be used here."
    return refusal("unknown_tag", f'{message} Text that begins with "!" needs quotes.', line)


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
    return refusal("syntax_error", f"{message}.{hint}", mark.line + 1)
