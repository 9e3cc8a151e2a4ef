"""What the status of a failed HTTP request says about sending it again.

This is apart from `http_reply` so that `python_worker` can use it without importing an HTTP library.
"""

import re

from agent_nodes.errors import StepError
from agent_nodes.values import Json, to_text

BUSY = (429, 503)
"""The server turned the request away, so it had no effect."""

GATEWAY_FAILURES = (502, 504, 520, 524)
"""A proxy had no answer from the server, which may have done the work. The last two are Cloudflare's."""

SLOW_REFUSAL_SECONDS = 10

LOST_BEHIND_A_PROXY = re.compile("reset reason: (connection termination|remote reset|protocol error)")
"""What Envoy, and so Istio, says with a 503 when the server went away after it was sent the request."""


def proxy_gave_up(status: int, seconds: float) -> bool:
    """Say whether a 503 was so slow that it is probably a proxy's timeout, as Heroku's router reports one."""
    return status == 503 and seconds >= SLOW_REFUSAL_SECONDS


def http_error(status: int, message: str, body: Json, retry_after_seconds: float | None) -> StepError:
    """Return the error for a status of 400 or more, with the flags that decide whether it is retried."""
    was_lost = status == 503 and LOST_BEHIND_A_PROXY.search(to_text(body)) is not None
    return StepError(
        "http_error",
        message,
        retryable=status == 408 or status >= 500,
        retry_after_seconds=retry_after_seconds,
        details={"status": status, "body": body},
        busy=status in BUSY or (status == 403 and retry_after_seconds is not None),
        outcome_unknown=status in GATEWAY_FAILURES or was_lost,
    )
