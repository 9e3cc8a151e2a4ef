"""One request to an OAuth2 token endpoint. It blocks to read certificates, so it needs a loop of its own."""

import asyncio
import re
from contextlib import suppress
from urllib.parse import quote_plus

import httpx2
from pydantic import BaseModel, Field, ValidationError

from agent_nodes.connection_contract import Connection
from agent_nodes.errors import StepError
from agent_nodes.reach import Reach
from resources.channels.oauth import OAuth2
from resources.network.http import open_client
from resources.redaction import Redactor, quiet_logs

TIMEOUT_SECONDS = 30
"""For the whole request, which must end well before the connection's lock lapses."""
CONNECT_SECONDS = 10
BUSY_STATUSES = (429, 503)
BUSY_ERRORS = ("temporarily_unavailable", "slow_down")
ASSUMED_LIFE_SECONDS = 3_600


class Issued(BaseModel):
    # It goes into a header, or into a line of IMAP or SMTP.
    access_token: str = Field(pattern=r"^[ -~]+$")
    refresh_token: str | None = None
    expires_in: float | None = Field(None, allow_inf_nan=False)

    @property
    def seconds(self) -> float:
        return ASSUMED_LIFE_SECONDS if self.expires_in is None else self.expires_in


class _Refusal(BaseModel):
    error: str = "it gave neither a token nor a reason"
    error_description: str | None = None


async def request_token(connection: Connection, oauth: OAuth2, refresh_token: str | None) -> Issued:
    secret = oauth.client_secret.get_secret_value().strip() if oauth.client_secret else ""
    redactor = Redactor({"client_secret": secret, "refresh_token": refresh_token or ""})
    no_token = f'The connection "{connection.name}" got no OAuth2 token from its "token_url"'
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            response = await _post(oauth, secret, refresh_token, connection.reach)
    except TimeoutError:
        message = f"{no_token}: it did not answer within {TIMEOUT_SECONDS} s."
        raise StepError("connection_failed", message, retryable=True) from None
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        never_connected = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        cause = redactor.excerpt(str(error) or type(error).__name__).rstrip(".")
        raise StepError(
            "connection_failed", f"{no_token}: {cause}.", retryable=True, busy=never_connected
        ) from None

    refusal, status = _Refusal(), response.status_code
    # Some providers refuse with the status 200.
    with suppress(ValidationError):
        if response.is_success:
            return Issued.model_validate_json(response.content)
    with suppress(ValidationError):
        refusal = _Refusal.model_validate_json(response.content)
    cause = redactor.excerpt(": ".join(filter(None, (refusal.error, refusal.error_description))))
    message = f"{no_token}, which answered {status}: {' '.join(cause.split()).rstrip('.')}."
    if refusal.error == "invalid_grant" and refresh_token:
        message += ' Put the connection again with a new "refresh_token".'
    busy = status in BUSY_STATUSES or refusal.error in BUSY_ERRORS
    wait = response.headers.get("Retry-After", "")
    raise StepError(
        "oauth_failed",
        message,
        retryable=busy or status == 408 or status >= 500,
        busy=busy,
        retry_after_seconds=int(wait) if re.fullmatch(r"[0-9]{1,6}", wait) else None,
    )


async def _post(oauth: OAuth2, secret: str, refresh_token: str | None, reach: Reach) -> httpx2.Response:
    form = {
        "grant_type": "refresh_token" if refresh_token else "client_credentials",
        "refresh_token": refresh_token,
        "scope": oauth.scope,
    }
    basic = None
    if oauth.client_auth == "basic":
        # RFC 6749, 2.3.1: both are form-encoded first.
        basic = (quote_plus(oauth.client_id), quote_plus(secret))
    else:
        form |= {"client_id": oauth.client_id, "client_secret": secret}
    with quiet_logs():
        async with open_client(
            reach, auth=basic, timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS)
        ) as http:
            return await http.post(
                oauth.token_url,
                data={name: value for name, value in form.items() if value},
                headers={"Accept": "application/json", "User-Agent": "Dagwright"},
            )
