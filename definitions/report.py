"""Collects the problems of one definition, each with its line."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from agent_nodes.errors import did_you_mean
from agent_nodes.reports import Problem
from definitions.problems import InvalidWorkflowError, Path, dotted, nearest_name
from definitions.reader import Source

MOST_SEARCHES = 100


@dataclass(frozen=True)
class Place:
    """A node, an edge, an entry or the file. `subject` names it at the start of a sentence."""

    subject: str
    path: Path = ()
    node: str | None = None
    is_written: bool = True
    """False for a library entry, whose `path` is then that of the field which names it."""


class Report:
    def __init__(self, source: Source) -> None:
        self.problems = list(source.problems)
        self._source = source
        self._searches = 0

    def error(self, code: str, message: str, place: Place, *within: str | int) -> None:
        self._add(code, message, place, within, "error")

    def warn(self, code: str, message: str, place: Place, *within: str | int) -> None:
        self._add(code, message, place, within, "warning")

    def nearest(self, name: str, known: Iterable[str]) -> str | None:
        """Return the known name that was likely meant."""
        # A search reads every name, so thousands of bad names among thousands of nodes would take minutes.
        self._searches += 1
        return nearest_name(name, known) if self._searches <= MOST_SEARCHES else None

    def suggest(self, name: str, known: Iterable[str]) -> str:
        meant = self.nearest(name, known)
        return did_you_mean(name, [meant]) if meant else ""

    def line(self, path: Path) -> int | None:
        return self._source.line(path)

    def raise_errors(self) -> None:
        if any(problem.severity == "error" for problem in self.problems):
            raise InvalidWorkflowError(self.problems)

    def _add(
        self, code: str, message: str, place: Place, within: Path, severity: Literal["error", "warning"]
    ) -> None:
        path = (*place.path, *within) if place.is_written else place.path
        field = dotted(path[2:] if place.node is not None and path[:1] == ("nodes",) else path) or None
        line = self.line(path)
        self.problems.append(
            Problem(code=code, message=message, node=place.node, field=field, line=line, severity=severity)
        )


def quoted(names: Iterable[str], conjunction: str = "and", most: int = 30) -> str:
    """Return the names as a sentence lists them: `"a", "b" and "c"`."""
    shown = [f'"{name}"' for name in names]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most:,} more"]
    return f" {conjunction} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
