"""Turns an HTTP response, or the lack of one, into a tool's result or a `StepError`.

A body is checked against the size limits as it streams in. An error says whether the request can be retried
and whether the server may have acted. It avoids quoting the URL's path and query, which often contain tokens.
"""

import os
import re
import ssl
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import Message
from email.utils import parsedate_to_datetime

import httpx2

from agent_nodes.errors import StepError
from agent_nodes.files import is_text, media_type
from agent_nodes.reach import OutOfReachError
from agent_nodes.text_encodings import decode_text
from agent_nodes.tool_contract import ToolContext
from agent_nodes.values import Json, check_value, from_external_json, to_text
from resources.redaction import EXCERPT_CHARACTERS, Redactor
from resources.tools.http_statuses import http_error

MAX_RETRY_AFTER_SECONDS = 30 * 86_400
SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True)
class Reply:
    response: httpx2.Response
    body: Json

    def in_full(self) -> dict[str, Json]:
        return {
            "status": self.response.status_code,
            "headers": dict(self.response.headers),
            "body": self.body,
        }


async def read_body(response: httpx2.Response, context: ToolContext) -> Json:
    """Return the parsed body if it is JSON that the journal can hold, and else its text or a file."""
    kind = media_type(response.headers.get("Content-Type", ""))
    is_file = bool(kind) and not is_text(kind) and not response.is_error
    content = await _read_bytes(response, "max_file_bytes" if is_file else "max_value_bytes", context)
    if not content:
        return "" if kind.startswith("text/") and response.status_code != 204 else None
    if is_file:
        return (await context.step.files.put(bytes(content), _file_name(response), kind)).model_dump()
    content_type = response.headers.get("Content-Type", "")
    if not is_json(kind):
        return decode_text(bytes(content), content_type)
    # JSON is UTF-8 unless its label says otherwise, even if it quotes an HTML page that is not.
    text = decode_text(bytes(content), f"{content_type}; charset=utf-8")
    with suppress(ValueError):
        return _parse(text, context)
    return text


def is_json(kind: str) -> bool:
    return kind == "application/json" or kind.endswith("+json")


def status_error(response: httpx2.Response, body: Json, context: ToolContext) -> StepError:
    status, text = response.status_code, to_text(body)
    if len(text) > EXCERPT_CHARACTERS:
        redactor = Redactor(context.scope.get("secrets", {}))
        body = redactor.excerpt(to_text(redactor.redact(body)))
    phrase = f"{status} {httpx2.codes.get_reason_phrase(status)}".strip()
    message = f'Tool "{context.name}" got {phrase} from {_host(response.request.url, context)}.'
    return http_error(status, message, body, _retry_after_seconds(response.headers))


def redirect_error(
    response: httpx2.Response, to: httpx2.URL, url_is_secret: bool, context: ToolContext
) -> StepError:
    """Return the error for a write that was redirected and not followed.

    If the URL came from a secret, the new path is left out. It may be that secret with a small change, which
    redaction would miss.
    """
    address = (
        f"{to.scheme}://{_host(to, context)}{'' if url_is_secret else to.raw_path.decode().partition('?')[0]}"
    )
    message = (
        f'Tool "{context.name}" was redirected ({response.status_code}) to {address}, and its'
        f' {response.request.method} was not sent there. If that is the right address, put it in "url".'
        ' If the server has done the work and that address has the result, set "on_redirect: get".'
    )
    return StepError("redirected", message, details={"status": response.status_code})


def transport_error(error: httpx2.RequestError, context: ToolContext) -> StepError:
    tool, host = f'Tool "{context.name}"', _host(error.request.url, context)
    if isinstance(error, httpx2.LocalProtocolError):
        return StepError("invalid_request", f"{tool} cannot send its request: {error}.")
    if isinstance(error, httpx2.UnsupportedProtocol):
        return StepError("invalid_reply", f"{tool} was redirected to an address that is not HTTP.")
    if isinstance(error, httpx2.DecodingError):
        return StepError("invalid_reply", f"{tool} could not decompress the reply from {host}: {error}.")
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        message = f"{tool} could not connect to {host}: {_cause(error)}."
        is_untrusted = any(isinstance(each, ssl.SSLCertVerificationError) for each in _causes(error))
        return StepError("connection_failed", message, retryable=True, busy=not is_untrusted)
    message = f"{tool} lost its connection to {host}: {_cause(error)}."
    return StepError("connection_failed", message, retryable=True, outcome_unknown=True)


def reach_error(error: OutOfReachError, context: ToolContext) -> OutOfReachError:
    cause = _host_redactor(context).excerpt(error.message)
    return OutOfReachError(error.code, f'Tool "{context.name}" was stopped. {cause}')


async def _read_bytes(response: httpx2.Response, limit: str, context: ToolContext) -> bytearray:
    max_bytes, length = getattr(context.limits, limit), int(response.headers.get("Content-Length", 0))
    if length > max_bytes and response.request.method != "HEAD":
        raise context.limits.exceeded(limit, f'The reply to "{context.name}" is {length:,} bytes')
    content = bytearray()
    async for chunk in response.aiter_bytes():
        content += chunk
        if len(content) > max_bytes:
            raise context.limits.exceeded(limit, f'The reply to "{context.name}" is too large')
    return content


def _file_name(response: httpx2.Response) -> str:
    headers = Message()
    headers["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    return headers.get_filename() or response.url.path.rpartition("/")[2] or "file"


def _parse(text: str, context: ToolContext) -> Json:
    what = f'The reply to "{context.name}"'
    try:
        value = from_external_json(text)
        # Python's parser lets NaN and 1e999 through.
        check_value(value, what, context.limits)
    except RecursionError:
        raise context.limits.exceeded("max_value_depth", f"{what} is nested too deeply") from None
    except StepError as error:
        if error.code == "invalid_value":
            raise ValueError(error.message) from None
        raise
    return value


def _retry_after_seconds(headers: httpx2.Headers) -> float | None:
    header, now = headers.get("Retry-After", "").strip(), datetime.now(UTC)
    try:
        if SECONDS.fullmatch(header):
            seconds = float(header)
        elif not header and headers.get("X-RateLimit-Remaining") == "0":
            # GitHub refuses with 403 and no Retry-After, and gives the Unix time at which its limit ends.
            seconds = int(headers.get("X-RateLimit-Reset", "")) - now.timestamp()
        else:
            instant = parsedate_to_datetime(header)
            seconds = (instant.replace(tzinfo=instant.tzinfo or UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return None
    return min(max(seconds, 0), MAX_RETRY_AFTER_SECONDS)


def _host(url: httpx2.URL, context: ToolContext) -> str:
    """Return the host, for a message. Paths and queries may contain tokens that we do not know as secrets."""
    return _host_redactor(context).excerpt(url.netloc.decode())


def _host_redactor(context: ToolContext) -> Redactor:
    # httpx2 lowercases a URL's host, including any secret in it.
    secrets = context.scope.get("secrets", {})
    return Redactor({name: secret.lower() for name, secret in secrets.items()})


def _cause(error: BaseException) -> str:
    """Prefer the operating system's error, further down the chain, as httpx2's is often empty or vague."""
    if isinstance(error, httpx2.TimeoutException):
        return "it took too long"
    for inner in _causes(error):
        if isinstance(inner, ConnectionError) and inner.errno:
            return os.strerror(inner.errno)
    return str(error).rstrip(".") or type(error).__name__


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error:
        yield error
        error = (
            error.exceptions[0] if isinstance(error, ExceptionGroup) else error.__cause__ or error.__context__
        )
