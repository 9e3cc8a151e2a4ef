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


def utcnow():
    return datetime.datetime.now(datetime.timezone.utc).replace(tzinfo=None)


def utcfromtimestamp(timestamp):
    return datetime.datetime.fromtimestamp(timestamp, datetime.timezone.utc).replace(tzinfo=None)


def timedelta(days=0, seconds=0, microseconds=0, milliseconds=0, minutes=0, hours=0, weeks=0):
    """Monty's takes only whole numbers."""
    amounts = [microseconds, milliseconds, seconds, minutes, hours, days, weeks]
    units = [1, 1_000, 1_000_000, 60_000_000, 3_600_000_000, 86_400_000_000, 604_800_000_000]
    parts = list(zip(amounts, units, strict=True))
    whole = sum([int(amount) * unit for amount, unit in parts])
    rest = sum([(amount - int(amount)) * unit for amount, unit in parts])
    seconds, microseconds = divmod(whole + round(rest), 1_000_000)
    return datetime.timedelta(seconds=seconds, microseconds=microseconds)


def gather(*awaitables, return_exceptions):
    async def settle(awaitable):
        try:
            return await awaitable
        except Exception as error:
            return error

    return asyncio.gather(*([settle(each) for each in awaitables] if return_exceptions else awaitables))
