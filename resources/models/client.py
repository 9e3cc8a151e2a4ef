"""The engine's entry point to models: take a turn, preload a provider, and check that a price is known.

A provider's SDK takes seconds to import, so it is loaded on first use, on a thread. The scripted model needs
none, and is answered here.
"""

import asyncio
import json
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from agent_nodes.errors import RefusedError, StepError
from agent_nodes.files import Files
from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelReply, ModelRequest, ToolCall
from agent_nodes.rate_limit import no_wait
from agent_nodes.reach import ANYWHERE, Reach
from agent_nodes.values import to_text
from resources.formats.converter import Converter
from resources.models.config import SCRIPTED, ModelConfig, ScriptedReply
from resources.models.replies import check_reply
from resources.store.usage import Allowance

if TYPE_CHECKING:
    from resources.models.endpoint import Endpoint


class Models:
    """Takes turns with any model, and keeps the providers' connections open between turns.

    Use it from one event loop.
    """

    def __init__(self) -> None:
        self._endpoints: dict[tuple[str, str | None, str | None, str | None, Reach], Endpoint] = {}
        self._converter = Converter()
        self._loading = asyncio.Lock()
        self._connections = AsyncExitStack()

    async def request(
        self,
        config: ModelConfig,
        api_key: str | None,
        request: ModelRequest,
        on_text: Callable[[str], None],
        limits: Limits,
        files: Files,
        reach: Reach = ANYWHERE,
        before_next_request: Callable[[], Awaitable[None]] = no_wait,
    ) -> ModelReply:
        """Take one turn, passing its text to `on_text` as it arrives.

        A reply that arrived but cannot be used is still returned, with a `problem`, since it has been paid
        for. Any other failure raises `StepError`. Retrying is up to the engine. `before_next_request` is
        awaited before a refused request is sent again in another form.
        """
        if config.is_scripted:
            return _scripted_reply(config, request, on_text, limits)
        endpoint = await self._endpoint(config, api_key, reach)
        return await endpoint.reply(
            config, request, on_text, limits, files, self._converter, before_next_request
        )

    async def close(self) -> None:
        self._endpoints.clear()
        await self._converter.close()
        await self._connections.aclose()

    async def _endpoint(self, config: ModelConfig, api_key: str | None, reach: Reach) -> "Endpoint":
        # An endpoint holds open connections and maybe the server's own key, so no other reach may share it.
        key = (config.model, config.base_url, config.api, api_key, reach)
        if key not in self._endpoints:
            async with self._loading:
                if key not in self._endpoints:
                    endpoint = await asyncio.to_thread(_load_endpoint, config, api_key, reach)
                    self._connections.push_async_callback(endpoint.close)
                    await self._connections.enter_async_context(endpoint.model)
                    self._endpoints[key] = endpoint
        return self._endpoints[key]


def preload(config: ModelConfig, reach: Reach = ANYWHERE) -> None:
    """Import what the model needs, so that its first turn is quick. This blocks, and calls no address."""
    if not config.is_scripted:
        # A fault in the configuration is reported by the step that uses the model.
        with suppress(StepError):
            _load_endpoint(config, "never-sent", reach)


def _load_endpoint(config: ModelConfig, api_key: str | None, reach: Reach) -> "Endpoint":
    from resources.models.endpoint import Endpoint

    return Endpoint(config, api_key, reach)


def _scripted_reply(
    config: ModelConfig, request: ModelRequest, on_text: Callable[[str], None], limits: Limits
) -> ModelReply:
    """Return the first configured reply that matches the last message.

    Replies are chosen by content and not by position, because runs are concurrent and can be restarted.
    """
    last = request.messages[-1].text
    entry = next((entry for entry in config.replies if entry.when is None or entry.when in last), None)
    if entry is None:
        raise StepError(
            "model_not_configured",
            f'The scripted model "{request.model}" has no reply to "{last:.200}". '
            'Add one to its "replies", with a "when" that this message contains or with none.',
        )
    calls = [
        ToolCall(id=f"call_{len(request.messages)}_{index}", tool=call.tool, input=call.input)
        for index, call in enumerate(entry.tool_calls)
    ]
    message = Message(role="assistant", text=_scripted_text(entry, request), tool_calls=calls)
    if message.text:
        on_text(message.text)
    return check_reply(ModelReply(message=message, model=SCRIPTED, scripted=True), request, limits)


def _scripted_text(entry: ScriptedReply, request: ModelRequest) -> str:
    if entry.text is not None or entry.tool_calls:
        return entry.text or ""
    if request.output_schema is None:
        return to_text(entry.output)
    return json.dumps(entry.output, ensure_ascii=False)


def check_priced(money_cap: Allowance, name: str, config: ModelConfig) -> None:
    """Refuse a model with no known price, whose turns could not be counted against a cap on cost.

    This may block while it loads the price list.
    """
    is_stated = config.is_scripted or config.input_price_per_million is not None
    if not (is_stated or _has_listed_price(config.model, config.base_url)):
        fix = 'Give it an "input_price_per_million" and an "output_price_per_million", 0 if it is free'
        if name == "default":
            fix += (
                ". For the installation's model, set DAGWRIGHT_MODEL_INPUT_PRICE_PER_MILLION"
                " and DAGWRIGHT_MODEL_OUTPUT_PRICE_PER_MILLION"
            )
        raise price_unknown(money_cap, name, fix)


def price_unknown(money_cap: Allowance, name: str, advice: str) -> RefusedError:
    message = f'The model "{name}" has no known price, and {money_cap.holder} has a cap on cost. {advice}.'
    return RefusedError("price_unknown", message)


@lru_cache(1_024)
def _has_listed_price(model: str, base_url: str | None) -> bool:
    from genai_prices import Usage, calc_price

    provider, _, name = model.partition(":")
    with suppress(LookupError, ValueError):
        if base_url:
            calc_price(Usage(input_tokens=1), model, provider_api_url=base_url)
        else:
            calc_price(Usage(input_tokens=1), name, provider_id=provider)
        return True
    return False
