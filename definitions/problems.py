"""The problems of a definition: the `Report` that collects them, and the error that carries them.

The functions at the end guess what a misspelt name means. Validation then continues as if it were spelt
correctly, so that one typo is reported as one problem.
"""

from collections.abc import Collection, Iterable
from copy import copy
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import count
from typing import Literal, Protocol, TypeAlias

from agent_nodes.api_types import Problem
from agent_nodes.errors import DagwrightError, did_you_mean
from agent_nodes.values import Json

FIELD_SYNONYMS = {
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
"""Names that people use for a field, and that are too different for fuzzy matching to find."""

Path: TypeAlias = tuple[str | int, ...]
"""The keys and indexes that lead to a part of a document."""

MAX_SUGGESTION_SEARCHES = 100


class InvalidWorkflowError(DagwrightError):
    """`problems` has every error and warning. The message is the first error's, with a count."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = in_line_order(problems)
        first, *others = [problem for problem in self.problems if problem.severity == "error"]
        where = f"Line {first.line}: " if first.line else ""
        more = f" (and {len(others):,} more)" if others else ""
        super().__init__("invalid_workflow", f"{where}{first.message}{more}")


def fatal_error(code: str, message: str, line: int | None = None) -> InvalidWorkflowError:
    """Return the error for a problem that makes the rest of the file unreadable."""
    return InvalidWorkflowError([Problem(code=code, message=message, line=line)])


@dataclass(frozen=True)
class Place:
    """Where a problem is: a node, an edge, an entry or the file. `subject` names it to start a sentence."""

    subject: str
    path: Path = ()
    node: str | None = None
    is_written: bool = True
    """False for a library entry, which is not in the file. `path` is then the field that refers to it."""


class _Source(Protocol):
    """What a report needs of a `reader.Source`."""

    @property
    def problems(self) -> tuple[Problem, ...]: ...

    def line(self, path: Path) -> int | None: ...


class Report:
    """Collects the errors and warnings of one definition, and finds the line of each.

    In `error` and `warn`, `within` is the path from `place` to the field at fault.
    """

    def __init__(self, source: _Source) -> None:
        self.problems = list(source.problems)
        self._source = source
        self._searches = count(1)
        self._child: Path = ()

    def of_child(self, path: Path) -> "Report":
        """Return a view that adds to this report, and whose paths start at the private child at `path`."""
        view = copy(self)
        view._child = path
        return view

    def error(self, code: str, message: str, place: Place, *within: str | int) -> None:
        self._add(code, message, place, within, "error")

    def warn(self, code: str, message: str, place: Place, *within: str | int) -> None:
        self._add(code, message, place, within, "warning")

    def nearest(self, name: str, known: Iterable[str]) -> str | None:
        """Return the known name that was likely meant."""
        # Each search is linear, so thousands of bad names among thousands of nodes would take minutes.
        return nearest_name(name, known) if next(self._searches) <= MAX_SUGGESTION_SEARCHES else None

    def suggest(self, name: str, known: Iterable[str]) -> str:
        meant = self.nearest(name, known)
        return did_you_mean(name, [meant]) if meant else ""

    def line(self, path: Path) -> int | None:
        return self._source.line((*self._child, *path))

    def raise_errors(self) -> None:
        if any(problem.severity == "error" for problem in self.problems):
            raise InvalidWorkflowError(self.problems)

    def _add(
        self, code: str, message: str, place: Place, within: Path, severity: Literal["error", "warning"]
    ) -> None:
        path = (*place.path, *within) if place.is_written else place.path
        node, line = place.node, self.line(path)
        if self._child:
            # `node` is always one of the file's own, so a child's node is located by `field` alone.
            node, path, message = None, (*self._child, *path), f'In "{self._child[-1]:.140}": {message}'
        field = dotted(path[2:] if node is not None and path[:1] == ("nodes",) else path) or None
        self.problems.append(
            Problem(code=code, message=message, node=node, field=field, line=line, severity=severity)
        )


def in_line_order(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(problems, key=lambda problem: problem.line or 0))


def dotted(path: Path) -> str:
    """Format a path as in `cases[0].when`."""
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).removeprefix(".")


def quoted(names: Iterable[str], conjunction: str = "and", max_shown: int = 30) -> str:
    """Format names as a list in a sentence: `"a", "b" and "c"`."""
    shown = [f'"{name}"' for name in names]
    if len(shown) > max_shown:
        shown[max_shown:] = [f"{len(shown) - max_shown:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def nearest_name(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    by_folded = {candidate.casefold(): candidate for candidate in known if candidate != name}
    nearest = get_close_matches(name.casefold()[:200], by_folded, n=1, cutoff=cutoff)
    return by_folded[nearest[0]] if nearest else None


def field_meant(key: str, fields: Collection[str]) -> str | None:
    """Return the field that an unknown key probably means. `timeout` finds `timeout_seconds`."""
    folded = key.casefold()
    named = (field for field in (*FIELD_SYNONYMS.get(folded, ()), f"{folded}_seconds") if field in fields)
    return next(named, None) or nearest_name(key, fields, 0.7)


def misspellings(written: dict[str, Json], fields: Collection[str]) -> dict[str, str]:
    """Map each unknown key to the absent field that it probably means."""
    absent = [field for field in fields if field not in written]
    found = {}
    for key in written:
        if key not in fields and (field := field_meant(key, absent)):
            found[key] = field
            absent.remove(field)
    return found


def respell(written: dict[str, Json], fields: Collection[str]) -> dict[str, Json]:
    """Return the fields with their misspelt keys corrected."""
    meant = misspellings(written, fields)
    return {meant.get(key, key): value for key, value in written.items()}
