"""Which of OpenAI's two APIs a model is called through, and what the provider may keep."""

import asyncio
import json

import pytest

from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelRequest
from resources.models.client import Models
from resources.models.config import ModelConfig
from tests.models.stand_ins import Fail, Say, ask
from tests.models.test_compatible_servers import next_turn
from tests.models.test_failures import failure
from tests.models.test_tool_calls import tool

NO_TOOLS = (
    "Function tools with reasoning_effort are not supported for this model in /v1/chat/completions. "
    "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
)


def current_gpt(received):
    if received.path.endswith("/chat/completions"):
        return Fail(400, json.dumps({"error": {"message": NO_TOOLS, "type": "invalid_request_error"}}))
    if "function_call_output" in json.dumps(received.body):
        return Say("Found.")
    asked_for = "reasoning.encrypted_content" in received.body.get("include", [])
    return Say(calls=[(0, '{"id": "a"}')], thought="encrypted-thought" if asked_for else None)


def configured(stand_in, model, **fields):
    return ModelConfig(model=model, base_url=None if ":" in model else stand_in.config.base_url, **fields)


def apis(stand_in):
    return [sent.path.rpartition("/")[2] for sent in stand_in.received]


@pytest.fixture(autouse=True)
def azure(stand_in, monkeypatch):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"{stand_in.url}/openai/v1/")
    monkeypatch.delenv("OPENAI_API_VERSION", raising=False)


@pytest.mark.parametrize(
    "model", ["openai:gpt-6.1-sol", "azure:gpt-6.1-sol", "azure:production", "gpt-6.1-sol", "production"]
)
def test_a_current_gpt_calls_tools_and_keeps_its_reasoning_with_nothing_stored(stand_in, model):
    stand_in.replies, config = [current_gpt], configured(stand_in, model)

    assert next_turn(config, ask(config, tools=[tool()])).output == "Found."

    assert [sent.body["store"] for sent in stand_in.received if "input" in sent.body] == [False, False]
    [reasoning] = [item for item in stand_in.received[-1].body["input"] if item.get("type") == "reasoning"]
    assert reasoning["encrypted_content"] == "encrypted-thought"


def test_a_server_that_asked_for_responses_is_not_made_to_ask_again(stand_in):
    stand_in.replies = [current_gpt]
    request = ModelRequest(messages=[Message(role="user", text="Hi")], tools=[tool()])

    async def take_two_turns():
        models = Models()
        for _ in range(2):
            await models.request(stand_in.config, "key", request, lambda _: None, Limits(), None)
        await models.close()

    asyncio.run(take_two_turns())

    assert apis(stand_in) == ["completions", "responses", "responses"]


@pytest.mark.parametrize("model", ["production", "azure:production", "openai:gpt-5"])
def test_a_named_model_chooses_its_api_and_its_reasoning_effort(stand_in, model):
    for api in ("responses", "chat_completions"):
        ask(configured(stand_in, model, api=api, reasoning_effort="high"))

    assert apis(stand_in) == ["responses", "completions"]
    responses, chat = (sent.body for sent in stand_in.received)
    assert (responses["reasoning"]["effort"], chat["reasoning_effort"]) == ("high", "high")


def test_a_reasoning_effort_reaches_anthropic(stand_in):
    ask(ModelConfig(model="anthropic:claude-sonnet-5-5", reasoning_effort="low"))

    assert stand_in.received[0].body["output_config"]["effort"] == "low"


@pytest.mark.parametrize(
    ("model", "advice"), [("production", "use /v1/responses"), ("openai:gpt-6.1-sol", 'with no "api"')]
)
def test_a_chosen_api_is_kept_to(stand_in, model, advice):
    stand_in.replies = [current_gpt]

    error = failure(configured(stand_in, model, api="chat_completions"), tools=[tool()])

    assert advice in error.message
    assert "responses" not in apis(stand_in)


@pytest.mark.parametrize(
    ("model", "store"),
    [("openai-chat:gpt-4o", False), ("gpt-4o", False), ("gemini-3-flash", None), ("gpt-oss-20b", None)],
)
def test_on_chat_completions_only_openais_models_are_told_not_to_store(stand_in, model, store):
    ask(configured(stand_in, model))

    assert stand_in.received[0].body.get("store") is store
