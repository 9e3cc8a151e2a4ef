"""Keeps secrets out of results, errors and logs.

A server may echo a secret that it was sent, often in an encoded form. `Redactor` removes it before the value
is stored or shown to a model. `quiet_logs` stops the HTTP and MCP libraries from logging URLs, headers and
messages while we use them.
"""

import base64
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cached_property
from typing import Literal

from agent_nodes.errors import StepError
from agent_nodes.values import Json

# A filter does not apply to a logger's children, so each is named.
QUIETED_LOGGERS = (
    "httpx2",
    "httpcore2.connection",
    "httpcore2.http11",
    "httpcore2.proxy",
    "httpcore2.socks",
    "client",
    "mcp.client.client",
    "mcp.client.streamable_http",
    "mcp.shared.jsonrpc_dispatcher",
)

_is_quiet = ContextVar("in_tool_call", default=False)

EXCERPT_CHARACTERS = 4_000

# Shorter runs of base64 turn up in ordinary text by chance.
MIN_BASE64_LENGTH = 5


class Redactor:
    """Replaces each secret by `[secret NAME]`, also when percent-encoded, JSON-escaped or in base64."""

    def __init__(self, secrets: dict[str, str]) -> None:
        # Longest first, or a secret that begins another would leave the other's end in view.
        by_length = sorted(secrets.items(), key=lambda secret: -len(secret[1]))
        self._secrets = {f"[secret {name}]": secret for name, secret in by_length if secret.strip()}

    def redact(self, value: Json) -> Json:
        """Redact strings, keys and numbers at any depth. Redacting a second time changes nothing."""
        return self._redact(value) if self._secrets else value

    def redact_error(self, error: StepError) -> StepError:
        if not self._secrets:
            return error
        return StepError(
            error.code,
            self._redact(error.message),
            retryable=error.retryable,
            busy=error.busy,
            retry_after_seconds=error.retry_after_seconds,
            details={name: self._redact(detail) for name, detail in error.details.items()},
        )

    def excerpt(self, text: str, keep: Literal["start", "end"] = "start") -> str:
        """Redact text, then shorten it. In the other order, a secret that was cut would be missed."""
        text = str(self.redact(text))
        if len(text) <= EXCERPT_CHARACTERS:
            return text
        return f"{text[:EXCERPT_CHARACTERS]}…" if keep == "start" else f"…{text[-EXCERPT_CHARACTERS:]}"

    def _redact(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._pattern.sub(self._label, value)
        if isinstance(value, dict):
            return {self._redact(key): self._redact(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self._redact(child) for child in value]
        if type(value) in (int, float) and (match := self._pattern.fullmatch(str(value))):
            return self._label(match)
        return value

    @cached_property
    def _forms(self) -> list[tuple[str, str]]:
        """Pairs of a regex and its label. A label is replaced by itself, so the text in it is left alone."""
        labels = [(re.escape(label), label) for label in self._secrets]
        return labels + [(form, label) for label, secret in self._secrets.items() for form in _forms(secret)]

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # An empty group after each form says which one matched. A group around it would hide the
        # form's first letter from the regex engine, which then scans several times slower.
        return re.compile("|".join(f"{form}()" for form, _ in self._forms))

    def _label(self, match: re.Match[str]) -> str:
        assert match.lastindex
        return self._forms[match.lastindex - 1][1]


def _forms(secret: str) -> Iterator[str]:
    """Yield a regex for each way in which the secret may be written."""
    # A pasted secret often ends in a line break, which servers trim.
    trimmed = secret.strip()
    yield "".join(map(_spellings, trimmed))
    for text in dict.fromkeys((secret, trimmed)):
        yield from _base64_forms(text.encode())


def _spellings(character: str) -> str:
    """Return a regex for one character, plain or escaped. Encoders differ in which characters they escape."""
    if character.isascii() and character.isalnum():
        return character
    utf8, utf16 = character.encode(), character.encode("utf-16-be").hex(" ", 2).split()
    percent = "".join(f"%(?:25)?{byte:02x}" for byte in utf8)
    code_units = "".join(rf"\\u{unit}" for unit in utf16)
    literal = [
        json.dumps(character)[1:-1],
        "\\" + character,
        character,
        # Many servers read a header's bytes as Latin-1.
        utf8.decode("latin-1"),
        "+" if character == " " else character,
    ]
    return f"(?:(?i:{percent}|{code_units})|{'|'.join(map(re.escape, dict.fromkeys(literal)))})"


def _base64_forms(secret: bytes) -> Iterator[str]:
    """Yield the three base64 encodings that a secret can have inside a longer text.

    Base64 encodes three bytes at a time, so the letters depend on the secret's offset modulo three.
    """
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + secret).decode()
        whole, spare_bits = divmod((offset + len(secret)) * 8, 6)
        # Keep only the letters that do not depend on the bytes before and after the secret.
        own = encoded[(0, 2, 3)[offset] : whole]
        if len(own) >= MIN_BASE64_LENGTH:
            either_alphabet = {"+": f"(?:{_spellings('+')}|-)", "/": f"(?:{_spellings('/')}|_)"}
            ending = "[A-Za-z0-9+/_-]?={0,2}" if spare_bits else ""
            yield "".join(either_alphabet.get(letter, letter) for letter in own) + ending


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Silence the HTTP and MCP libraries in this task and those that it starts, but not for other callers."""
    for name in QUIETED_LOGGERS:
        logging.getLogger(name).addFilter(_may_log)
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def _may_log(record: logging.LogRecord) -> bool:
    return not _is_quiet.get()
