"""Takes secrets out of what a tool gives back, before it is stored or shown to a model.

Keeps the HTTP and MCP libraries from logging a tool's URLs, headers and messages, which hold secrets.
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
LOGGERS = (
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

_in_tool_call = ContextVar("in_tool_call", default=False)

EXCERPT_CHARACTERS = 4_000

# Shorter runs of base64 turn up in ordinary text by chance.
SHORTEST_BASE64 = 5


@contextmanager
def quiet_logs() -> Iterator[None]:
    """Silence them for this task and those that it starts. Their other users still get their logs."""
    for name in LOGGERS:
        logging.getLogger(name).addFilter(_is_outside_tool_call)
    token = _in_tool_call.set(True)
    try:
        yield
    finally:
        _in_tool_call.reset(token)


def _is_outside_tool_call(record: logging.LogRecord) -> bool:
    return not _in_tool_call.get()


class Redactor:
    """Replaces each secret by `[secret NAME]`, also when percent-encoded, JSON-escaped or in base64."""

    def __init__(self, secrets: dict[str, str]) -> None:
        # Longest first, or a secret that begins another would leave the other's end in view.
        by_length = sorted(secrets.items(), key=lambda secret: -len(secret[1]))
        self._secrets = {f"[secret {name}]": secret for name, secret in by_length if secret.strip()}

    def redact(self, value: Json) -> Json:
        """Cover text, keys and numbers at any depth. Redacting twice changes nothing more."""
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
        """Shorten text for an error or a log. It is redacted first, as half a secret would not be found."""
        text = str(self.redact(text))
        if len(text) <= EXCERPT_CHARACTERS:
            return text
        return f"{text[:EXCERPT_CHARACTERS]}…" if keep == "start" else f"…{text[-EXCERPT_CHARACTERS:]}"

    def _redact(self, value: Json) -> Json:
        if isinstance(value, str):
            return self._any_form.sub(self._label, value)
        if isinstance(value, dict):
            return {self._redact(key): self._redact(child) for key, child in value.items()}
        if isinstance(value, list):
            return [self._redact(child) for child in value]
        if type(value) in (int, float) and (match := self._any_form.fullmatch(str(value))):
            return self._label(match)
        return value

    @cached_property
    def _forms(self) -> list[tuple[str, str]]:
        """Pairs of a pattern and its label. A label matches as itself, which shields the text inside it."""
        labels = [(re.escape(label), label) for label in self._secrets]
        return labels + [(form, label) for label, secret in self._secrets.items() for form in _forms(secret)]

    @cached_property
    def _any_form(self) -> re.Pattern[str]:
        # An empty group after each form says which one matched. A group around it would hide the
        # form's first letter from the regex engine, which then scans several times slower.
        return re.compile("|".join(f"{form}()" for form, _ in self._forms))

    def _label(self, match: re.Match[str]) -> str:
        assert match.lastindex
        return self._forms[match.lastindex - 1][1]


def _forms(secret: str) -> Iterator[str]:
    # A pasted secret often ends in a line break, which servers trim.
    trimmed = secret.strip()
    yield "".join(map(_spellings, trimmed))
    for text in dict.fromkeys((secret, trimmed)):
        yield from _base64_forms(text.encode())


def _spellings(character: str) -> str:
    """Encoders disagree on which characters to escape, so each may be written either way."""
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
    """Base64 packs three bytes at a time, so a secret reads three ways, depending on what precedes it."""
    for offset in range(3):
        encoded = base64.b64encode(bytes(offset) + secret).decode()
        whole, spare_bits = divmod((offset + len(secret)) * 8, 6)
        # These letters hold no bits of the neighbouring bytes.
        own = encoded[(0, 2, 3)[offset] : whole]
        if len(own) >= SHORTEST_BASE64:
            either_alphabet = {"+": f"(?:{_spellings('+')}|-)", "/": f"(?:{_spellings('/')}|_)"}
            ending = "[A-Za-z0-9+/_-]?={0,2}" if spare_bits else ""
            yield "".join(either_alphabet.get(letter, letter) for letter in own) + ending
