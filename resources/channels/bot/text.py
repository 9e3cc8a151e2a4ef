"""Text with Telegram's entities, and cutting it into the parts that fit a message."""

from collections.abc import Iterator
from dataclasses import dataclass

from agent_nodes.values import Json

MOST_UNITS = 4_096
# Telegram ignores the entities after the hundredth, and refuses them when they take about 9,500 bytes.
MOST_ENTITIES = 100
MOST_URL_BYTES = 6_000


@dataclass(frozen=True)
class Style:
    type: str
    url: str | None = None
    language: str | None = None


@dataclass
class Entity:
    """`start` and `end` are indexes into the text. Only Telegram counts in UTF-16."""

    style: Style
    start: int
    end: int


@dataclass(frozen=True)
class Styled:
    text: str
    entities: list[Entity]
    """In order of their start, the outer before the inner."""


def units(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def parts(styled: Styled) -> Iterator[dict[str, Json]]:
    """Yield each message's `text` and `entities`. An entity that is cut goes on in the next part."""
    text, entities, start = styled.text, styled.entities, 0
    while start < len(text):
        entities = [entity for entity in entities if entity.end > start]
        end = _cut(text, entities, start)
        if (part := text[start:end]).strip():
            own = [_to_json(entity, part, start) for entity in entities if entity.start < end]
            yield {"text": part, "entities": own} if own else {"text": part}
        start = end


def _cut(text: str, entities: list[Entity], start: int) -> int:
    fitting = text[start : start + MOST_UNITS].encode("utf-16-le")[: 2 * MOST_UNITS]
    # Half a surrogate pair at the end is left for the next part.
    end = start + len(fitting.decode("utf-16-le", "ignore"))
    url_bytes = 0
    for number, entity in enumerate(entities, 1):
        if entity.start >= end:
            break
        url_bytes += len((entity.style.url or "").encode())
        if (number > MOST_ENTITIES or url_bytes > MOST_URL_BYTES) and entity.start > start:
            end = entity.start
    if end == len(text):
        return end

    for gap in ("\n\n", "\n", " "):
        if (found := text.rfind(gap, (start + end) // 2, end)) != -1:
            end = found + len(gap)
            break
    for entity in entities:
        is_cut = start < entity.start < end < entity.end
        if is_cut and entity.style.type == "pre" and units(text[entity.start : entity.end]) <= MOST_UNITS:
            # Code is for copying, so a block that fits one message gets into one.
            return entity.start
    return end


def _to_json(entity: Entity, part: str, part_start: int) -> dict[str, Json]:
    start, end = max(entity.start - part_start, 0), entity.end - part_start
    style = {name: value for name, value in vars(entity.style).items() if value}
    return style | {"offset": units(part[:start]), "length": units(part[start:end])}
