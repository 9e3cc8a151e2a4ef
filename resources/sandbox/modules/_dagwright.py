"""What the prelude and rewritten code need only now and then."""

import asyncio
import dataclasses
import datetime
import decimal


def to_plain(value):
    """Convert a value that JSON has no type for."""
    if isinstance(value, (datetime.date, datetime.datetime, datetime.time)):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return format(value, "f")
    kind = type(value).__name__
    if kind == "UUID":
        return str(value)
    if kind in ("set", "frozenset", "range", "deque", "dict_keys", "dict_values", "dict_items"):
        return list(value)
    if dataclasses.is_dataclass(value):
        return {name: getattr(value, name) for name in type(value).__dataclass_fields__}
    advice = ' Is an "await" missing?' if kind in ("coroutine", "Future", "Task") else ""
    raise TypeError(f"A value of type {kind} is not JSON.{advice}")


def gather(*awaitables, return_exceptions):
    async def settle(awaitable):
        try:
            return await awaitable
        except Exception as error:
            return error

    return asyncio.gather(*([settle(each) for each in awaitables] if return_exceptions else awaitables))
