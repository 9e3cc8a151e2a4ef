"""A knowledge base as a step sees it, and the passages that it returns."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Protocol

from pydantic import BaseModel, Field

from agent_nodes.errors import StepError
from agent_nodes.files import File
from agent_nodes.values import Json

DEFAULT_RESULTS = 5
MAX_RESULTS = 50
MAX_NAME_CHARACTERS = 500

CITATION = re.compile(r"\[(\d{1,6}(?:\s*,\s*\d{1,6})*)\]")


class Found(BaseModel):
    """A passage that a search found."""

    text: str
    document: str = Field(description="The document's name.")
    page: int | None = Field(description="Null for a format without fixed pages, such as Word or Markdown.")
    score: float = Field(description="Higher is better. It compares only the results of one search.")


class Passage(Found):
    """A passage that was found in a run, with the number by which a model cites it."""

    number: int


class Knowledge(Protocol):
    """One knowledge base. Its calls are journaled."""

    async def search(self, query: str, limit: int = DEFAULT_RESULTS) -> list[Passage]: ...

    async def put(self, name: str, content: File | str) -> None:
        """Add or replace a document. Searches find the new content once `index` has finished."""

    async def index(self, name: str) -> dict[str, Json]:
        """Finish indexing a document. Return `{name, status, passages}`, and `error` if it is unreadable."""

    async def remove(self, name: str) -> bool:
        """Remove a document, and return whether there was one."""

    async def names(self) -> list[str]: ...


def document_name(written: str) -> str:
    """Return a name as it is stored. macOS writes accents in another Unicode form than other systems do."""
    name = unicodedata.normalize("NFC", written).strip()
    has_controls = any(unicodedata.category(character) in ("Cc", "Cs") for character in name)
    if not 0 < len(name) <= MAX_NAME_CHARACTERS or has_controls or name in (".", ".."):
        message = f"A document's name has 1 to {MAX_NAME_CHARACTERS} characters, on one line."
        raise StepError("invalid_name", message)
    return name


def cited(text: str, passages: Iterable[Passage]) -> list[Passage]:
    """Return those passages that the text cites, as in `[1]`, `[1][2]` or `[1, 2]`."""
    numbers = {int(number) for found in CITATION.findall(text) for number in found.split(",")}
    return [passage for passage in passages if passage.number in numbers]
