"""Builds a JSON value from a parser's events, and records the line of each part."""

import math
from dataclasses import dataclass, field

from agent_nodes.limits import Limits
from agent_nodes.values import Json
from definitions.problems import InvalidWorkflowError, Path, fatal_error

UNQUOTED_TEMPLATE = 'YAML reads a "{{" outside quotes as the start of an object. Put the text in quotes.'


@dataclass(slots=True)
class Located:
    """A value, with the line of each of its `parts`.

    `size` is a lower bound on its bytes with aliases expanded. `spelling` is a scalar's text in the file.
    """

    value: Json
    size: int
    depth: int = 0
    spelling: str | None = None
    parts: dict[str | int, tuple[int, "Located"]] | None = None


@dataclass(frozen=True)
class DuplicateKey:
    path: Path
    line: int
    first_line: int


@dataclass(slots=True)
class _OpenContainer:
    is_object: bool
    line: int
    size_before: int
    parts: dict[str | int, tuple[int, Located]] = field(default_factory=dict)
    merged: list[Located] = field(default_factory=list)
    key: str | None = None
    key_line: int = 0
    key_merges: bool = False


class SourceMap:
    """Receives scalars and brackets in file order, from either the JSON or the YAML reader.

    It enforces the limits on size and depth as it goes, which stops an alias bomb early. It keeps its own
    stack, so that deep nesting hits our limit and not Python's.
    """

    def __init__(self, limits: Limits, size_limit: str) -> None:
        self.root: tuple[int, Located] | None = None
        self.duplicates: list[DuplicateKey] = []
        self._limits = limits
        self._size_limit = size_limit
        self._size = 0
        self._open: list[_OpenContainer] = []

    def line(self, path: Path) -> int | None:
        """Return the line of the path, or of its nearest ancestor that is in the file."""
        if self.root is None:
            return None
        line, located = self.root
        for step in path:
            if not located.parts or step not in located.parts:
                break
            line, located = located.parts[step]
        return line

    def add_scalar(self, value: Json, spelling: str, line: int, *, merges: bool = False) -> Located:
        """Add a value or a key. A key is taken as its `spelling`, so that `1:` and `true:` are text."""
        if isinstance(value, float) and not math.isfinite(value) and not self._awaits_key():
            message = f"{spelling:.40} is not a number that JSON can hold. If it is text, put it in quotes."
            raise fatal_error("invalid_value", message, line)
        if isinstance(value, str) and not value.isascii():
            value = spelling = _join_surrogates(value, line)
        located = Located(value, len(spelling) + 1, spelling=spelling)
        self._size += located.size
        self._attach(located, line, merges)
        return located

    def add_alias(self, located: Located, line: int) -> None:
        """Add the value that an alias refers to."""
        self._size += located.size
        if self._size > getattr(self._limits, self._size_limit):
            what = f"With its aliases written out, the file is over {self._size:,} bytes"
            raise self._exceeded(self._size_limit, what, line)
        self._check_depth(located.depth, line)
        self._attach(located, line)

    def open(self, line: int, *, is_object: bool) -> None:
        self._check_depth(1, line)
        self._open.append(_OpenContainer(is_object, line, self._size))
        self._size += 1

    def close(self) -> Located:
        closed = self._open.pop()
        parts = closed.parts
        for other in closed.merged:
            for key, part in (other.parts or {}).items():
                parts.setdefault(key, part)
        values = {key: part.value for key, (_, part) in parts.items()}
        depth = 1 + max((part.depth for _, part in parts.values()), default=0)
        value = values if closed.is_object else list(values.values())
        located = Located(value, self._size - closed.size_before, depth, parts=parts)
        self._attach(located, closed.line)
        return located

    def _awaits_key(self) -> bool:
        return bool(self._open) and self._open[-1].is_object and self._open[-1].key is None

    def _attach(self, located: Located, line: int, merges: bool = False) -> None:
        if not self._open:
            self.root = (line, located)
            return
        parent = self._open[-1]
        if not parent.is_object:
            parent.parts[len(parent.parts)] = (line, located)
        elif parent.key is None:
            if located.spelling is None:
                hint = f" {UNQUOTED_TEMPLATE}" if isinstance(located.value, dict) else ""
                raise fatal_error("syntax_error", f"A key must be text, not a list or an object.{hint}", line)
            parent.key, parent.key_line, parent.key_merges = located.spelling, line, merges
        else:
            if parent.key_merges:
                parent.merged += _objects_to_merge(located, parent.key_line)
            else:
                if parent.key in parent.parts:
                    self.duplicates.append(
                        DuplicateKey(self._path(), parent.key_line, parent.parts[parent.key][0])
                    )
                parent.parts[parent.key] = (parent.key_line, located)
            parent.key = None

    def _path(self) -> Path:
        return tuple(len(level.parts) if level.key is None else level.key for level in self._open)

    def _check_depth(self, more: int, line: int) -> None:
        if len(self._open) + more > self._limits.max_value_depth:
            raise self._exceeded("max_value_depth", "The file is nested too deeply", line)

    def _exceeded(self, limit: str, what: str, line: int) -> InvalidWorkflowError:
        error = self._limits.exceeded(limit, what)
        return fatal_error(error.code, error.message, line)


def _objects_to_merge(located: Located, line: int) -> list[Located]:
    items = (
        [part for _, part in (located.parts or {}).values()] if isinstance(located.value, list) else [located]
    )
    if not all(isinstance(part.value, dict) for part in items):
        raise fatal_error(
            "syntax_error", '"<<" merges an object or a list of objects, as in "<<: *name".', line
        )
    return items


def _join_surrogates(text: str, line: int) -> str:
    # An emoji may be written as two \u escapes, which the YAML parser does not combine.
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        message = "A \\u escape here is half of a character. Write the character itself."
        raise fatal_error("invalid_value", message, line) from None
