"""HTML as text for a person or a model to read."""

import re

from inscriptis import get_text
from inscriptis.css_profiles import CSS_PROFILES
from inscriptis.html_properties import Display
from inscriptis.model.config import ParserConfig
from inscriptis.model.html_element import HtmlElement
from inscriptis.model.tag import CustomHtmlTagHandlerMapping

HIDDEN = re.compile(r"display\s*:\s*none", re.IGNORECASE)
TABLE = {
    "table": HtmlElement(display=Display.block),
    "tr": HtmlElement(display=Display.block),
    "td": HtmlElement(suffix=" "),
    "th": HtmlElement(suffix=" "),
}


def plain_text(html: str) -> str:
    """Margins and columns are left out. Drawn in spaces, those of a small mail can fill the memory."""
    as_any_tag = CustomHtmlTagHandlerMapping(dict.fromkeys(TABLE, _ignore), dict.fromkeys(TABLE, _ignore))
    config = ParserConfig(css=CSS_PROFILES["strict"] | TABLE, custom_html_tag_handler_mapping=as_any_tag)
    config.attribute_handler.attribute_mapping = {"style": _hide}
    return "\n".join(line.rstrip() for line in get_text(html, config).strip().splitlines())


def _hide(style: str, element: HtmlElement) -> None:
    if HIDDEN.search(style):
        element.display = Display.none


def _ignore(*_: object) -> None:
    pass
