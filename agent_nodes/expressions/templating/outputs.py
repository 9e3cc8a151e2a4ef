"""The buffers that templates render into, and how each encodes a printed value.

A template's own text goes to `write`, and each value that it prints goes to `print`. Keeping them apart is
what prevents injection: in HTML, JSON or a URL, only the author's text can create structure.
"""

import json
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from io import StringIO
from typing import NamedTuple
from urllib.parse import quote, unquote

from agent_nodes.errors import StepError
from agent_nodes.expressions.comparisons import Exact
from agent_nodes.limits import Limits
from agent_nodes.values import Json, to_json_text

ESCAPE_OR_QUOTE = re.compile(r'\\.?|"', re.DOTALL)

DATA_MARK = "\0"
"""Marks each path segment that contains data, until `finish_url` checks it. No valid URL contains it."""

WHOLE_URL = re.compile(r"\s*https?://", re.IGNORECASE)
HOST = re.compile(r"[^/?#]*://(?:[^/?#]*@)?([^/?#:]*)")


class Provenance(IntEnum):
    """Where a printed value comes from, most trusted first. A mix counts as its least trusted part."""

    AUTHOR = 0
    ENCODED_DATA = 1
    DATA = 2


@dataclass(frozen=True)
class Trusted:
    """What a template may print without encoding."""

    names: tuple[str, ...]
    """The names whose values count as the author's."""
    filters: tuple[str, ...]
    """The filters after which data counts as encoded."""
    data_variables: dict[str, Provenance] = field(default_factory=dict)
    """The variables that contain data. They are not trusted, even if `names` includes `vars`."""


def variable_provenance(name: object, data_variables: dict[str, Provenance]) -> Provenance:
    """Return the provenance of `vars[name]`. If `name` is not a string, it could be any variable."""
    if isinstance(name, str):
        return data_variables.get(name, Provenance.AUTHOR)
    return max(data_variables.values(), default=Provenance.AUTHOR)


class TextOutput(StringIO):
    """Plain text, within the size limit."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(newline="")
        self._limits = limits
        self._size_bytes = 0

    def write(self, text: str) -> int:
        self._size_bytes += size_in_bytes(text)
        check_size(self._size_bytes, self._limits)
        return super().write(text)

    def print(self, value: Json, statement: object) -> None:
        self.write(to_printed(value))

    def result(self) -> str:
        return self.getvalue()


class JsonText(str):
    """The result of the `json` filter: exactly one JSON value. Any further filter makes it plain text."""


class _Captured(str):
    """The value of a `capture`. Filters see plain text, and printing it uses the encoded form."""

    encoded: str


class _EncodingOutput(TextOutput, ABC):
    """Keeps the text both plain and encoded, because a `capture` may later be used as either."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._encoded = TextOutput(limits)

    def write(self, text: str) -> int:
        # `ifchanged` captures its block, and then writes it as if it were the template's own text.
        if isinstance(text, _Captured):
            self.print(text, None)
        else:
            self._encoded.write(self.follow(text))
            super().write(text)
        return len(text)

    def print(self, value: Json, statement: object) -> None:
        text = to_printed(value)
        super().write(text)
        self._encoded.write(self.encode(value, text, statement))

    def getvalue(self) -> _Captured:
        captured = _Captured(super().getvalue())
        captured.encoded = self.result()
        return captured

    def result(self) -> str:
        return self._encoded.getvalue()

    def follow(self, text: str) -> str:
        """Update any parser state from the template's own text, and return that text."""
        return text

    @abstractmethod
    def encode(self, value: Json, text: str, statement: object) -> str:
        """Return the encoded form of a value, whose plain form is `text`."""


class EscapedOutput(_EncodingOutput):
    """HTML, XML or a form body, in which data is escaped."""

    def __init__(
        self, escape: Callable[[str], str], provenance: dict[object, Provenance], limits: Limits
    ) -> None:
        super().__init__(limits)
        self._escape = escape
        self._provenance = provenance

    def encode(self, value: Json, text: str, statement: object) -> str:
        if isinstance(value, _Captured):
            return value.encoded
        return self._escape(text) if self._provenance[statement] is Provenance.DATA else text


class JsonOutput(_EncodingOutput):
    """JSON text. It tracks the template's quotes: a value is escaped inside them, and is JSON outside."""

    _in_quotes = False
    _after_backslash = False

    def follow(self, text: str) -> str:
        if text:
            marks = ESCAPE_OR_QUOTE.findall(text, 1 if self._after_backslash else 0)
            self._in_quotes ^= marks.count('"') % 2 == 1
            self._after_backslash = marks[-1:] == ["\\"]
        return text

    def encode(self, value: Json, text: str, statement: object) -> str:
        if self._after_backslash:
            # The backslash would cancel the value's first escape. A space instead makes parsing fail.
            return self.follow(" ")
        if self._in_quotes:
            return to_json(text)[1:-1]
        if isinstance(value, _Captured):
            return self.follow(value.encoded)
        return text if isinstance(value, JsonText | list | dict) else to_json(value)


def read_json(text: str, limits: Limits) -> Json:
    """Parse a template's result. Errors do not quote the text, because it may contain a secret."""
    try:
        return json.loads(
            text,
            strict=False,
            object_pairs_hook=_object_without_duplicates,
            parse_float=_finite,
            parse_constant=_finite,
        )
    except RecursionError:
        raise limits.exceeded("max_value_depth", "The template's JSON is nested too deeply") from None
    except ValueError as error:
        raise StepError("invalid_json", f"The template does not give JSON. {error}.") from None


def _object_without_duplicates(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    # Otherwise a key printed from data could override one that the author wrote.
    found = dict(pairs)
    if len(found) < len(pairs):
        times = max(Counter(key for key, _ in pairs).values())
        raise ValueError(f"An object has the same key {times} times")
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError("A number is not finite")
    return number


class Printed(NamedTuple):
    """A value from data, before it was encoded."""

    text: str
    statement: object


class UrlOutput(_EncodingOutput):
    """A URL, in which data is percent-encoded. It records each such value in `printed`, by encoded form."""

    def __init__(
        self, provenance: dict[object, Provenance], printed: dict[str, Printed], limits: Limits
    ) -> None:
        super().__init__(limits)
        self._provenance = provenance
        self._printed = printed

    def encode(self, value: Json, text: str, statement: object) -> str:
        if isinstance(value, _Captured):
            return value.encoded
        source = self._provenance[statement]
        if source is Provenance.AUTHOR:
            return text
        if source is Provenance.ENCODED_DATA:
            encoded = DATA_MARK + text.replace("/", f"/{DATA_MARK}")
        else:
            encoded = DATA_MARK + quote(text, safe="")
        self._printed[encoded] = Printed(text, statement)
        return encoded


def finish_url(marked: str) -> str:
    """Remove the marks. Fail if data made a path segment `.` or `..`, which encoding cannot neutralise."""
    before_query = re.split(r"[?#]", marked.strip(), maxsplit=1)[0]
    for segment in before_query.split("/"):
        if DATA_MARK in segment and unquote(segment.replace(DATA_MARK, "")) in (".", ".."):
            raise StepError("template_error", 'A value would make "." or ".." a segment of the URL\'s path.')
    # A URL that is written as a YAML block ends in a newline.
    return marked.replace(DATA_MARK, "").strip()


def to_json(value: Json) -> str:
    return (
        str(value)
        if isinstance(value, Exact)
        else to_json_text(value, allow_nan=False, default=_liquid_to_json)
    )


def to_printed(value: Json) -> str:
    """Return the text that a template prints for a value."""
    if isinstance(value, str):
        return value
    if isinstance(value, range):
        return f"{value.start}..{value.stop - 1}"
    if isinstance(value, int | float | list | tuple | dict):
        return to_json(value)
    return "" if value is None else str(value)


def size_in_bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def check_size(size_bytes: int, limits: Limits) -> None:
    if size_bytes > limits.max_value_bytes:
        raise limits.exceeded(
            "max_value_bytes", f"The template makes a value of {size_bytes:,} bytes or more"
        )


def _liquid_to_json(value: object) -> Json:
    # Besides JSON values, Liquid has ranges, and objects that print as nothing and mean nil.
    return list(value) if isinstance(value, range) else str(value) or None
