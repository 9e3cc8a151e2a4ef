"""The code blocks of a page of the manual."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]


def blocks(page):
    """Return each block's language and text. `page` is a file name, in any folder of the manual."""
    [path] = (ROOT / "docs").rglob(page)
    tokens = MarkdownIt().parse(path.read_text("utf-8"))
    return [(token.info, token.content) for token in tokens if token.type == "fence"]


def named_file(text):
    """A block that shows a file begins with its name, as a comment. Return that and the rest, or None."""
    first, _, rest = text.partition("\n")
    return (first[2:], rest) if first.startswith("# ") and " " not in first[2:] else None


def files_shown(page):
    return dict(file for _, text in blocks(page) if (file := named_file(text)))
