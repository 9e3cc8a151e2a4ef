"""OAuth2 access tokens (RFC 6749), kept with their connection and refreshed when they run out."""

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

SPARE_SECONDS = 60

TIMEOUT_SECONDS = 30
"""For the whole request, which must end well before the connection's lock lapses."""
CONNECT_SECONDS = 10
BUSY_STATUSES = (429, 503)
BUSY_ERRORS = ("temporarily_unavailable", "slow_down")
ASSUMED_LIFE_SECONDS = 3_600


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
    """Return a token that is still good, or raise `StepError`. `refused` is one that just got a 401."""
    # Checked before a kept token is used or a refresh is joined, so that no key depends on another's rights.
    connection.reach.check_host(urlsplit(oauth.token_url).hostname or "")
    if token := _still_good(_kept(connection, oauth), refused):
        return token
    # Steps, triggers and requests each have an event loop, and a refresh token may be good for one use only.
    key, mine = ("oauth2", _grant(oauth)), Future[str]()
    # A running future cannot be cancelled, so one caller that gives up does not fail the others.
    mine.set_running_or_notify_cancel()

    def refresh() -> None:
        try:
            try:
                token = asyncio.run(_refresh(connection, oauth, refused))
            finally:
                del connection.shared[key]
        except Exception as error:
            mine.set_exception(error)
        else:
            mine.set_result(token)

    shared: Future[str] = connection.shared.setdefault(key, mine)
    if shared is mine:
        # On a thread of its own, so that a cancelled step cannot lose a refresh token that was rotated.
        threading.Thread(target=refresh, name="oauth-refresh", daemon=True).start()
    return await asyncio.wrap_future(shared)


async def _refresh(connection: Connection, oauth: OAuth2, refused: str | None) -> str:
    # A provider that sees a rotated refresh token again revokes the whole grant (RFC 9700, 4.14.2).
    async with connection.lock():
        # Read under the lock, since whoever held it before has probably just refreshed.
        kept = _kept(connection, oauth)
        if token := _still_good(kept, refused):
            return token
        refresh_token = kept.get("refresh_token") or _revealed(oauth.refresh_token)
        issued = await request_token(connection, oauth, refresh_token)
        kept = {
            "grant": _grant(oauth),
            "access_token": issued.access_token,
            "refresh_token": refresh_token and (issued.refresh_token or refresh_token),
            "good_until": time.time() + max(issued.seconds - SPARE_SECONDS, issued.seconds / 2),
        }
        await connection.remember(connection.recall() | {"oauth2": kept})
    return issued.access_token


def _kept(connection: Connection, oauth: OAuth2) -> dict[str, Json]:
    # A secret that the connection names can be replaced without the connection being put again.
    kept: dict[str, Json] = connection.recall().get("oauth2", {})
    return kept if kept.get("grant") == _grant(oauth) else {}


def _still_good(kept: dict[str, Json], refused: str | None) -> str | None:
    is_good = kept and kept["good_until"] > time.time() and kept["access_token"] != refused
    return kept["access_token"] if is_good else None


def _grant(oauth: OAuth2) -> str:
    return digest([oauth.token_url, oauth.client_id, oauth.scope, _revealed(oauth.refresh_token)])


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value().strip() if secret else None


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
