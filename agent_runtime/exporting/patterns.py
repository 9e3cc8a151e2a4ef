"""The objects that are matchers in a test's expectations, and how a plain value is kept from being one."""

from agent_nodes.values import Json

ANY, CONTAINS, MATCHES, LITERAL = MATCHERS = ("$any", "$contains", "$matches", "$literal")


def matcher_in(expected: Json) -> str | None:
    key = next(iter(expected)) if isinstance(expected, dict) and len(expected) == 1 else None
    return key if key in MATCHERS else None


def exactly(value: Json) -> Json:
    """Return the expectation that this value alone meets."""
    if isinstance(value, list):
        return [exactly(item) for item in value]
    if not isinstance(value, dict):
        return value
    parts = {key: exactly(part) for key, part in value.items()}
    return {LITERAL: parts} if matcher_in(value) else parts
