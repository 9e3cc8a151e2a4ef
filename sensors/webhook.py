"""The webhook trigger, and the verification of its signatures. Every scheme is HMAC-SHA256.

Nothing polls a webhook. `deliveries` takes in the requests that the server receives.
"""

import base64
import hmac
from collections import abc
from collections.abc import Iterable
from typing import Literal

from pydantic import Field

from agent_nodes.errors import DagwrightError, StepError
from agent_nodes.expressions import Mapping
from agent_nodes.fields import SecretName, Strict
from agent_nodes.trigger_contract import TriggerConfig, TriggerKind

USUAL_HEADERS = {
    "hmac": "x-signature",
    "github": "x-hub-signature-256",
    "stripe": "stripe-signature",
    "standard_webhooks": "webhook-signature",
    "slack": "x-slack-signature",
}

Method = Literal["GET", "POST", "PUT", "PATCH", "DELETE"]
USUAL_METHODS: tuple[Method, ...] = ("POST", "PUT")


class BadSignatureError(DagwrightError):
    def __init__(self, message: str) -> None:
        super().__init__("bad_signature", message)


class Signature(Strict):
    """How a webhook's sender signs its deliveries."""

    scheme: Literal["hmac", "github", "stripe", "standard_webhooks", "slack"] = Field(
        "hmac",
        description="`hmac` is the body's HMAC-SHA256, in hex or base64. Svix uses `standard_webhooks`.",
    )
    header: str | None = Field(
        None, min_length=1, description="The header with the signature. By default, the scheme's usual one."
    )
    secret: SecretName = Field(description="The name of a stored secret, not its value.")
    tolerance_seconds: float = Field(300, gt=0, description="How far a signed timestamp may be from now.")
    allow_unsigned_get: bool = Field(
        False,
        description="Accept GET requests without a signature. Some providers test the URL that way.",
    )

    @property
    def header_name(self) -> str:
        return (self.header or USUAL_HEADERS[self.scheme]).lower()


def check_secret(signature: Signature, secret: str) -> None:
    if signature.scheme == "standard_webhooks":
        _standard_key(signature, secret)


def verify(
    signature: Signature, secret: str, headers: abc.Mapping[str, str], body: bytes, now: float
) -> None:
    """Raise `BadSignatureError` unless the body is signed. Header names are in lower case."""
    if signature.scheme == "standard_webhooks":
        headers = with_standard_names(headers)
    given = _required(headers, signature.header_name)
    match signature.scheme:
        case "hmac":
            mac, bare = _mac(secret.encode(), body), given.removeprefix("sha256=")
            _compare([mac.hex(), mac.hex().upper(), base64.b64encode(mac).decode()], [bare])
        case "github":
            _compare([f"sha256={_mac(secret.encode(), body).hex()}"], [given])
        case "stripe":
            parts = [part.strip() for part in given.split(",")]
            timestamp = next((part.removeprefix("t=") for part in parts if part.startswith("t=")), "")
            _compare([f"v1={_mac(secret.encode(), timestamp.encode(), body).hex()}"], parts)
            _check_age(timestamp, signature, now)
        case "standard_webhooks":
            id, timestamp = _required(headers, "webhook-id"), _required(headers, "webhook-timestamp")
            mac = _mac(_standard_key(signature, secret), id.encode(), timestamp.encode(), body)
            _compare([f"v1,{base64.b64encode(mac).decode()}"], given.split())
            _check_age(timestamp, signature, now)
        case "slack":
            timestamp = _required(headers, "x-slack-request-timestamp")
            mac = _mac(secret.encode(), f"v0:{timestamp}:".encode() + body)
            _compare([f"v0={mac.hex()}"], [given])
            _check_age(timestamp, signature, now)


def with_standard_names(headers: abc.Mapping[str, str]) -> dict[str, str]:
    """Svix sends the Standard Webhooks headers as `svix-id`, `svix-timestamp` and `svix-signature`."""
    parts = ("id", "timestamp", "signature")
    return {f"webhook-{part}": headers[f"svix-{part}"] for part in parts if f"svix-{part}" in headers} | dict(
        headers
    )


def _required(headers: abc.Mapping[str, str], name: str) -> str:
    if not headers.get(name):
        raise BadSignatureError(f'The header "{name}" is missing.')
    return headers[name]


def _mac(key: bytes, *parts: bytes) -> bytes:
    return hmac.digest(key, b".".join(parts), "sha256")


def _compare(right: Iterable[str], given: list[str]) -> None:
    """A sender that is rotating its secret sends several signatures. One of them must match."""
    if not any(hmac.compare_digest(ours.encode(), theirs.encode()) for ours in right for theirs in given):
        raise BadSignatureError("The signature does not match the body.")


def _check_age(timestamp: str, signature: Signature, now: float) -> None:
    if not timestamp.isdecimal() or abs(now - float(timestamp)) > signature.tolerance_seconds:
        raise BadSignatureError(
            f"The signed timestamp is not within {signature.tolerance_seconds:g} s of now."
        )


def _standard_key(signature: Signature, secret: str) -> bytes:
    encoded = secret.removeprefix("whsec_").rstrip("=")
    try:
        key = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        key = b""
    if not key:
        raise StepError("invalid_secret", f'The secret "{signature.secret}" must be base64, after "whsec_".')
    return key


class WebhookTrigger(TriggerKind):
    """Start a run for each request to the trigger's secret URL. The input is `{body, query, headers}`."""

    name = "webhook"
    is_polled = False

    class Config(TriggerConfig):
        methods: list[Method] | None = Field(
            None,
            min_length=1,
            description="The methods that start a run, by default POST and PUT. Adds `method` to the input.",
        )
        signature: Signature | None = Field(None, description="Refuse deliveries without this signature.")
        dedupe_key: Mapping | None = Field(
            None, description="Deliveries with the same key start only one run. By default, the delivery id."
        )
        respond: Literal["accepted", "output"] = Field(
            "accepted", description="Answer at once with a receipt, or later with the run's output."
        )
        respond_within_seconds: float = Field(
            30, gt=0, le=600, description="How long to wait for the output before answering 202."
        )

    @classmethod
    def check_secrets(cls, config: Config, secrets: dict[str, str]) -> None:
        if config.signature:
            check_secret(config.signature, secrets[config.signature.secret])
