import base64
import json
from urllib.parse import quote, quote_plus

import pytest

from agent_nodes.errors import StepError
from resources.redaction import Redactor

SECRET = 'p@ss/w"ord\\ é😀+%?>>~x'
redact = Redactor({"key": SECRET}).redact


def test_a_secret_is_found_in_text_and_keys_at_any_depth_and_the_value_is_not_changed():
    value = {"a": [{SECRET: f"<{SECRET}{SECRET}>"}], "b": [1, True, None]}

    assert redact(value) == {"a": [{"[secret key]": "<[secret key][secret key]>"}], "b": [1, True, None]}
    assert SECRET in value["a"][0]


@pytest.mark.parametrize(
    "form",
    [
        quote(SECRET),
        quote(SECRET, safe=""),
        quote(SECRET, safe="@+?").lower(),
        quote(quote(SECRET, safe="")),
        quote_plus(SECRET),
        json.dumps(SECRET)[1:-1],
        json.dumps(SECRET, ensure_ascii=False)[1:-1].replace("/", "\\/").replace(">", "\\u003E"),
        SECRET.encode().decode("latin-1"),
        base64.b64encode(SECRET.encode()).decode(),
        base64.urlsafe_b64encode(SECRET.encode()).decode().rstrip("="),
    ],
)
def test_an_encoded_secret_is_found(form):
    assert redact(f"({form})") == "([secret key])"


@pytest.mark.parametrize("user", ["a", "ad", "ada"])
@pytest.mark.parametrize("rest", ["", ":", ":x"])
def test_a_secret_is_found_inside_a_basic_header(user, rest):
    encoded = base64.b64encode(f"{user}:{SECRET}{rest}".encode()).decode()

    before, after = redact(f"Basic {encoded}").split("[secret key]")

    assert len(before.removeprefix("Basic ")) <= 6
    assert len(after) <= (5 if rest else 0)


def test_a_secret_that_begins_another_does_not_expose_its_end():
    redactor = Redactor({"short": "token", "long": "token-and-more"})

    assert redactor.redact("token-and-more token") == "[secret long] [secret short]"


def test_redacting_again_changes_nothing():
    redactor = Redactor({"password": "password", "other": "secret"})

    assert redactor.redact(redactor.redact("a password")) == "a [secret password]"


def test_a_secret_is_found_trimmed_and_as_a_number():
    assert Redactor({"pin": "4711\n"}).redact([4711, "pin 4711", 47]) == [
        "[secret pin]",
        "pin [secret pin]",
        47,
    ]


@pytest.mark.parametrize("secrets", [{}, {"empty": ""}])
def test_without_secrets_the_same_object_comes_back(secrets):
    value = {"a": ["b"]}

    assert Redactor(secrets).redact(value) is value


def test_an_error_is_redacted_and_keeps_how_it_is_retried():
    error = StepError("http_error", SECRET, retryable=True, retry_after_seconds=3, details={"body": [SECRET]})

    redacted = Redactor({"key": SECRET}).redact_error(error)

    assert redacted.to_json() == {"code": "http_error", "message": "[secret key]", "body": ["[secret key]"]}
    assert (redacted.retryable, redacted.retry_after_seconds) == (True, 3)
