"""Renders untrusted Markdown, such as a model's reply, as HTML that is safe to put into a page."""

import re
from collections.abc import Collection
from functools import cache
from html import escape
from typing import TYPE_CHECKING, Any

from agent_nodes.knowledge import CITATION

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

MAX_CHARACTERS = 50_000
"""Longer text is shown as it is, since a reply is rendered again for each piece that streams in."""

_SAFE_LINK = re.compile(r"(https?://|mailto:|tel:)", re.IGNORECASE)


def render_markdown(text: str, citations: Collection[int] = ()) -> str:
    """HTML in the text stays text. A marker such as `[2]` becomes a button, if 2 is among `citations`."""
    if len(text) > MAX_CHARACTERS:
        return f"<pre>{escape(text)}</pre>"
    html: str = _parser().render(text, {"citations": citations})
    return html


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # An image becomes a link. Loading it would leak whatever a model was tricked into putting in its URL.
    parser = MarkdownIt("js-default", {"breaks": True}).disable("image")
    # A relative link would lead to this server, which a visitor has no business with.
    parser.validateLink = lambda url: bool(_SAFE_LINK.match(url))  # type: ignore[method-assign]
    parser.add_render_rule("link_open", _open_link)
    parser.add_render_rule("text", _link_citations)
    return parser


def _open_link(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    tokens[index].attrs |= {"target": "_blank", "rel": "noopener noreferrer"}
    return str(renderer.renderToken(tokens, index, options, env))


def _link_citations(renderer: Any, tokens: Any, index: int, options: Any, env: Any) -> str:
    def buttons(marker: re.Match[str]) -> str:
        numbers = [int(number) for number in marker[1].split(",")]
        if not all(number in env["citations"] for number in numbers):
            return marker[0]
        return "".join(
            f'<button type="button" data-citation="{n}" aria-label="Source {n}">{n}</button>' for n in numbers
        )

    return CITATION.sub(buttons, escape(tokens[index].content))
