"""Whether a model's turns will have a price, known before one is paid for."""

from contextlib import suppress
from functools import lru_cache

from agent_nodes.errors import RefusedError
from resources.models.config import ModelConfig
from resources.store.usage import Allowance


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
