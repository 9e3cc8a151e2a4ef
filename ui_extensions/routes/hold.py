"""Looking over a home that is on hold, and releasing it."""

from typing import Annotated

from fastapi import APIRouter, Query

from agent_runtime.services.maintenance.hold import RUNS_PER_PAGE, HoldReview, release_home, review_hold
from ui_extensions.access.rules import allow
from ui_extensions.caller import App, Caller, Limit

router = APIRouter(tags=["Server"])


@router.get("/hold")
@allow("operator")
def read_hold(
    app: App,
    after: Annotated[str, Query(description="The `next_after` of the page before.")] = "",
    limit: Limit = RUNS_PER_PAGE,
) -> HoldReview:
    """Whether the home is on hold, as it is after a restore, and what will go on once it is released."""
    return review_hold(app, after, limit)


@router.post("/hold/release")
@allow("operator")
def release_hold(app: App, key: Caller) -> HoldReview:
    """Let runs, triggers and keys go on. Releasing twice is no error."""
    release_home(app, key)
    return review_hold(app)
