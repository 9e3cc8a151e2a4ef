"""A difference between a run and its test, in words."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix

from agent_nodes.values import Json, shorten
from agent_runtime.services.test_export import CONTAINS
from dagwright.testing.format import ExpectedError, written
from dagwright.testing.matching import Absent, Mismatch, first_mismatch
from definitions.problems import dotted

SHOWN_CHARACTERS = 600


@dataclass(frozen=True)
class Difference:
    step: str | None
    """Its label, or None if it is the run as a whole that differs."""
    message: str
    expected: str | None = None
    actual: str | None = None

    @property
    def headline(self) -> str:
        return self.message if self.step is None else f'Step "{self.step}": {self.message}'

    def __str__(self) -> str:
        sides = [] if self.expected is None else [f"expected: {self.expected}", f"actual:   {self.actual}"]
        return "\n".join([self.headline, *sides])


def differences(label: str | None, field: str, expected: Json, actual: Json) -> Iterator[Difference]:
    if isinstance(expected, ExpectedError):
        expected = {CONTAINS: written(expected)}
    if mismatch := first_mismatch(expected, actual, (field,)):
        owner = "The run's" if label is None else "Its"
        within = f" at {dotted(mismatch.path)}" if len(mismatch.path) > 1 else ""
        yield Difference(label, f"{owner} {field} differs{within}.", *_sides(mismatch))


def _sides(mismatch: Mismatch) -> tuple[str, str]:
    expected, actual = _json(mismatch.expected), _json(mismatch.actual)
    # Two long texts are shown from shortly before the place where they part.
    shared = len(commonprefix([expected, actual]))  # noqa: RUF071
    if shared > SHOWN_CHARACTERS // 2:
        expected, actual = (f"…{side[shared - 100 :]}" for side in (expected, actual))
    return _cut(expected), _cut(actual)


def error_text(error: Json) -> str:
    return _cut(f"{error['code']}: {error['message']}")


def shown(value: Json) -> str:
    return _cut(_json(value))


def _json(value: Json) -> str:
    return "(nothing)" if value is Absent else json.dumps(value, ensure_ascii=False)


def _cut(text: str) -> str:
    return shorten(text, SHOWN_CHARACTERS)
