"""Writes YAML: `to_yaml` from scratch, and `edited_yaml` by patching a text so that its comments survive.

The output is meant to be edited by hand, and reads back as the same value. ruamel's writer is not used,
because it folds long lines, and disagrees with our reader about what needs quotes.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import MappingNode

from agent_nodes.limits import Limits
from agent_nodes.values import Json, digest
from definitions.problems import InvalidWorkflowError
from definitions.reader import read_source

WIDTH = 110
MAX_SIMPLE_KEY_LENGTH = 500

PLAIN = re.compile(r"[^\W\d][\w./-]*(?: [\w./-]+)*")
# YAML 1.1's booleans are quoted too, for editors and other tools that still use that version.
KEYWORDS = frozenset({"null", "true", "false", "yes", "no", "on", "off", "y", "n"})


def to_yaml(document: dict[str, Json]) -> str:
    return "".join(f"{line}\n" for line in _block(document, ""))


def edited_yaml(text: str, wanted: dict[str, Json], limits: Limits) -> str:
    """Return `text`, patched so that it reads as `wanted`. `wanted` may add or change fields, not remove.

    Fall back to `to_yaml` if the text is JSON, or if a changed field is shared through an anchor.
    """
    with suppress(InvalidWorkflowError, YAMLError):
        source = read_source(text.encode(), limits)
        if source.yaml is not None:
            text = source.yaml.removesuffix("\n") + "\n"
            root = next(YAML(typ="safe", pure=True).compose_all(text))
            edits = sorted(_edits(root, source.document, wanted), key=lambda edit: edit.start)
            # Apply from the end, so that no edit shifts the position of another.
            for edit in reversed(edits):
                text = text[: edit.start] + edit.text + text[edit.end :]
            if digest(read_source(text.encode(), limits).checked()) == digest(wanted):
                return text
    return to_yaml(wanted)


def _block(value: Json, indent: str) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _entry(f"{indent}-", item, f"{indent}  ")
        return
    for key, part in value.items():
        if len(written := _scalar(key)) > MAX_SIMPLE_KEY_LENGTH:
            yield f"{indent}? {written}"
            written = ""
        yield from _entry(f"{indent}{written}:", part, f"{indent}  ")


def _entry(head: str, value: Json, indent: str) -> Iterator[str]:
    if isinstance(value, str) and _suits_block_scalar(value):
        yield f"{head} |{'' if value.endswith(chr(10)) else '-'}"
        yield from (indent + line if line else "" for line in value.removesuffix("\n").split("\n"))
    elif not (value and isinstance(value, dict | list)):
        yield f"{head} {_scalar(value)}"
    elif line := _on_one_line(value, WIDTH - len(head) - 1):
        yield f"{head} {line}"
    elif head.endswith("-"):
        lines = _block(value, indent)
        yield f"{head} {next(lines).removeprefix(indent)}"
        yield from lines
    else:
        yield head
        yield from _block(value, indent)


def _on_one_line(value: Json, room: int) -> str | None:
    """Return the value in flow style, or None if it does not fit. Stopping early keeps this linear."""
    if not isinstance(value, dict | list):
        is_unfit = isinstance(value, str) and (len(value) > room or _suits_block_scalar(value))
        return None if is_unfit or len(text := _scalar(value)) > room else text
    if room < len("[]"):
        return None
    entries = (
        ((f"{_scalar(key)}: ", part) for key, part in value.items())
        if isinstance(value, dict)
        else (("", item) for item in value)
    )
    parts = []
    for key, part in entries:
        if (line := _on_one_line(part, room - len(key) - 2)) is None:
            return None
        parts.append(key + line)
        room -= len(parts[-1]) + 2
    return ("{%s}" if isinstance(value, dict) else "[%s]") % ", ".join(parts)


def _suits_block_scalar(text: str) -> bool:
    lines = text.removesuffix("\n").split("\n")
    is_tidy = all(line.isprintable() and not line.endswith(" ") for line in lines)
    return len(lines) > 1 and is_tidy and bool(lines[0][:1].strip()) and bool(lines[-1])


def _scalar(value: Json) -> str:
    if not isinstance(value, str):
        return json.dumps(value)
    if PLAIN.fullmatch(value) and value.lower() not in KEYWORDS:
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    if quoted.isprintable():
        return quoted
    return "".join(each if each.isprintable() else json.dumps(each)[1:-1] for each in quoted)


class _Edit(NamedTuple):
    start: int
    end: int
    text: str


def _edits(mapping: MappingNode, written: dict[str, Json], wanted: dict[str, Json]) -> Iterator[_Edit]:
    for name in wanted:
        if name not in written:
            yield _addition(mapping, name, wanted[name])
    for key, value in mapping.value:
        name = key.value
        if name not in written or written[name] == wanted[name]:
            continue
        if isinstance(value, MappingNode):
            yield from _edits(value, written[name], wanted[name])
        else:
            # A block scalar ends after its line break.
            ending = "\n" if value.end_mark.column == 0 else ""
            yield _Edit(key.start_mark.index, value.end_mark.index, _field_line(name, wanted[name]) + ending)


def _addition(mapping: MappingNode, name: str, value: Json) -> _Edit:
    if not mapping.value:
        closing = mapping.end_mark.index - len("}")
        return _Edit(closing, closing, f"{_field_line(name, value)}, ")
    first = mapping.value[0][0].start_mark
    if mapping.flow_style:
        return _Edit(first.index, first.index, f"{_field_line(name, value)}, ")
    lines = to_yaml({name: value})
    if first.column == 0 and isinstance(value, dict):
        # A whole section reads best at the end of the file.
        return _Edit(mapping.end_mark.index, mapping.end_mark.index, lines)
    return _Edit(first.index, first.index, lines.replace("\n", "\n" + " " * first.column))


def _field_line(name: str, value: Json) -> str:
    line = to_yaml({name: value}).removesuffix("\n")
    return json.dumps({name: value}, ensure_ascii=False)[1:-1] if "\n" in line else line
