import json
import socket
import traceback

import pytest
from pydantic import ValidationError

from agent_nodes.errors import StepError
from agent_runtime.engine.settings import Settings
from resources.models.client import preload
from resources.models.config import ModelConfig
from tests.models.conftest import HOSTED
from tests.models.stand_ins import Fail, Say, ask

KEY = "sk-very-secret-0123456789"


def failure(config, **fields):
    with pytest.raises(StepError) as raised:
        ask(config, **fields)
    return raised.value


@pytest.mark.parametrize(
    ("status", "retryable"),
    [
        (400, False),
        (401, False),
        (404, False),
        (409, False),
        (408, True),
        (429, True),
        (500, True),
        (503, True),
        (529, True),
    ],
)
def test_a_failed_request_is_sent_once_and_says_whether_to_try_again(provider, status, retryable):
    provider.replies = [Fail(status)]

    error = failure(provider.config)

    assert (error.code, error.retryable, error.details) == ("model_error", retryable, {"status": status})
    assert error.busy == (status in (429, 503, 529))
    assert f"answered {status}: It went wrong." in error.message
    assert len(provider.received) == 1


def test_retry_after_is_passed_on(provider):
    provider.replies = [Fail(429, headers={"Retry-After": "17"})]

    assert failure(provider.config).retry_after_seconds == 17


SPEND_CAP = {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}
TOO_LARGE_FOR_A_MINUTE = {"code": "rate_limit_exceeded", "message": "Request too large for gpt-5 on TPM"}
INVALID = {"type": "invalid_request_error"}


@pytest.mark.parametrize(
    ("model", "status", "said", "code", "advice"),
    [
        ("openai", 429, {"code": "insufficient_quota"}, "model_error", "billing"),
        ("anthropic", 429, SPEND_CAP, "model_error", "billing"),
        ("anthropic", 400, INVALID | {"message": "Your credit balance is too low"}, "model_error", "billing"),
        ("openai", 400, {"code": "context_length_exceeded"}, "model_error", "Send less"),
        ("anthropic", 400, INVALID | {"message": "prompt is too long"}, "model_error", "Send less"),
        ("llama.cpp", 400, {"type": "exceed_context_size_error"}, "model_error", "Send less"),
        ("llama.cpp", 500, {"type": "exceed_context_size_error"}, "model_error", "Send less"),
        ("openai", 429, TOO_LARGE_FOR_A_MINUTE, "model_error", "Send less"),
        ("azure", 400, {"code": "content_filter"}, "model_refused", "content filter"),
    ],
)
def test_what_waiting_cannot_mend_is_named_and_not_sent_again(stand_in, model, status, said, code, advice):
    stand_in.replies = [Fail(status, json.dumps({"error": {"message": "No.", **said}}))]
    config = ModelConfig(model=HOSTED[model]) if model in HOSTED else stand_in.config

    error = failure(config, output_schema={"type": "object"})

    assert (error.code, error.retryable, error.details) == (code, False, {"status": status})
    assert advice in error.message
    assert (error.busy, len(stand_in.received)) == (False, 1)


@pytest.mark.parametrize(
    ("said", "retryable"),
    [
        ({"type": "overloaded_error", "code": "server_is_overloaded"}, True),
        ({"type": "billing_error", "code": "insufficient_quota"}, False),
    ],
)
def test_an_error_inside_a_stream_counts_as_it_would_before_it(provider, said, retryable):
    provider.replies = [Say("The answer is", ending="cut", error=said | {"message": "Not now"})]

    error = failure(provider.config)

    assert (error.code, error.retryable, len(provider.received)) == ("model_error", retryable, 1)
    assert "Not now" in error.message
    assert not error.busy


def test_an_overloaded_event_before_any_output_counts_as_busy(provider):
    overloaded = {"type": "overloaded_error", "code": "server_is_overloaded", "message": "Overloaded"}
    provider.replies = [Say(ending="cut", error=overloaded)]

    assert failure(provider.config).busy


def test_a_model_that_sends_only_keep_alives_is_hung_up_on_at_its_deadline(provider):
    provider.replies = [Say(ending="keep-alive")]

    error = failure(provider.config.model_copy(update={"timeout_seconds": 0.3}))

    assert (error.code, error.retryable, error.busy) == ("model_error", True, False)
    assert "did not finish its reply in 0.3 s" in error.message
    assert not provider.received or provider.caller_left.wait(30)


def test_the_default_model_has_a_deadline_that_a_setting_changes():
    assert Settings(model="openai:gpt-5").default_model.timeout_seconds == 900
    assert Settings(model="openai:gpt-5", model_timeout_seconds=5).default_model.timeout_seconds == 5


def test_a_server_that_is_down_is_named_and_may_be_tried_again():
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        base_url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/v1"

        error = failure(ModelConfig(model="any", base_url=base_url))

    assert error.retryable
    assert error.busy
    assert base_url in error.message


@pytest.mark.parametrize(
    "said", [Say("The answer is", ending="cut"), Say(calls=[("pay", "{}")], ending="cut")]
)
def test_a_stream_that_is_cut_off_is_not_a_reply(provider, said):
    provider.replies = [said]

    error = failure(provider.config)

    assert (error.code, error.retryable, error.busy) == ("model_error", True, False)
    assert "broke off" in error.message


@pytest.mark.parametrize("body", ["<html>Welcome</html>", "data: {not json\n\n", "data: [1]\n\n", ""])
def test_an_answer_that_is_no_model_reply_is_a_model_error(provider, body):
    provider.replies = [Fail(200, body)]

    assert failure(provider.config).code == "model_error"


def test_a_redirect_is_not_followed(provider):
    provider.replies = [Fail(307, headers={"Location": f"{provider.url}/elsewhere"})]

    error = failure(provider.config)

    assert (error.code, error.retryable, len(provider.received)) == ("model_error", False, 1)


def test_a_key_that_the_server_quotes_is_not_in_the_error(provider):
    provider.replies = [Fail(401, json.dumps({"error": {"message": f"Bad key {KEY}"}}))]

    error = failure(provider.config, api_key=f"{KEY}\n")

    assert "Bad key [key]. Check its API key." in error.message
    assert KEY not in "".join(traceback.format_exception(error))


def test_a_key_that_cannot_be_a_header_is_refused_without_being_shown(stand_in):
    error = failure(stand_in.config, api_key=f"{KEY}\nmore")

    assert error.code == "model_not_configured"
    assert KEY not in error.message


@pytest.mark.parametrize(
    ("model", "variable"), [("openai:gpt-5", "OPENAI_API_KEY"), ("anthropic:any", "ANTHROPIC_API_KEY")]
)
def test_a_hosted_model_takes_its_key_from_the_usual_variable(stand_in, monkeypatch, model, variable):
    monkeypatch.setenv(variable, KEY)
    stand_in.replies = [Fail(401, f"Bad key {KEY}")]

    error = failure(ModelConfig(model=model), api_key=None)

    assert KEY in str(stand_in.received[0].headers)
    assert KEY not in error.message


def test_a_custom_server_gets_nothing_that_is_meant_for_openai(stand_in, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, KEY)
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"authorization: Bearer {KEY}\nX-Gateway-Key: {KEY}")

    ask(stand_in.config, api_key=None)

    assert KEY not in str(stand_in.received[0].headers)


@pytest.mark.parametrize(
    ("model", "advice"),
    [("anthropic:claude-sonnet-4-5", "Set ANTHROPIC_API_KEY"), ("llama3.2:3b", '"base_url"')],
)
def test_a_model_that_cannot_be_used_says_how_to_fix_it(stand_in, model, advice):
    preload(ModelConfig(model=model))

    error = failure(ModelConfig(model=model), api_key=None)

    assert (error.code, error.retryable, stand_in.received) == ("model_not_configured", False, [])
    assert advice in error.message


@pytest.mark.parametrize(
    ("fields", "advice"),
    [
        ({"model": "test"}, "needs its provider"),
        ({"model": "a", "base_url": "localhost:8080"}, "looks like"),
        ({"model": "a", "base_url": f"http://me:{KEY}@127.0.0.1/v1"}, "no password"),
        ({"model": "openai:gpt-5", "api_key": KEY}, "Extra inputs"),
        ({"model": "openai:gpt-5", "input_price_per_million": 1}, "go together"),
        ({"model": "openai:gpt-5", "replies": [{"text": "Hi"}]}, "model: scripted"),
        ({"model": "openai:gpt-5", "cached_input_price_per_million": 1}, "needs"),
        ({"model": "anthropic:claude-sonnet-4-5", "api": "responses"}, "goes with"),
        ({"model": "scripted", "replies": [{"when": "Hi"}]}, "A reply needs"),
        ({"model": "scripted", "replies": [{"text": "Hi", "output": 1}]}, "takes neither"),
    ],
)
def test_a_faulty_configuration_is_refused(fields, advice):
    with pytest.raises(ValidationError, match=advice) as raised:
        ModelConfig.model_validate(fields)

    assert KEY not in str(raised.value)
