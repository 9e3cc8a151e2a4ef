"""What is wrong with a definition, and where.

Guesses what a misspelt name stands for, so that one slip is reported as one problem.
"""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from typing import TypeAlias

from agent_nodes.errors import DagwrightError
from agent_nodes.reports import Problem as Problem
from agent_nodes.values import Json

OTHER_WORDS = {
    "from": ("source",),
    "to": ("target",),
    "name": ("id", "label"),
    "title": ("label",),
    "description": ("notes",),
    "kind": ("type",),
    "type": ("kind",),
    "when": ("condition",),
    "outcome": ("condition",),
    "condition": ("when",),
    "mapping": ("data_mapping",),
    "retries": ("max_attempts",),
    "steps": ("nodes",),
    "vars": ("variables",),
}
"""What people call a field when they do not know its name, which no likeness of letters would find."""

Path: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a part of a document."""


def nearest_name(name: str, known: Iterable[str], likeness: float = 0.6) -> str | None:
    by_folded = {candidate.casefold(): candidate for candidate in known if candidate != name}
    nearest = get_close_matches(name.casefold()[:200], by_folded, n=1, cutoff=likeness)
    return by_folded[nearest[0]] if nearest else None


def field_meant(key: str, fields: Collection[str]) -> str | None:
    """Return the field that an unknown key stands for, also if the key leaves out its unit."""
    folded = key.casefold()
    named = (field for field in (*OTHER_WORDS.get(folded, ()), f"{folded}_seconds") if field in fields)
    return next(named, None) or nearest_name(key, fields, 0.7)


def misspellings(written: dict[str, Json], fields: Collection[str]) -> dict[str, str]:
    """Return the unknown keys that stand for a field which is not given, each with that field."""
    absent = [field for field in fields if field not in written]
    found = {}
    for key in written:
        if key not in fields and (field := field_meant(key, absent)):
            found[key] = field
            absent.remove(field)
    return found


def respell(written: dict[str, Json], fields: Collection[str]) -> dict[str, Json]:
    meant = misspellings(written, fields)
    return {meant.get(key, key): value for key, value in written.items()}


class InvalidWorkflowError(DagwrightError):
    """`problems` holds every error and warning. The message is the first error's, with a count."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = in_line_order(problems)
        first, *others = [problem for problem in self.problems if problem.severity == "error"]
        where = f"Line {first.line}: " if first.line else ""
        more = f" (and {len(others):,} more)" if others else ""
        super().__init__("invalid_workflow", f"{where}{first.message}{more}")


def refusal(code: str, message: str, line: int | None = None) -> InvalidWorkflowError:
    """Return the error for a problem past which nothing more can be read."""
    return InvalidWorkflowError([Problem(code=code, message=message, line=line)])


def in_line_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(problems, key=lambda problem: problem.line or 0))


def dotted(path: Path) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")
