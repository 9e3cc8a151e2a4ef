"""The private parts of Dagster that our jobs and schedules are defined with.

These are their origin, the dependency that collects a map's results, and the cron iterator.
"""

from collections.abc import Iterator
from datetime import datetime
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


def cron_ticks(cron: str, timezone: str, start_at: float, *, ascending: bool = True) -> Iterator[datetime]:
    """Yield the expression's ticks from `start_at` on, or from there backwards. `start_at` itself counts."""
    # Dagster's usual iterator has shortcuts for common expressions. They fire midnight twice where the
    # clocks change at that hour, and yield 29 February a day early. This is its general case.
    for tick in _croniter_string_iterator(start_at, cron, timezone, ascending, start_offset=-1):
        if tick.timestamp() >= start_at if ascending else tick.timestamp() <= start_at:
            yield tick


def collecting(op: str, output: str) -> Dependency:
    return DynamicCollectDependencyDefinition(op, output)


def location_origin() -> InProcessCodeLocationOrigin:
    target = LoadableTargetOrigin(module_name=MODULE, attribute=ATTRIBUTE)
    return InProcessCodeLocationOrigin(target, location_name=LOCATION)


def job_origin(job_name: str) -> RemoteJobOrigin:
    return RemoteJobOrigin(RemoteRepositoryOrigin(location_origin(), REPOSITORY), job_name)


def automation_origin(name: str) -> RemoteInstigatorOrigin:
    return RemoteInstigatorOrigin(RemoteRepositoryOrigin(location_origin(), REPOSITORY), name)
