"""The one kind of dependency between ops that Dagster does not export."""

from typing import TypeAlias

from dagster._core.definitions.dependency import DynamicCollectDependencyDefinition, IDependencyDefinition

Dependency: TypeAlias = IDependencyDefinition


def collecting(op: str, output: str) -> Dependency:
    return DynamicCollectDependencyDefinition(op, output)
