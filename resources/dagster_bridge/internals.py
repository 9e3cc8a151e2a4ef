"""Where Dagster is told that our jobs come from.

The one kind of dependency between ops that Dagster does not export.

The times of a cron expression, as Dagster works them out.
"""

from typing import TypeAlias

from dagster._core.definitions.dependency import DynamicCollectDependencyDefinition, IDependencyDefinition
from dagster._core.remote_origin import (
    InProcessCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._utils.schedules import _croniter_string_iterator

Dependency: TypeAlias = IDependencyDefinition

LOCATION = "dagwright"
REPOSITORY = "__repository__"
MODULE = "dagwright.code_location"
ATTRIBUTE = "definitions"


def ticks_around(cron: str, timezone: str, now: float) -> tuple[float, float]:
    """Return the latest tick that is not after `now`, and the one that follows it."""
    # `cron_string_iterator` has shortcuts for common expressions. They fire a midnight twice where the
    # clocks change then, and give 29 February a day early. This is its general case.
    ticks = (tick.timestamp() for tick in _croniter_string_iterator(now, cron, timezone, start_offset=-1))
    last = next(ticks)
    while (following := next(ticks)) <= now:
        last = following
    return last, following


def collecting(op: str, output: str) -> Dependency:
    return DynamicCollectDependencyDefinition(op, output)


def location_origin() -> InProcessCodeLocationOrigin:
    target = LoadableTargetOrigin(module_name=MODULE, attribute=ATTRIBUTE)
    return InProcessCodeLocationOrigin(target, location_name=LOCATION)


def job_origin(job_name: str) -> RemoteJobOrigin:
    return RemoteJobOrigin(RemoteRepositoryOrigin(location_origin(), REPOSITORY), job_name)


def automation_origin(name: str) -> RemoteInstigatorOrigin:
    return RemoteInstigatorOrigin(RemoteRepositoryOrigin(location_origin(), REPOSITORY), name)
