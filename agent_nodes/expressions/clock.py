"""What "now" is to a template. It must stay the same when a step is entered again, so a scope may fix it."""

import time
from datetime import UTC, datetime

from agent_nodes.values import Json

CLOCK = "$clock"
"""The key under which a scope holds its instant, in seconds since the epoch. No expression sees it."""


def now_in(scope: dict[str, Json]) -> datetime:
    return datetime.fromtimestamp(scope[CLOCK] if CLOCK in scope else time.time(), UTC)


def without_clock(scope: Json) -> Json:
    if not isinstance(scope, dict) or CLOCK not in scope:
        return scope
    return {name: value for name, value in scope.items() if name != CLOCK}
