"""Obtains OAuth2 access tokens (RFC 6749), caches them with their connection, and refreshes them.

Many providers rotate the refresh token: each one works once, and using it again revokes the whole grant. So a
refresh must happen exactly once, and its result must be stored:

- Within a process, concurrent callers share one refresh.
- Between processes, the connection's lock lets one refresh at a time, and the others find its token.
- The refresh runs on its own thread, so cancelling the step that began it cannot lose the new token.
"""

import asyncio
import re
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from typing import TYPE_CHECKING, Literal, Self
from urllib.parse import quote_plus, urlsplit

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError, model_validator

from agent_nodes.connection_contract import Connection
from agent_nodes.errors import StepError
from agent_nodes.fields import Strict
from agent_nodes.reach import Reach
from agent_nodes.values import Json, digest
from resources.redaction import Redactor, quiet_logs

if TYPE_CHECKING:
    import httpx2

REFRESH_MARGIN_SECONDS = 60

TIMEOUT_SECONDS = 30
"""The limit on a whole token request. It must be well below the expiry of the connection's lock."""
CONNECT_SECONDS = 10
BUSY_STATUSES = (429, 503)
BUSY_ERRORS = ("temporarily_unavailable", "slow_down")
DEFAULT_LIFETIME_SECONDS = 3_600


class OAuth2(Strict):
    model_config = ConfigDict(hide_input_in_errors=True)

    token_url: str = Field(
        pattern=r"^https?://[^\s/?#@]+(/\S*)?$", description="The provider's token endpoint."
    )
    client_id: str = Field(min_length=1, description="The application's id at the provider.")
    client_secret: SecretStr | None = Field(None, description="The application's secret, if it has one.")
    refresh_token: SecretStr | None = Field(
        None,
        description="The refresh token from a person's consent. Without one, the client credentials "
        "grant is used.",
    )
    scope: str | None = Field(None, description="The scopes to request, separated by spaces.")
    client_auth: Literal["body", "basic"] = Field(
        "body", description="Whether the id and secret are sent in the form, or as a Basic header."
    )

    @model_validator(mode="after")
    def _has_a_grant(self) -> Self:
        if self.refresh_token is None and self.client_secret is None:
            raise ValueError('OAuth2 needs a "refresh_token", a "client_secret", or both.')
        return self


async def access_token(connection: Connection, oauth: OAuth2, *, refused: str | None = None) -> str:
    """Return a valid access token, or raise `StepError`. Pass a token that just got a 401 as `refused`."""
    # Check this first, or a key that may not reach the provider could use a token that another key fetched.
    connection.reach.check_host(urlsplit(oauth.token_url).hostname or "")
    if token := _valid_token(_cached(connection, oauth), refused):
        return token
    # Steps, triggers and requests run on different event loops, so they share a thread-safe future.
    key, own = ("oauth2", _grant_id(oauth)), Future[str]()
    # A running future cannot be cancelled, so one caller that gives up does not fail the others.
    own.set_running_or_notify_cancel()

    def refresh() -> None:
        try:
            try:
                token = asyncio.run(_refresh(connection, oauth, refused))
            finally:
                del connection.shared[key]
        except Exception as error:
            own.set_exception(error)
        else:
            own.set_result(token)

    shared: Future[str] = connection.shared.setdefault(key, own)
    if shared is own:
        threading.Thread(target=refresh, name="oauth-refresh", daemon=True).start()
    return await asyncio.wrap_future(shared)


async def _refresh(connection: Connection, oauth: OAuth2, refused: str | None) -> str:
    # A provider that sees a rotated refresh token again revokes the whole grant (RFC 9700, 4.14.2).
    async with connection.lock():
        # Read again under the lock, since its previous owner has probably just refreshed.
        cached = _cached(connection, oauth)
        if token := _valid_token(cached, refused):
            return token
        refresh_token = cached.get("refresh_token") or _revealed(oauth.refresh_token)
        issued = await _request_token(connection, oauth, refresh_token)
        cached = {
            "grant": _grant_id(oauth),
            "access_token": issued.access_token,
            "refresh_token": refresh_token and (issued.refresh_token or refresh_token),
            "good_until": time.time() + max(issued.seconds - REFRESH_MARGIN_SECONDS, issued.seconds / 2),
        }
        await connection.remember(connection.recall() | {"oauth2": cached})
    return issued.access_token


def _cached(connection: Connection, oauth: OAuth2) -> dict[str, Json]:
    # A secret can be replaced while the connection stays the same. Tokens of the old grant are then ignored.
    cached: dict[str, Json] = connection.recall().get("oauth2", {})
    return cached if cached.get("grant") == _grant_id(oauth) else {}


def _valid_token(cached: dict[str, Json], refused: str | None) -> str | None:
    is_valid = cached and cached["good_until"] > time.time() and cached["access_token"] != refused
    return cached["access_token"] if is_valid else None


def _grant_id(oauth: OAuth2) -> str:
    return digest([oauth.token_url, oauth.client_id, oauth.scope, _revealed(oauth.refresh_token)])


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value().strip() if secret else None


class _TokenResponse(BaseModel):
    # Printable ASCII only, because it goes into an HTTP header or a line of IMAP or SMTP.
    access_token: str = Field(pattern=r"^[ -~]+$")
    refresh_token: str | None = None
    expires_in: float | None = Field(None, allow_inf_nan=False)

    @property
    def seconds(self) -> float:
        return DEFAULT_LIFETIME_SECONDS if self.expires_in is None else self.expires_in


class _ErrorResponse(BaseModel):
    error: str = "it gave neither a token nor a reason"
    error_description: str | None = None


async def _request_token(connection: Connection, oauth: OAuth2, refresh_token: str | None) -> _TokenResponse:
    """Ask the token endpoint once. Loading certificates blocks, so this runs on the refresh's own loop."""
    # Validation imports this module, and has no use for an HTTP library.
    import httpx2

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

    refusal, status = _ErrorResponse(), response.status_code
    # Some providers refuse with the status 200.
    with suppress(ValidationError):
        if response.is_success:
            return _TokenResponse.model_validate_json(response.content)
    with suppress(ValidationError):
        refusal = _ErrorResponse.model_validate_json(response.content)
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


async def _post(oauth: OAuth2, secret: str, refresh_token: str | None, reach: Reach) -> "httpx2.Response":
    import httpx2

    from resources.network.http import open_client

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
