"""Where Dagster is told that our jobs come from."""

from dagster._core.remote_origin import (
    InProcessCodeLocationOrigin,
    RemoteInstigatorOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin

LOCATION = "dagwright"
REPOSITORY = "__repository__"
MODULE = "dagwright.code_location"
ATTRIBUTE = "definitions"


def location_origin() -> InProcessCodeLocationOrigin:
    target = LoadableTargetOrigin(module_name=MODULE, attribute=ATTRIBUTE)
    return InProcessCodeLocationOrigin(target, location_name=LOCATION)


def job_origin(job_name: str) -> RemoteJobOrigin:
    return RemoteJobOrigin(RemoteRepositoryOrigin(location_origin(), REPOSITORY), job_name)


def automation_origin(name: str) -> RemoteInstigatorOrigin:
    return RemoteInstigatorOrigin(RemoteRepositoryOrigin(location_origin(), REPOSITORY), name)
