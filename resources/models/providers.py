"""Builds the Pydantic AI model for a configuration. Everything here blocks, but nothing makes a request.

The SDKs read API keys, addresses and headers from the server's environment, and those belong to the operator.
They must not go to the server at a `base_url`, or be used by another organisation, whose reach is "confined".
In both cases the SDK gets an HTTP client of ours, which sends only the configured key.
"""

import os
import re
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any
from urllib.parse import urlsplit

import httpx2
from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, get_user_agent, infer_model
from pydantic_ai.profiles import merge_profile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from agent_nodes.errors import StepError
from agent_nodes.reach import ANYWHERE, Reach
from resources.models.config import ModelConfig
from resources.network.http import open_client

# The time to connect includes waiting for the event loop, which a thousand other calls may keep busy.
TIMEOUT = httpx2.Timeout(600, connect=30)
NEEDED_HEADERS = {"anthropic-version", "content-type"}

OPENAI = {"base_url": "https://api.openai.com/v1"}
SELF_CONTAINED: dict[str, dict[str, str]] = {
    "anthropic": {"base_url": "https://api.anthropic.com"},
    "openai": OPENAI,
    "openai-chat": OPENAI,
    "openai-responses": OPENAI,
    **{name: {} for name in ("alibaba", "cerebras", "crusoe", "deepseek", "fireworks", "meta")},
    **{name: {} for name in ("nebius", "openrouter", "ovhcloud", "together", "vercel", "zai")},
}
"""The providers that need nothing but a key, with the arguments that stop them from asking the environment.

Others take an address, an account or a sign-in from the server's variables, files or cloud.
"""

LAZY_SDK_PARTS = ("chat.completions", "responses", "beta.messages")
COMPATIBLE = "custom"
"""The provider name for a `base_url`. With "openai" in it, a local model would be given OpenAI's prices."""
WITHOUT_REASONING = re.compile(r"gpt-[34]|gpt-5-chat")


def build_model(config: ModelConfig, api_key: str | None, reach: Reach = ANYWHERE) -> Model:
    """Return the model, or raise `StepError` if it is misconfigured or out of reach."""
    # A key that was read from a file ends in a line break.
    api_key = (api_key or "").strip() or None
    if api_key is not None and not (api_key.isascii() and api_key.isprintable()):
        raise _not_configured(config, "Its API key holds a character that no key has. Store it again.")
    try:
        if config.base_url:
            model = _on_compatible_server(config.model, config.base_url, api_key, reach)
        elif reach.is_confined:
            model = infer_model(config.model, partial(_confined_provider, config, api_key, reach))
        else:
            model = infer_model(config.model, partial(_provider, config, api_key))
    except ImportError as error:
        raise _not_configured(config, f"Its provider is not installed. {error}") from None
    except UserError as error:
        # The rest of the message is advice for Pydantic AI's programmers, not for our users.
        raise _not_configured(config, str(error).partition(" To try Pydantic AI")[0]) from None
    reach.check_host(urlsplit(model.base_url or "").hostname or model.system)
    model = on_responses_api(model) if config.api == "responses" else _with_stream_repairs(model, config)
    stream_rules = OpenAIModelProfile(
        # Without this, a chat stream that was cut off reads as one that ended.
        openai_chat_streaming_requires_finish_reason=True,
        # A chunk's usage is that of the whole request so far. Gemini sends it with every chunk.
        openai_chat_streaming_repeats_usage_totals=True,
    )
    model.profile = merge_profile(model.profile, stream_rules)
    for part in LAZY_SDK_PARTS:
        # An SDK imports these on first use, which would block the event loop.
        with suppress(AttributeError):
            attrgetter(f"provider.client.{part}")(model)
    return model


def on_responses_api(model: Model) -> Model:
    """Return the same model on the same connections, called through OpenAI's Responses API."""
    from pydantic_ai.models.openai import OpenAIResponsesModel

    assert model.provider
    profile = OpenAIModelProfile()
    if model.system != "openai":
        # A deployment may have any name, so assume that it reasons. Only then is its reasoning kept for
        # the next turn.
        reasons = not WITHOUT_REASONING.match(model.model_name)
        profile["openai_supports_encrypted_reasoning_content"] = reasons
    return OpenAIResponsesModel(model.model_name, provider=model.provider, profile=profile)


def _with_stream_repairs(model: Model, config: ModelConfig) -> Model:
    """Use `chat_completions` in place of the generic chat models. Other classes know their own streams."""
    # By name, since importing OpenAI's SDK to compare classes would cost every provider seconds.
    kind = type(model).__name__
    if not config.api and kind not in ("OpenAIChatModel", "OllamaModel"):
        return model
    from resources.models.chat_completions import CompatibleChatModel, CompatibleOllamaModel

    assert model.provider
    repaired = CompatibleOllamaModel if kind == "OllamaModel" else CompatibleChatModel
    return repaired(model.model_name, provider=model.provider)


def _provider(config: ModelConfig, api_key: str | None, name: str) -> Provider[Any]:
    try:
        chosen: Any = infer_provider_class(name)
    except ValueError:
        why = f'There is no provider "{name}". For a model on a server of your own, give its "base_url".'
        raise _not_configured(config, why) from None
    if api_key is not None:
        try:
            provider: Provider[Any] = chosen(api_key=api_key)
        except TypeError:
            raise _not_configured(config, f'"{name}" takes no API key. Remove "api_key_secret".') from None
        return provider
    try:
        return infer_provider(name)
    except UserError:
        if not chosen.credential_env_vars or chosen.credential_from_env():
            raise
        why = f'Set {chosen.credential_env_vars[0]}, or name a secret in its "api_key_secret".'
        raise _not_configured(config, f"It has no API key. {why}") from None


def _confined_provider(config: ModelConfig, api_key: str | None, reach: Reach, name: str) -> Provider[Any]:
    if name not in SELF_CONTAINED:
        why = f'This organisation can use the providers {", ".join(sorted(SELF_CONTAINED))}, or a "base_url".'
        raise _not_configured(config, why)
    if api_key is None:
        why = "The server's own API keys are not for this organisation."
        raise _not_configured(config, f'{why} Name a secret in its "api_key_secret".')
    chosen: Any = infer_provider_class(name)
    http = _isolated_client(api_key, reach, is_anthropic=name == "anthropic")
    provider: Provider[Any] = chosen(api_key=api_key, http_client=http, **SELF_CONTAINED[name])
    return provider


def _on_compatible_server(name: str, base_url: str, api_key: str | None, reach: Reach) -> Model:
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    guessed = OpenAICompatibleProvider.model_profile(name) or {}
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,
        json_schema_transformer=None,
        openai_supports_strict_tool_definition=False,
        # Gemini counts thinking only in the total, and charges for it as output.
        openai_chat_completion_tokens_omit_reasoning=True,
        # `max_tokens` is the name that all servers know, but OpenAI's reasoning models refuse it.
        openai_chat_supports_max_completion_tokens=bool(guessed.get("openai_supports_reasoning")),
    )
    provider = OpenAICompatibleProvider(
        COMPATIBLE,
        base_url=base_url,
        api_key=api_key,
        http_client=_isolated_client(api_key or "none", reach),
        profile=profile,
    )
    return OpenAIChatModel(name, provider=provider)


def _isolated_client(api_key: str, reach: Reach, *, is_anthropic: bool = False) -> httpx2.AsyncClient:
    """Return a client whose requests carry this key, and no header that an SDK took from the environment."""
    lines = "\n".join(os.environ.get(f"{sdk}_CUSTOM_HEADERS", "") for sdk in ("OPENAI", "ANTHROPIC"))
    custom = {line.partition(":")[0].strip().lower() for line in lines.split("\n")}
    from_environment = (custom - NEEDED_HEADERS) | {"openai-organization", "openai-project"}
    own = {"X-Api-Key": api_key} if is_anthropic else {"Authorization": f"Bearer {api_key}"}

    async def sign(request: httpx2.Request) -> None:
        for name in from_environment:
            request.headers.pop(name, None)
        request.headers.update(own)

    return open_client(
        reach, timeout=TIMEOUT, headers={"User-Agent": get_user_agent()}, event_hooks={"request": [sign]}
    )


def _not_configured(config: ModelConfig, why: str) -> StepError:
    return StepError("model_not_configured", f'The model "{config.model}" cannot be used. {why}')
