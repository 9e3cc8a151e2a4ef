"""The `rate_limit` field, which tools, connections and models have in common."""

from pydantic import Field

from agent_nodes.fields import Strict

MAX_REQUESTS = 100_000
LONGEST_WINDOW_SECONDS = 31 * 86_400


class RateLimit(Strict):
    """At most `requests` in any window of `per_seconds`, across all runs and workers."""

    requests: int = Field(ge=1, le=MAX_REQUESTS, description="The most requests in one window.")
    per_seconds: float = Field(gt=0, le=LONGEST_WINDOW_SECONDS, description="The length of the window.")

    def __str__(self) -> str:
        return f"{self.requests:,} request{'s' * (self.requests != 1)} per {self.per_seconds:,.10g} s"


async def no_wait() -> None:
    """Stands for the wait before a further request, where no rate limit applies."""
