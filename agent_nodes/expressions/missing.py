"""The error for a path that leads nowhere. It names keys and kinds only, since a value may be a secret."""

from collections.abc import Mapping, Sequence
from itertools import islice

from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.values import Json

MOST_KEYS_SEARCHED = 1_000


def kind_of(value: Json) -> str:
    """Name a value's type, as it would stand in a sentence."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "a boolean"
    if isinstance(value, int | float):
        return "a number"
    if isinstance(value, str):
        return "text"
    return "a list" if isinstance(value, Sequence) else "an object"


def missing_value(path: str, reached: str, holder: Json, key: str | int | None) -> StepError:
    """`path` was followed as far as `reached`, whose value `holder` lacks `key` (None if it is computed)."""
    if isinstance(holder, Mapping) and isinstance(key, str):
        lack = f'{reached} has no key "{key}"' if reached else f'nothing is named "{key}" here'
        reason = f"{lack}.{did_you_mean(key, islice(holder.keys(), MOST_KEYS_SEARCHED))}"
    elif key is None:
        reason = f"{reached or 'the scope'} has no such entry."
    elif isinstance(holder, list) and isinstance(key, int):
        reason = f"{reached} is a list of {len(holder):,}."
    elif isinstance(holder, list) and str(key).isdigit():
        reason = f"{reached} is a list. Write [{key}] for an item."
    else:
        reason = f"{reached or 'the scope'} is {kind_of(holder)}."
    return StepError("missing_value", f"{path} is missing: {reason}")
