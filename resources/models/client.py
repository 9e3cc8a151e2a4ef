"""Takes turns with models. A provider takes seconds to import, so it is loaded on first use, in a thread.

The provider that replays given replies. It keeps no position, since runs are concurrent and restart.
"""

import asyncio
import json
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from agent_nodes.errors import RefusedError, StepError
from agent_nodes.files import Files
from agent_nodes.limits import Limits
from agent_nodes.models import Message, ModelReply, ModelRequest, ToolCall
from agent_nodes.reach import ANYWHERE, Reach
from agent_nodes.values import to_text
from resources.models.config import SCRIPTED, ModelConfig, ScriptedReply
from resources.models.replies import judge
from resources.store.usage import Allowance

if TYPE_CHECKING:
    from resources.models.endpoint import Endpoint


def reply(
    config: ModelConfig, request: ModelRequest, on_text: Callable[[str], None], limits: Limits
) -> ModelReply:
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
    message = Message(role="assistant", text=_text(entry, request), tool_calls=calls)
    if message.text:
        on_text(message.text)
    return judge(ModelReply(message=message, model=SCRIPTED, scripted=True), request, limits)


def _text(entry: ScriptedReply, request: ModelRequest) -> str:
    if entry.text is not None or entry.tool_calls:
        return entry.text or ""
    if request.output_schema is None:
        return to_text(entry.output)
    return json.dumps(entry.output, ensure_ascii=False)


class Models:
    """Keeps providers' connections between turns, so it belongs to one event loop."""

    def __init__(self) -> None:
        self._endpoints: dict[tuple[str, str | None, str | None, str | None, Reach], Endpoint] = {}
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
    ) -> ModelReply:
        """Take one turn, passing its text to `on_text` as it arrives.

        A whole reply is returned even if it is of no use, and then has a `problem`. Every other failure
        is a `StepError`, and is not tried again here.
        """
        if config.is_scripted:
            return reply(config, request, on_text, limits)
        endpoint = await self._endpoint(config, api_key, reach)
        return await endpoint.reply(config, request, on_text, limits, files)

    async def close(self) -> None:
        self._endpoints.clear()
        await self._connections.aclose()

    async def _endpoint(self, config: ModelConfig, api_key: str | None, reach: Reach) -> "Endpoint":
        # An endpoint holds open connections and maybe the server's own key, so no other reach may share it.
        key = (config.model, config.base_url, config.api, api_key, reach)
        if key not in self._endpoints:
            async with self._loading:
                if key not in self._endpoints:
                    endpoint = await asyncio.to_thread(_load, config, api_key, reach)
                    self._connections.push_async_callback(endpoint.close)
                    await self._connections.enter_async_context(endpoint.model)
                    self._endpoints[key] = endpoint
        return self._endpoints[key]


def preload(config: ModelConfig, reach: Reach = ANYWHERE) -> None:
    """Import what the model needs, so that its first turn is quick. This blocks, and calls no address."""
    if not config.is_scripted:
        # What is wrong with the model is for the step that uses it to report.
        with suppress(StepError):
            _load(config, "never-sent", reach)


def _load(config: ModelConfig, api_key: str | None, reach: Reach) -> "Endpoint":
    from resources.models.endpoint import Endpoint

    return Endpoint(config, api_key, reach)


def check_priced(money_cap: Allowance, name: str, config: ModelConfig) -> None:
    """This may block, to load the list of prices."""
    is_stated = config.is_scripted or config.input_price_per_million is not None
    if not (is_stated or _is_listed(config.model, config.base_url)):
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
def _is_listed(model: str, base_url: str | None) -> bool:
    from genai_prices import Usage, calc_price

    provider, _, name = model.partition(":")
    with suppress(LookupError, ValueError):
        if base_url:
            calc_price(Usage(input_tokens=1), model, provider_api_url=base_url)
        else:
            calc_price(Usage(input_tokens=1), name, provider_id=provider)
        return True
    return False
