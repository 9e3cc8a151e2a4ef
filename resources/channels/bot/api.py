"""Calls of the Telegram Bot API. Every URL holds the token, so none may reach a log or an error."""

import asyncio
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2

from agent_nodes.connection_contract import Connection
from agent_nodes.errors import StepError
from agent_nodes.values import Json, to_text
from resources.channels.bot.sending import MOVED_TO
from resources.redaction import Redactor, quiet_logs

TOKEN = re.compile(r"(\d+):[\w-]+", re.ASCII)

CONNECT_SECONDS = 10
REPLY_SECONDS = 60
# The limits on a whole request. A server that trickles bytes never reaches `REPLY_SECONDS` of silence.
REQUEST_SECONDS = 120
UPLOAD_SECONDS = 600
DOWNLOAD_SECONDS = 60
STALLED_DOWNLOAD_SECONDS = 10

Upload = tuple[str, bytes, str]
"""A file's name, bytes and content type."""


class Bot:
    """Its errors are `busy` if Telegram did not act on the request, and `outcome_unknown` if it may have."""

    def __init__(self, http: httpx2.AsyncClient, connection: Connection) -> None:
        self._http = http
        self._name = connection.name
        self._limits = connection.limits
        self._url = connection.config.api_url.rstrip("/")
        self._token = connection.config.token.get_secret_value().strip()
        self._redactor = Redactor({"token": self._token})
        if not (shape := TOKEN.fullmatch(self._token)):
            raise self._wrong_token("is not a bot's token, which is a number, a colon and a code")
        self.id: str = shape[1]

    async def call(
        self,
        method: str,
        fields: dict[str, Json] | None = None,
        *,
        uploads: dict[str, Upload] | None = None,
        patience_seconds: float = 0,
    ) -> Any:
        """Return the method's result. A 429 is waited out, for at most `patience_seconds` in all."""
        fields = fields or {}
        body: dict[str, Any] = {"json": fields}
        if uploads:
            body = {"data": {name: to_text(value) for name, value in fields.items()}, "files": uploads}
        timeout = httpx2.Timeout(REPLY_SECONDS, connect=CONNECT_SECONDS)
        while True:
            try:
                with self._requesting():
                    url = f"{self._url}/bot{self._token}/{method}"
                    async with asyncio.timeout(UPLOAD_SECONDS if uploads else REQUEST_SECONDS):
                        return self._result(await self._http.post(url, timeout=timeout, **body))
            except StepError as error:
                if error.retry_after_seconds is None or error.retry_after_seconds > patience_seconds:
                    raise
                patience_seconds -= error.retry_after_seconds
                await asyncio.sleep(error.retry_after_seconds)

    async def download(self, file_id: str) -> bytes:
        content = bytearray()
        with self._requesting():
            async with asyncio.timeout(DOWNLOAD_SECONDS):
                found = await self.call(
                    "getFile", {"file_id": file_id}, patience_seconds=DOWNLOAD_SECONDS / 2
                )
                if "file_path" not in found:
                    raise StepError("telegram_error", "Telegram does not offer the file for download.")
                url = f"{self._url}/file/bot{self._token}/{found['file_path']}"
                async with self._http.stream("GET", url, timeout=STALLED_DOWNLOAD_SECONDS) as response:
                    if (status := response.status_code) != 200:
                        message = f"Telegram answered the download with status {status}."
                        raise StepError("telegram_error", message, retryable=status >= 500)
                    async for chunk in response.aiter_bytes():
                        content += chunk
                        if len(content) > self._limits.max_file_bytes:
                            raise self._limits.exceeded("max_file_bytes", "The file is too large")
        return bytes(content)

    @contextmanager
    def _requesting(self) -> Iterator[None]:
        try:
            with quiet_logs():
                yield
        except StepError as error:
            raise self._redactor.redact_error(error) from None
        except (httpx2.RequestError, httpx2.InvalidURL, TimeoutError) as error:
            unsent = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout)
            what = "Could not connect to" if unsent else "Got no answer from"
            cause = (str(error) or type(error).__name__).rstrip(".")
            host = self._url.partition("://")[2].partition("/")[0].rpartition("@")[2]
            message = (
                f'{what} Telegram at {host}: {cause}. Check the network, and "api_url" of "{self._name}".'
            )
            raise StepError(
                "connection_failed",
                self._redactor.redact(message),
                retryable=True,
                busy=unsent,
                outcome_unknown=not unsent and not isinstance(error, httpx2.InvalidURL),
            ) from None

    def _result(self, response: httpx2.Response) -> Any:
        try:
            reply = response.json()
        except ValueError:
            reply = None
        status = response.status_code
        if isinstance(reply, dict) and reply.get("ok") is True:
            return reply["result"]
        if isinstance(reply, dict) and reply.get("ok") is False:
            raise self._refusal(status, str(reply.get("description")), reply.get("parameters") or {})
        if status == 429 or status >= 500:
            raise self._refusal(status, response.reason_phrase, {})
        message = f'What answers at "api_url" of "{self._name}" is not the Bot API (status {status}).'
        raise StepError("invalid_reply", message, outcome_unknown=response.is_success)

    def _refusal(self, status: int, description: str, parameters: dict[str, Any]) -> StepError:
        if status in (401, 404):
            return self._wrong_token("was refused by Telegram")
        if status == 409 and "webhook" in description.lower():
            return StepError(
                "webhook_set",
                f'The bot of "{self._name}" has a webhook, so its messages go to another program. '
                "Remove that with the Bot API's deleteWebhook, or use another bot.",
            )
        if status == 409:
            return StepError(
                "polled_elsewhere",
                f'Another program, or another connection, is reading the bot of "{self._name}". '
                "Telegram allows one reader: stop the other, or use another bot.",
            )
        if status == 429:
            seconds = max(parameters.get("retry_after", 1), 1)
            message = f"Telegram says that the bot sends too much, and must wait {seconds} s."
            return StepError("rate_limited", message, busy=True, retry_after_seconds=seconds)
        message = f"Telegram answered {status}: {description.rstrip('.')}."
        details = {"status": status}
        if moved_to := parameters.get("migrate_to_chat_id"):
            details[MOVED_TO] = moved_to
            message += f" The chat's id is now {moved_to}."
        elif "chat not found" in description or "initiate conversation" in description:
            message += " A person must first write to the bot, and a group must have it as a member."
        return StepError(
            "telegram_error",
            message,
            details=details,
            retryable=status >= 500,
            busy=status == 503,
            # A gateway gave up, and Telegram behind it may still have carried the request out.
            outcome_unknown=status == 502 or status >= 504,
        )

    def _wrong_token(self, why: str) -> StepError:
        fix = f"Get it from @BotFather, and store it with: dagwright connections put {self._name} FILE"
        return StepError("login_failed", f'The token of "{self._name}" {why}. {fix}')
