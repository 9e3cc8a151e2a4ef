"""Builds the Pydantic AI model that a configuration names. All here blocks, and nothing calls an address."""

import os
from contextlib import suppress
from functools import partial
from operator import attrgetter
from typing import Any

from pydantic_ai.exceptions import UserError
from pydantic_ai.models import Model, infer_model
from pydantic_ai.profiles import merge_profile
from pydantic_ai.profiles.openai import OpenAIModelProfile
from pydantic_ai.providers import Provider, infer_provider, infer_provider_class

from agent_nodes.errors import StepError
from resources.models.config import ModelConfig

LAZY_SDK_PARTS = ("chat.completions", "responses", "beta.messages")


def build_model(config: ModelConfig, api_key: str | None) -> Model:
    if api_key is not None and not (api_key.isascii() and api_key.isprintable()):
        raise _not_configured(config, "Its API key holds a character that no key has. Store it again.")
    try:
        if config.base_url:
            model = _on_compatible_server(config.model, config.base_url, api_key)
        else:
            model = infer_model(config.model, partial(_provider, config, api_key))
    except ImportError as error:
        raise _not_configured(config, f"Its provider is not installed. {error}") from None
    except UserError as error:
        # What follows is advice for those who write Python against Pydantic AI.
        raise _not_configured(config, str(error).partition(" To try Pydantic AI")[0]) from None
    # Without this, a chat stream that was cut off reads as one that ended.
    model.profile = merge_profile(
        model.profile, OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
    )
    for part in LAZY_SDK_PARTS:
        # An SDK imports these on first use, which would hold up the event loop.
        with suppress(AttributeError):
            attrgetter(f"provider.client.{part}")(model)
    return model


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


def _on_compatible_server(name: str, base_url: str, api_key: str | None) -> Model:
    from openai import omit
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai_compatible import OpenAICompatibleProvider

    # The SDK fills these headers from the environment. They are meant for OpenAI, not for this server.
    custom = [
        line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    ]
    headers: dict[str, Any] = dict.fromkeys(
        ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)], omit
    )
    headers = {header: value for header, value in headers.items() if header.lower() != "authorization"}
    headers["Authorization"] = f"Bearer {api_key or 'none'}"

    guessed = OpenAICompatibleProvider.model_profile(name) or {}
    profile = OpenAIModelProfile(
        supports_json_schema_output=True,
        json_schema_transformer=None,
        openai_supports_strict_tool_definition=False,
        # `max_tokens` is the name that all servers know, but OpenAI's reasoning models refuse it.
        openai_chat_supports_max_completion_tokens=bool(guessed.get("openai_supports_reasoning")),
    )
    # A name with "openai" in it would get a local model OpenAI's prices.
    provider = OpenAICompatibleProvider("custom", base_url=base_url, api_key=api_key, profile=profile)
    return OpenAIChatModel(name, provider=provider, settings={"extra_headers": headers})


def _not_configured(config: ModelConfig, why: str) -> StepError:
    return StepError("model_not_configured", f'The model "{config.model}" cannot be used. {why}')
