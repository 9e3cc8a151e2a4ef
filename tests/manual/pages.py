"""What the Markdown files at the root and the pages under docs/ show."""

import re
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class Piece:
    page: Path
    line: int
    kind: str
    """A block's language, or else "span", "link" or "heading"."""
    text: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def _pieces(page):
    tokens = MarkdownIt().enable("table").parse(page.read_text("utf-8"))
    for before, token in zip([None, *tokens], tokens, strict=False):
        line = token.map[0] + 1 if token.map else 0
        if token.type == "fence":
            yield Piece(page, line, token.info, token.content)
        if before and before.type == "heading_open":
            yield Piece(page, line, "heading", token.content)
        for inner in token.children or ():
            if inner.type == "code_inline":
                yield Piece(page, line, "span", inner.content)
            elif target := inner.attrs.get("href") or inner.attrs.get("src"):
                yield Piece(page, line, "link", target)


MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL]
PIECES = [piece for page in PAGES for piece in _pieces(page)]


def pieces(*kinds):
    return [piece for piece in PIECES if piece.kind in kinds]


def code_lines():
    """Yield each span, and each line of a shell's block, with its piece."""
    for piece in pieces("span", "sh", "console", ""):
        for line in re.sub(r"\\\n|\n {8,}", " ", piece.text).splitlines():
            yield piece, re.sub(r"\s#.*", "", line)
