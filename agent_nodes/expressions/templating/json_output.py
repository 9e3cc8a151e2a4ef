"""Output that is to be read as JSON, and in which a printed value is always one value."""

import json
import math
import re
from collections import Counter

from agent_nodes.errors import StepError
from agent_nodes.expressions.templating.text_output import Captured, EncodingOutput, JsonText, to_json
from agent_nodes.limits import Limits
from agent_nodes.values import Json

ESCAPE_OR_QUOTE = re.compile(r'\\.?|"', re.DOTALL)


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
