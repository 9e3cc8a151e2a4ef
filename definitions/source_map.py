"""Builds a JSON value from a reader's scalars and brackets, and keeps the line of each part."""

import math
from dataclasses import dataclass, field

from agent_nodes.limits import Limits
from agent_nodes.values import Json
from definitions.problems import InvalidWorkflowError, Path, fatal_error

UNQUOTED_TEMPLATE = 'YAML reads a "{{" outside quotes as the start of an object. Put the text in quotes.'


@dataclass(slots=True)
class Piece:
    """A value and the lines of its parts. `size` is the fewest bytes that would spell it without aliases."""

    value: Json
    size: int
    depth: int = 0
    spelling: str | None = None
    parts: dict[str | int, tuple[int, "Piece"]] | None = None


@dataclass(frozen=True)
class Repeat:
    path: Path
    line: int
    first_line: int


@dataclass(slots=True)
class _Open:
    is_object: bool
    line: int
    size_before: int
    parts: dict[str | int, tuple[int, Piece]] = field(default_factory=dict)
    merged: list[Piece] = field(default_factory=list)
    key: str | None = None
    key_line: int = 0
    key_merges: bool = False


class Outline:
    """Works without recursion, so that a limit is met before Python's own."""

    def __init__(self, limits: Limits, size_limit: str) -> None:
        self.root: tuple[int, Piece] | None = None
        self.repeats: list[Repeat] = []
        self._limits = limits
        self._size_limit = size_limit
        self._size = 0
        self._open: list[_Open] = []

    def line(self, path: Path) -> int | None:
        """Return the line of the part, or of the nearest part around it that is written."""
        if self.root is None:
            return None
        line, piece = self.root
        for step in path:
            if not piece.parts or step not in piece.parts:
                break
            line, piece = piece.parts[step]
        return line

    def add_scalar(self, value: Json, spelling: str, line: int, *, merges: bool = False) -> Piece:
        """Add a value or a key. A key is its `spelling`, so that `1:` and `true:` are text."""
        if isinstance(value, float) and not math.isfinite(value) and not self._awaits_key():
            message = f"{spelling:.40} is not a number that JSON can hold. If it is text, put it in quotes."
            raise fatal_error("invalid_value", message, line)
        if isinstance(value, str) and not value.isascii():
            value = spelling = _join_surrogates(value, line)
        piece = Piece(value, len(spelling) + 1, spelling=spelling)
        self._size += piece.size
        self._place(piece, line, merges)
        return piece

    def add_again(self, piece: Piece, line: int) -> None:
        """Add what an alias stands for."""
        self._size += piece.size
        if self._size > getattr(self._limits, self._size_limit):
            what = f"With its aliases written out, the file is over {self._size:,} bytes"
            raise self._exceeded(self._size_limit, what, line)
        self._check_depth(piece.depth, line)
        self._place(piece, line)

    def open(self, line: int, *, is_object: bool) -> None:
        self._check_depth(1, line)
        self._open.append(_Open(is_object, line, self._size))
        self._size += 1

    def close(self) -> Piece:
        closed = self._open.pop()
        parts = closed.parts
        for other in closed.merged:
            for key, part in (other.parts or {}).items():
                parts.setdefault(key, part)
        values = {key: part.value for key, (_, part) in parts.items()}
        depth = 1 + max((part.depth for _, part in parts.values()), default=0)
        value = values if closed.is_object else list(values.values())
        piece = Piece(value, self._size - closed.size_before, depth, parts=parts)
        self._place(piece, closed.line)
        return piece

    def _awaits_key(self) -> bool:
        return bool(self._open) and self._open[-1].is_object and self._open[-1].key is None

    def _place(self, piece: Piece, line: int, merges: bool = False) -> None:
        if not self._open:
            self.root = (line, piece)
            return
        around = self._open[-1]
        if not around.is_object:
            around.parts[len(around.parts)] = (line, piece)
        elif around.key is None:
            if piece.spelling is None:
                hint = f" {UNQUOTED_TEMPLATE}" if isinstance(piece.value, dict) else ""
                raise fatal_error("syntax_error", f"A key must be text, not a list or an object.{hint}", line)
            around.key, around.key_line, around.key_merges = piece.spelling, line, merges
        else:
            if around.key_merges:
                around.merged += _objects_to_merge(piece, around.key_line)
            else:
                if around.key in around.parts:
                    self.repeats.append(Repeat(self._path(), around.key_line, around.parts[around.key][0]))
                around.parts[around.key] = (around.key_line, piece)
            around.key = None

    def _path(self) -> Path:
        return tuple(len(level.parts) if level.key is None else level.key for level in self._open)

    def _check_depth(self, more: int, line: int) -> None:
        if len(self._open) + more > self._limits.max_value_depth:
            raise self._exceeded("max_value_depth", "The file is nested too deeply", line)

    def _exceeded(self, limit: str, what: str, line: int) -> InvalidWorkflowError:
        error = self._limits.exceeded(limit, what)
        return fatal_error(error.code, error.message, line)


def _objects_to_merge(piece: Piece, line: int) -> list[Piece]:
    pieces = [part for _, part in (piece.parts or {}).values()] if isinstance(piece.value, list) else [piece]
    if not all(isinstance(part.value, dict) for part in pieces):
        raise fatal_error(
            "syntax_error", '"<<" merges an object or a list of objects, as in "<<: *name".', line
        )
    return pieces


def _join_surrogates(text: str, line: int) -> str:
    # An emoji may be written as two \u escapes, which the YAML parser leaves apart.
    try:
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        message = "A \\u escape here is half of a character. Write the character itself."
        raise fatal_error("invalid_value", message, line) from None
