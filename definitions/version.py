"""A stored version, parsed."""

from dataclasses import dataclass
from pathlib import Path

from definitions.workflow import Workflow


@dataclass(frozen=True, eq=False)
class Version:
    id: int
    organisation_id: int
    workflow_id: int
    number: int
    job_name: str
    folder: Path | None
    borrowed: frozenset[tuple[str, str]]
    """The kind and name of each entry that was frozen in from the library."""
    workflow: Workflow
