"""Finds the `:name` placeholders in a query, and rewrites them as a database's own.

This takes a small lexer for each dialect, because a colon in a string, a quoted name or a comment is not a
placeholder. The lexer is not what keeps a value from becoming SQL: values never enter the text.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from agent_nodes.values import Json
from resources.databases.urls import Dialect

# An unclosed string or comment extends to the end, so that scanning takes linear time.
QUOTED: dict[Dialect, str] = {
    "postgresql": r"""[eE]'(?:[^'\\]|\\.|'')*+'? | '[^']*+'? | "[^"]*+"?
        | (?P<tag>\$(?:[^\W\d]\w*+)?\$) .*? (?:(?P=tag)|\Z)""",
    "mysql": r"""'(?:[^'\\]|\\.)*+'? | "(?:[^"\\]|\\.)*+"? | `[^`]*+`?""",
    "sqlite": r"""'[^']*+'? | "[^"]*+"? | `[^`]*+`? | \[[^\]]*+\]?""",
}
COMMENT: dict[Dialect, str] = {
    "postgresql": r"--[^\r\n]*+ | (?P<nesting>/\*)",
    # MySQL executes what is inside /*! */, and MariaDB also what is inside /*M! */.
    "mysql": r"(?:--(?=\s|\Z)|\#)[^\n]*+ | /\*(?!M?!) .*? (?:\*/|\Z)",
    "sqlite": r"--[^\n]*+ | /\* .*? (?:\*/|\Z)",
}
POSITIONAL: dict[Dialect, str] = {"postgresql": r"\$\d+", "mysql": r"\?", "sqlite": r"\?"}
NAME = r"[^\W\d]\w*+"
TOKENS = {
    dialect: re.compile(
        rf"""(?P<blank> \s++ | {COMMENT[dialect]}) | {QUOTED[dialect]}
        | (?P<negated>(?i:NOT)\s++)? (?i:IN) \s*+ (?P<open>\(\s*+)? :(?P<list>{NAME}) (?(open)\s*+\))
        # The lookbehind leaves out a cast, total::text, and a slice, items[1:n].
        | (?<![\w:\])]) :(?P<name>{NAME})
        | (?P<positional>{POSITIONAL[dialect]}) | (?P<end>;) | \w[\w$]*+ | .""",
        re.VERBOSE | re.DOTALL,
    )
    for dialect in QUOTED
}
COMMENT_EDGE = re.compile(r"/\*|\*/|\Z")


class Placeholder(NamedTuple):
    name: str
    operator: str | None = None
    """"IN" or "NOT IN", if the placeholder is that operator's whole list. It then replaces the operator."""


class Statement(NamedTuple):
    """SQL with the database's own placeholders, and the value of each."""

    sql: str
    values: list[Json]
    names: list[str]


@dataclass(frozen=True)
class Query:
    dialect: Dialect
    parts: tuple[str | Placeholder, ...]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(part.name for part in self.parts if isinstance(part, Placeholder)))

    def bind(self, parameters: dict[str, Json]) -> Statement:
        values: list[Json] = []
        names: list[str] = []
        numbers: dict[Placeholder, int] = {}

        def add(placeholder: Placeholder, value: Json) -> str:
            # PostgreSQL infers one type from all the uses of a number, as in `a = $1 OR $1 IS NULL`.
            if self.dialect != "postgresql" or placeholder not in numbers:
                values.append(value)
                names.append(placeholder.name)
                numbers[placeholder] = len(values)
            return f"${numbers[placeholder]}" if self.dialect == "postgresql" else "?"

        sql = (part if isinstance(part, str) else self._write(part, parameters, add) for part in self.parts)
        return Statement("".join(sql), values, names)

    def _write(
        self, placeholder: Placeholder, parameters: dict[str, Json], add: Callable[[Placeholder, Json], str]
    ) -> str:
        value = parameters[placeholder.name]
        if placeholder.operator is None:
            return add(placeholder, value)
        items = value if isinstance(value, list) else [value]
        if self.dialect == "postgresql":
            # One array can be empty, or longer than the 65,535 values that a statement may have.
            return f" {'= ANY' if placeholder.operator == 'IN' else '<> ALL'}({add(placeholder, items)})"
        nothing = "SELECT NULL FROM DUAL WHERE FALSE" if self.dialect == "mysql" else ""
        return f"{placeholder.operator} ({', '.join(add(placeholder, item) for item in items) or nothing})"


def parse_query(text: str, dialect: Dialect) -> Query:
    """Raises ValueError unless the text is one statement, with no placeholders other than `:name`."""
    parts: list[str | Placeholder] = []
    start, end, is_empty = 0, None, True
    for token, is_in_position in _nested(_tokens(text, dialect)):
        if token["end"]:
            end = token.start() if end is None else end
            continue
        if end is not None:
            raise ValueError("The query has several statements. Use one tool for each.")
        if token["positional"]:
            raise ValueError(f'Write a placeholder as :name, not as "{token[0]}".')
        is_empty = False
        if token["list"] and is_in_position:
            parts += [text[start : token.start("list") - len(":")], Placeholder(token["list"])]
            start = token.end("list")
        elif name := token["name"] or token["list"]:
            operator = "NOT IN" if token["negated"] else "IN" if token["list"] else None
            parts += [text[start : token.start()], Placeholder(name, operator)]
            start = token.end()
    if is_empty:
        raise ValueError("The query has no statement.")
    return Query(dialect, (*parts, text[start:end]))


def _nested(tokens: Iterator[re.Match[str]]) -> Iterator[tuple[re.Match[str], bool]]:
    """Yield each token, and whether it is directly inside `POSITION(…)`, whose `IN` takes a string."""
    enclosing, previous = [""], ""
    for token in tokens:
        word = token[0].upper()
        if word in ("(", "CASE"):
            enclosing.append("POSITION(" if previous + word == "POSITION(" else word)
        elif (word == ")" and len(enclosing) > 1) or (word, enclosing[-1]) == ("END", "CASE"):
            enclosing.pop()
        elif word == "SELECT":
            # In `INSERT INTO position (SELECT …)` it was the name of a table.
            enclosing[-1] = word
        yield token, enclosing[-1] == "POSITION("
        previous = word


def _tokens(text: str, dialect: Dialect) -> Iterator[re.Match[str]]:
    """Yield the tokens other than whitespace and comments."""
    position = 0
    while token := TOKENS[dialect].match(text, position):
        position = token.end()
        if not token["blank"]:
            yield token
        elif dialect == "postgresql" and token["nesting"]:
            position = _end_of_nested_comment(text, position)


def _end_of_nested_comment(text: str, position: int) -> int:
    depth = 1
    for edge in COMMENT_EDGE.finditer(text, position):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)
