"""The JSON values that flow through a run.

Unicode writes "é" as one character or as two, and which one a text has depends on where it was made.
"""

import hashlib
import json
import re
import unicodedata
from collections.abc import Callable, Container
from decimal import Decimal
from typing import Any, TypeAlias

from agent_nodes.errors import StepError
from agent_nodes.limits import MEGABYTE, Limits

Json: TypeAlias = Any
"""None, a bool, a finite number, text, or a list or text-keyed dict of these. Never changed in place."""

SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
EXPONENT = re.compile(r"e[+-]\d++(?![^,\]}\n])")
UP_TO_AN_EXPONENT = re.compile(
    r'(?P<before>(?:"(?:[^"\\]++|\\.)*+"|[^"\d]++|[\d.]++(?!e))*+)(?P<number>[\d.]++e[+-]\d++)?'
)


def to_nfc(text: str) -> str:
    return unicodedata.normalize("NFC", text)


def match_unicode_form(known: Container[object], name: str) -> str:
    """Return the name in the form in which it is known, or else as it is."""
    if name.isascii() or name in known:
        return name
    forms = (to_nfc(name), unicodedata.normalize("NFD", name))
    return next((form for form in forms if form in known), name)


def to_text(value: Json) -> str:
    """Return text as it is, and any other value as JSON."""
    return value if isinstance(value, str) else to_json_text(value)


def to_json_text(
    value: Json,
    *,
    indent: int | None = None,
    allow_nan: bool = True,
    default: Callable[[Any], Json] | None = None,
) -> str:
    """Return JSON for people and models to read: accents are kept, and no number has an exponent."""
    text = json.dumps(value, ensure_ascii=False, indent=indent, allow_nan=allow_nan, default=default)
    return without_exponents(text)


def without_exponents(json_text: str) -> str:
    """Write out the numbers that `json` wrote as 5e-05. It has no hook for that."""
    if not EXPONENT.search(json_text):
        return json_text
    return UP_TO_AN_EXPONENT.sub(
        lambda found: found["before"] + (to_digits(float(found["number"])) if found["number"] else ""),
        json_text,
    )


def to_digits(number: float) -> str:
    """Return the shortest decimal that reads as this float, such as 0.00005. It always has a point."""
    digits = f"{Decimal(repr(number)):f}"
    return digits if "." in digits else f"{digits}.0"


def from_json(text: str | bytes) -> Json:
    """`json.loads` stops every other thread until it is done, except while it calls a hook in Python."""
    return json.loads(text, object_hook=(lambda made: made) if len(text) > MEGABYTE else None)


def from_external_json(text: str) -> Json:
    """Parse another system's JSON. Half an emoji, as left by cutting text short, becomes U+FFFD."""
    value = from_json(text)
    if not SURROGATE_ESCAPE.search(text):
        return value
    written = json.dumps(value, ensure_ascii=False).encode("utf-16", "surrogatepass")
    return from_json(written.decode("utf-16", "replace"))


def text_up_to(value: Json, most_characters: int) -> str:
    """Return `to_text(value)[:most_characters]`, in a time that does not grow with a list or an object."""
    if isinstance(value, str):
        return value[:most_characters]
    pieces, length = [], 0
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(value):
        piece = without_exponents(piece)
        pieces.append(piece[:most_characters])
        if (length := length + len(piece)) >= most_characters:
            break
    return "".join(pieces)[:most_characters]


def digest(value: Json) -> str:
    """Return a hash that is the same for equal values, whatever the order of their keys."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def check_value(value: Json, what: str, limits: Limits) -> None:
    """Refuse a value that the journal could not hold. `what` names it, as in "The output"."""
    _check_shape(value, what, limits)
    try:
        size = len(json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode())
    except (TypeError, ValueError) as error:
        raise StepError("invalid_value", f"{what} is not JSON: {error}.") from None
    if size > limits.max_value_bytes:
        raise limits.exceeded("max_value_bytes", f"{what} is {size:,} bytes")


def _check_shape(value: Json, what: str, limits: Limits) -> None:
    # A mapping can name one large value many times. Counting first keeps that from being written out.
    level, depth, least_bytes = [value], 0, 0
    while level:
        containers = [part for part in level if isinstance(part, dict | list)]
        least_bytes += sum(len(part) for part in level if isinstance(part, str | dict | list))
        if least_bytes > limits.max_value_bytes:
            raise limits.exceeded("max_value_bytes", f"{what} is over {least_bytes:,} bytes")
        depth += bool(containers)
        if depth > limits.max_value_depth:
            raise limits.exceeded("max_value_depth", f"{what} is nested too deeply")
        level = [
            child for part in containers for child in (part.values() if isinstance(part, dict) else part)
        ]


def as_key(value: Json, field: str) -> str:
    """Read a value that names something, so that 42 and "42" name the same."""
    if value is None or not to_text(value).strip():
        # Everyone whose id is blank would otherwise share one thread, or one memory.
        raise StepError("missing_value", f'"{field}" gave an empty name.')
    return to_text(value)


def as_names(value: Json, field: str) -> list[str]:
    """Read one name, address or chat id, or a list of them."""
    names = value if isinstance(value, list) else [value]
    if not names or not all(type(name) is int or (isinstance(name, str) and name.strip()) for name in names):
        raise StepError(
            "type_mismatch", f'"{field}" must give one or more names, but gave: {to_text(value):.100}'
        )
    return list(dict.fromkeys(str(name).strip() for name in names))


def shorten(text: str, most_characters: int) -> str:
    return text if len(text) <= most_characters else f"{text[:most_characters]}…"
