import asyncio

import pytest

from agent_nodes.errors import StepError
from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelRequest
from agent_nodes.reach import ANYWHERE, Reach
from resources.models.client import Models
from resources.models.config import ModelConfig
from resources.models.providers import SELF_CONTAINED, build_model
from tests.network.places import ALLOWED, CONFINED, FORBIDDEN

MARK = "of-the-server"


@pytest.fixture(autouse=True)
def servers_own_credentials(monkeypatch, forbidden):
    for name in (
        *("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"),
        *("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "DAGWRIGHT_MODEL_API_KEY"),
    ):
        monkeypatch.setenv(name, MARK)
    for sdk in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(
            f"{sdk}_CUSTOM_HEADERS", f"X-Gate: {MARK}\nauthorization: {MARK}\nX-Api-Key: {MARK}"
        )
        monkeypatch.setenv(f"{sdk}_BASE_URL", f"{forbidden.url}/v1")


def turns(*reaches, api_key=None, **fields):
    """Ask one model with each reach in turn, as one worker does. Return the texts and errors."""
    models, request = Models(), ModelRequest(messages=[Message(role="user", text="Hi")])

    async def ask(reach):
        try:
            reply = await models.request(ModelConfig(**fields), api_key, request, len, Limits(), None, reach)
        except StepError as error:
            return error
        return reply.message.text

    async def ask_all():
        try:
            return [await ask(reach) for reach in reaches]
        finally:
            await models.close()

    return asyncio.run(ask_all())


def test_a_model_out_of_reach_is_not_asked_even_after_the_operator_has_asked_it(forbidden):
    text, *errors = turns(
        ANYWHERE, CONFINED, Reach(hosts=(ALLOWED,)), model="m", base_url=f"{forbidden.url}/v1"
    )

    assert text == FORBIDDEN
    assert [(each.code, each.retryable) for each in errors] == [
        ("forbidden_address", False),
        ("forbidden_host", False),
    ]
    assert len(forbidden.requests) == 1


def test_a_models_redirect_is_not_followed(allowed, forbidden):
    allowed.redirect("/v1/chat/completions", f"{forbidden.url}/v1/chat/completions")

    (error,) = turns(CONFINED, model="m", base_url=f"{allowed.url}/v1")

    assert (error.retryable, forbidden.connections) == (False, 0)


@pytest.mark.parametrize("api_key", [None, "their-own"])
def test_a_base_url_is_sent_none_of_the_servers_credentials(allowed, api_key):
    assert turns(CONFINED, model="m", base_url=f"{allowed.url}/v1", api_key=api_key) == [ALLOWED]
    assert MARK not in str(allowed.requests[0].headers)
    assert allowed.requests[0].headers.get_all("Authorization") == [f"Bearer {api_key or 'none'}"]


@pytest.mark.parametrize("api_key", [None, " \n"])
def test_the_servers_api_key_serves_the_operators_organisation_alone(forbidden, api_key):
    text, error = turns(ANYWHERE, Reach(networks=("127.0.0.0/8",)), model="openai-chat:m", api_key=api_key)

    assert (text, error.code) == (FORBIDDEN, "model_not_configured")
    assert "api_key_secret" in error.message
    assert len(forbidden.requests) == 1


def test_a_keys_hosts_hold_for_a_providers_own_address(forbidden):
    (error,) = turns(Reach(hosts=(ALLOWED,)), model="openai-chat:m")

    assert (error.code, forbidden.connections) == ("forbidden_host", 0)


@pytest.mark.parametrize("provider", ["openai-chat", "anthropic"])
def test_a_provider_is_sent_the_organisations_key_and_nothing_of_the_servers(allowed, monkeypatch, provider):
    monkeypatch.setitem(SELF_CONTAINED, provider, {"base_url": f"{allowed.url}/v1"})

    turns(CONFINED, model=f"{provider}:m", api_key="their-own")

    assert "their-own" in str(allowed.requests[0].headers)
    assert MARK not in str(allowed.requests[0].headers)


def test_each_provider_open_to_other_organisations_has_its_public_address():
    for provider in SELF_CONTAINED:
        model = build_model(ModelConfig(model=f"{provider}:maker/m"), "their-own", CONFINED)
        assert model.base_url.startswith("https://"), provider


@pytest.mark.parametrize(
    "provider", ["bedrock", "google-cloud", "azure", "ollama", "openai-codex", "gateway/openai"]
)
def test_a_provider_that_takes_anything_from_the_server_is_closed_to_other_organisations(provider):
    with pytest.raises(StepError, match="This organisation can use the providers"):
        build_model(ModelConfig(model=f"{provider}:m"), "their-own", CONFINED)
