"""Guesses what a misspelt name stands for, so that one slip is reported as one problem."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches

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
