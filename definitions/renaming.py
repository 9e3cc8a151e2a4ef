"""Supports renaming in the editor.

`rewrites` and `outcome_rewrites` update the expressions that mention a renamed node or outcome. `new_id` and
`new_outcome` work the other way: they detect a rename by comparing a draft before and after an edit.
"""

import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from typing import Any

from pydantic import BaseModel

from agent_nodes.contract import NodeConfig
from agent_nodes.expressions import Expression, JsonTemplate, Mapping, Reference
from agent_nodes.fields import NAME, NodeName, walk
from agent_nodes.values import Json, digest
from definitions.draft import Draft, read_draft
from definitions.problems import Path, Place, Report
from definitions.reader import Source
from definitions.reference_checks import find_comparisons

PROBE = "renamed_node_probe"

Parse = Callable[[str], Expression[Any]]


class Rewrite(BaseModel):
    path: list[str | int]
    text: str


def rewrites(document: Json, ids: dict[str, str]) -> list[Rewrite]:
    """Return the new text of each field that reads a renamed node. `ids` maps old ids to new ones.

    The caller must update the ids themselves, the ends of edges, and `required_sources`.
    """
    draft = read_draft(document, Report(Source.of(document)), None)
    renamed = {Reference("nodes", old): new for old, new in ids.items()}
    users: list[tuple[Place, Any, dict[Reference, str]]] = [
        *((node.place, node.config, _input_keys(draft, node.id, ids)) for node in draft.nodes),
        *((edge.place, edge.edge, {}) for edge in draft.edges),
        *((entry.place, entry.config, {}) for entry in draft.entries.values()),
    ]
    return [
        Rewrite(path=[*place.path, *path], text=text)
        for place, config, inputs in users
        for path, text in _rewrite_config(config, renamed, inputs)
    ]


def outcome_rewrites(document: Json, outcomes: dict[str, dict[str, str]]) -> list[Rewrite]:
    """Return the new text of each expression that compares with a renamed outcome.

    `outcomes` maps a decision's id to its old and new outcome names.
    """
    texts: dict[Path, str] = {}
    draft = read_draft(document, Report(Source.of(document)), None)
    for found in sorted(find_comparisons(draft), key=lambda found: found.span, reverse=True):
        new = outcomes.get(found.decision, {}).get(found.outcome)
        start, end = found.span
        # Liquid has no escapes. If neither kind of quote can enclose the name, leave it to validation.
        quotes = [each for each in (found.text[start], '"', "'") if new and not {each, "\\"} & set(new)]
        if quotes:
            path = (*found.place.path, *found.path)
            text = texts.get(path, found.text)
            texts[path] = f"{text[:start]}{quotes[0]}{new}{quotes[0]}{text[end:]}"
    return [Rewrite(path=list(path), text=text) for path, text in texts.items()]


@dataclass(frozen=True)
class NodeTraits:
    """What identifies a node apart from its id."""

    index: int
    type: Json
    settings: str
    """A digest of every field except its id and position."""
    outcomes: tuple[str, ...] | None


def traits_of_nodes(document: Json) -> dict[str, NodeTraits] | None:
    """Return the traits by id, or None if any id is invalid or duplicated, as while one is being typed."""
    if not isinstance(document, dict) or not isinstance(document.get("nodes"), list):
        return None
    traits: dict[str, NodeTraits] = {}
    for index, node in enumerate(read_draft(document, Report(Source.of(document)), None).nodes):
        if node.id is None or node.id in traits or not NAME.fullmatch(node.id) or "mode" in node.place.path:
            return None
        written = document["nodes"][index]
        settings = digest(written | {"id": None, "position": None})
        traits[node.id] = NodeTraits(index, written.get("type"), settings, node.outcomes())
    return traits


def new_id(old: str, before: dict[str, NodeTraits], after: dict[str, NodeTraits]) -> str | None:
    """Return a node's id after an edit, or None if it was removed or cannot be identified."""
    if old in after:
        return old
    if old not in before:
        return None
    previous, added = before[old], after.keys() - before.keys()
    candidates = [id for id in added if after[id].settings == previous.settings]
    if len(candidates) != 1:
        kept_their_places = len(before) == len(after) and (len(added) == 1 or bool(candidates))
        in_its_place = [
            id
            for id in candidates or added
            if (after[id].index, after[id].type) == (previous.index, previous.type)
        ]
        candidates = in_its_place if kept_their_places else []
    return candidates[0] if candidates else None


def new_outcome(old: str, before: tuple[str, ...], after: tuple[str, ...]) -> str:
    """Return the new name at the outcome's position in the list, or `old` if it was not renamed."""
    if old in after or len(before) != len(after):
        return old
    return next(
        (new for previous, new in zip(before, after, strict=True) if previous == old and new not in before),
        old,
    )


def _input_keys(draft: Draft, target: str | None, ids: dict[str, str]) -> dict[Reference, str]:
    """Return the renamed keys of a node's input. With several edges, the input is keyed by source id."""
    edges = [edge for edge in draft.edges if edge.target == target and edge.edge]
    keyed = {edge.source for edge in edges if len(edges) > 1 and edge.edge.keys is None}
    return {Reference("input", old): new for old, new in ids.items() if old in keyed}


def _rewrite_config(
    config: Any, renamed: dict[Reference, str], inputs: dict[Reference, str]
) -> Iterator[tuple[Path, str]]:
    nested: list[Path] = []
    for part in walk(config):
        if isinstance(part.value, NodeConfig) and part.path:
            nested.append(part.path)
        elif isinstance(part.value, NodeName) and (new := renamed.get(Reference("nodes", part.value))):
            yield part.path, new
        elif isinstance(part.value, Expression):
            has_own_input = any(part.path[: len(path)] == path for path in nested)
            wanted = renamed if has_own_input else renamed | inputs
            read = {reference: wanted[reference] for reference in part.value.references & wanted.keys()}
            for path, text, parse in _texts(part.value.source, part.path, type(part.value)):
                if read and (changed := _rewrite_text(text, parse, read)) != text:
                    yield path, changed


def _texts(source: Json, path: Path, parse: Parse) -> Iterator[tuple[Path, str, Parse]]:
    if isinstance(source, str):
        yield path, source, parse
    elif isinstance(source, dict | list):
        for key, part in source.items() if isinstance(source, dict) else enumerate(source):
            yield from _texts(part, (*path, key), JsonTemplate if key == "$json" else Mapping)


def _rewrite_text(text: str, parse: Parse, read: dict[Reference, str]) -> str:
    """Replace the ids that are references, and not the same words in prose or in a string literal.

    To tell them apart, put `PROBE` in place of each occurrence, and see whether the parser reports it as
    read.
    """
    names = "|".join(re.escape(str(reference.key)) for reference in read)
    for match in reversed(list(re.finditer(rf"(?<![\w-])(?:{names})(?![\w-])", text))):
        before, after = text[: match.start()], text[match.end() :]
        for root, key in _references(before + PROBE + after, parse):
            if key == PROBE and (new := read.get(Reference(root, match[0]))):
                text = before + new + after
                # Some ids cannot follow a dot, and need brackets.
                if before.endswith(".") and Reference(root, new) not in _references(text, parse):
                    text = f"{before[:-1]}[{json.dumps(new, ensure_ascii=False)}]{after}"
    return text


def _references(text: str, parse: Parse) -> frozenset[Reference]:
    with suppress(ValueError):
        return parse(text).references
    return frozenset()


def free_name(wanted: str, is_taken: Callable[[str], bool]) -> str:
    """Return `wanted`, or the first of `wanted-2`, `wanted-3` and so on that is not taken."""
    numbered = (f"{wanted:.120}-{number}" for number in count(2))
    return wanted if not is_taken(wanted) else next(name for name in numbered if not is_taken(name))
