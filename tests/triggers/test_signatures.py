import base64
import hmac

import pytest

from agent_nodes.errors import StepError
from sensors.webhook import BadSignatureError, Signature, verify

NOW = 1_614_265_330
MAC = hmac.digest(b"key", b"body", "sha256")
STRIPE_MAC = hmac.digest(b"whsec_key", f"{NOW}.body".encode(), "sha256").hex()
# The values for GitHub and Standard Webhooks are the examples that those publish.
SIGNED = {
    "slack": (
        "key",
        b"body",
        {
            "x-slack-request-timestamp": str(NOW),
            "x-slack-signature": "v0=" + hmac.digest(b"key", f"v0:{NOW}:body".encode(), "sha256").hex(),
        },
    ),
    "hmac": ("key", b"body", {"x-signature": MAC.hex()}),
    "github": (
        "It's a Secret to Everybody",
        b"Hello, World!",
        {"x-hub-signature-256": "sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17"},
    ),
    "stripe": ("whsec_key", b"body", {"stripe-signature": f"t={NOW},v1={'0' * 64},v1={STRIPE_MAC},v0=x"}),
    "standard_webhooks": (
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        b'{"test": 2432232314}',
        {
            "webhook-id": "msg_p5jXN8AQM9LWM0D4loKWxJek",
            "webhook-timestamp": str(NOW),
            "webhook-signature": "v1,b2xk v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=",
        },
    ),
}


def accepts(scheme, secret, body, headers, now=NOW, **fields):
    try:
        verify(Signature(scheme=scheme, secret="hook", **fields), secret, headers, body, now)
    except BadSignatureError:
        return False
    return True


@pytest.mark.parametrize("scheme", SIGNED)
def test_a_signature_holds_only_for_its_body_and_secret(scheme):
    secret, body, headers = SIGNED[scheme]

    assert accepts(scheme, secret, body, headers)
    assert not accepts(scheme, secret, body + b" ", headers)
    assert not accepts(scheme, secret[:-1] + "A", body, headers)


@pytest.mark.parametrize("scheme", SIGNED)
@pytest.mark.parametrize("value", ["", "é", ",", "t=,v1=", "v1,", "sha256="])
def test_an_empty_or_garbled_header_is_refused(scheme, value):
    secret, body, headers = SIGNED[scheme]

    assert not any(accepts(scheme, secret, body, headers | {name: value}) for name in headers)


@pytest.mark.parametrize("scheme", ["stripe", "standard_webhooks", "slack"])
def test_a_signed_timestamp_must_be_near_now(scheme):
    accepted = [accepts(scheme, *SIGNED[scheme], now=NOW + ahead) for ahead in (-301, -299, 299, 301)]

    assert accepted == [False, True, True, False]
    assert accepts(scheme, *SIGNED[scheme], now=NOW + 301, tolerance_seconds=600)


def test_stripes_test_signature_does_not_count():
    assert not accepts("stripe", "whsec_key", b"body", {"stripe-signature": f"t={NOW},v0={STRIPE_MAC}"})


@pytest.mark.parametrize(
    "written", [MAC.hex().upper(), f"sha256={MAC.hex()}", base64.b64encode(MAC).decode()]
)
def test_a_plain_hmac_may_be_hex_or_base64_in_any_header(written):
    assert accepts("hmac", "key", b"body", {"x-shop-mac": written}, header="X-Shop-Mac")


@pytest.mark.parametrize("secret", ["whsec_", "not base64!"])
def test_a_standard_secret_that_gives_no_key_is_the_owners_fault(secret):
    with pytest.raises(StepError, match='The secret "hook" must be base64'):
        accepts("standard_webhooks", secret, *SIGNED["standard_webhooks"][1:])
