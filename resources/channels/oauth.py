"""OAuth2 access tokens (RFC 6749), kept with their connection and refreshed when they run out."""

import asyncio
import threading
import time
from concurrent.futures import Future
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, SecretStr, model_validator

from agent_nodes.connection_contract import Connection
from agent_nodes.fields import Strict
from agent_nodes.values import Json, digest

SPARE_SECONDS = 60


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
    # Validation imports this module, and has no use for an HTTP library.
    from resources.channels.oauth_request import request_token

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
