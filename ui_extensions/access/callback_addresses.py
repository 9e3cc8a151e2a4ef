"""Hides runs' callback addresses from callers who may only read.

A workflow may put its address into any value, and a service may quote it in a reply. Whoever knows it can end
the run's wait, for instance with "paid". So it is hidden where every reply passes, and not route by route.
"""

import re

from starlette.datastructures import Headers
from starlette.types import Message, Send

from agent_runtime.engine.app_context import HOOKS

SLASH = r"(?:\\*/|%2[Ff])"
ADDRESS = re.compile(f"({HOOKS}/runs/)".replace("/", SLASH).encode() + rb"([\w-]+)")

# Each of these is sent in whole documents or whole events, so no address is split between two messages.
VALUE_TYPES = ("application/json", "text/event-stream", "application/yaml")


def hiding_callback_addresses(send: Send) -> Send:
    """A token becomes as many stars, so that Content-Length stays right."""
    holds_values = False

    async def hide_and_send(message: Message) -> None:
        nonlocal holds_values
        if message["type"] == "http.response.start":
            holds_values = Headers(raw=message["headers"]).get("Content-Type", "").startswith(VALUE_TYPES)
        elif holds_values and message.get("body"):
            hidden = ADDRESS.sub(lambda found: found[1] + b"*" * len(found[2]), message["body"])
            message = {**message, "body": hidden}
        await send(message)

    return hide_and_send
