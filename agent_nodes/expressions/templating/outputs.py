"""Output that is a URL, in which data stays inside the part that it was printed in.

Output that is to be read as JSON, and in which a printed value is always one value.

Output in which printed data stays text: HTML, XML or a form.

Where a template writes. Its own text goes to `write`, and the values that it prints to `print`.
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
"""Stands in each path segment that holds data, until the URL is whole. No URL has this character."""

WHOLE_URL = re.compile(r"\s*https?://", re.IGNORECASE)
HOST = re.compile(r"[^/?#]*://(?:[^/?#]*@)?([^/?#:]*)")


class JsonText(str):
    """What the `json` filter gives: exactly one JSON value. A filter that changes it gives plain text."""


class Captured(str):
    """What a `capture` holds: plain text to filters, which remembers how its output encoded it."""

    encoded: str


def to_json(value: Json) -> str:
    return str(value) if isinstance(value, Exact) else to_json_text(value, allow_nan=False, default=_stand_in)


def to_printed(value: Json) -> str:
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


def _stand_in(value: object) -> Json:
    # Besides JSON, Liquid has ranges, and objects of its own that print as nothing and stand for nil.
    return list(value) if isinstance(value, range) else str(value) or None


class TextOutput(StringIO):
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


class EncodingOutput(TextOutput, ABC):
    """Keeps the text both plain and encoded, since a `capture` may later be used as either."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        self._encoded = TextOutput(limits)

    def write(self, text: str) -> int:
        # `ifchanged` captures its block, and then writes it as if it were the template's own text.
        if isinstance(text, Captured):
            self.print(text, None)
        else:
            self._encoded.write(self.follow(text))
            super().write(text)
        return len(text)

    def print(self, value: Json, statement: object) -> None:
        text = to_printed(value)
        super().write(text)
        self._encoded.write(self.encode(value, text, statement))

    def getvalue(self) -> Captured:
        captured = Captured(super().getvalue())
        captured.encoded = self.result()
        return captured

    def result(self) -> str:
        return self._encoded.getvalue()

    def follow(self, text: str) -> str:
        """Take note of the template's own text, and return it."""
        return text

    @abstractmethod
    def encode(self, value: Json, text: str, statement: object) -> str:
        """Return what stands for a value, which as plain text is `text`."""


class Provenance(IntEnum):
    """Where what a statement prints comes from. A mix counts as the highest."""

    AUTHOR = 0
    ENCODED_DATA = 1
    DATA = 2


@dataclass(frozen=True)
class Trusted:
    """What a template may print without its being encoded."""

    names: tuple[str, ...]
    """The names whose values count as the author's."""
    filters: tuple[str, ...]
    """The filters after which data counts as encoded."""
    data_variables: dict[str, Provenance] = field(default_factory=dict)
    """Those of `vars` that hold data, and so are not the author's even if `names` has it."""


def origin_of_variable(name: object, data_variables: dict[str, Provenance]) -> Provenance:
    """A name that is not text is computed or left out, and so may stand for any variable."""
    if isinstance(name, str):
        return data_variables.get(name, Provenance.AUTHOR)
    return max(data_variables.values(), default=Provenance.AUTHOR)


class EscapedOutput(EncodingOutput):
    def __init__(
        self, escape: Callable[[str], str], origins: dict[object, Provenance], limits: Limits
    ) -> None:
        super().__init__(limits)
        self._escape = escape
        self._origins = origins

    def encode(self, value: Json, text: str, statement: object) -> str:
        if isinstance(value, Captured):
            return value.encoded
        return self._escape(text) if self._origins[statement] is Provenance.DATA else text


class JsonOutput(EncodingOutput):
    """Follows the template's quotes: inside them a value is escaped, and outside it is written as JSON."""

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
            # The backslash would undo the value's first escape. With a space after it, reading fails.
            return self.follow(" ")
        if self._in_quotes:
            return to_json(text)[1:-1]
        if isinstance(value, Captured):
            return self.follow(value.encoded)
        return text if isinstance(value, JsonText | list | dict) else to_json(value)


def read_json(text: str, limits: Limits) -> Json:
    """Parse what a template gave. An error does not quote it, since it may hold a secret."""
    try:
        return json.loads(
            text, strict=False, object_pairs_hook=_object, parse_float=_finite, parse_constant=_finite
        )
    except RecursionError:
        raise limits.exceeded("max_value_depth", "The template's JSON is nested too deeply") from None
    except ValueError as error:
        raise StepError("invalid_json", f"The template does not give JSON. {error}.") from None


def _object(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    # A key that is printed from data could otherwise replace one that the author wrote.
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


class UrlOutput(EncodingOutput):
    """Notes in `printed` each value from data, by its encoded form."""

    def __init__(
        self, origins: dict[object, Provenance], printed: dict[str, Printed], limits: Limits
    ) -> None:
        super().__init__(limits)
        self._origins = origins
        self._printed = printed

    def encode(self, value: Json, text: str, statement: object) -> str:
        if isinstance(value, Captured):
            return value.encoded
        origin = self._origins[statement]
        if origin is Provenance.AUTHOR:
            return text
        if origin is Provenance.ENCODED_DATA:
            encoded = DATA_MARK + text.replace("/", f"/{DATA_MARK}")
        else:
            encoded = DATA_MARK + quote(text, safe="")
        self._printed[encoded] = Printed(text, statement)
        return encoded


def finish_url(marked: str) -> str:
    """Return the URL, unless data made a segment `.` or `..`: encoding does not keep those from climbing."""
    before_query = re.split(r"[?#]", marked.strip(), maxsplit=1)[0]
    for segment in before_query.split("/"):
        if DATA_MARK in segment and unquote(segment.replace(DATA_MARK, "")) in (".", ".."):
            raise StepError("template_error", 'A value would make "." or ".." a segment of the URL\'s path.')
    # A URL that is written as a YAML block ends in a newline.
    return marked.replace(DATA_MARK, "").strip()
