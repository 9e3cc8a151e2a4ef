"""Liquid templates that produce text, a document, a URL or a JSON value.

They differ in how they encode the values that they print, so that a run's data cannot change the structure
that the author wrote. The encoders are in `templating.outputs`.
"""

import html
from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Literal, NamedTuple, Self
from urllib.parse import quote_plus

from agent_nodes.errors import StepError
from agent_nodes.expressions.expression import Expression
from agent_nodes.expressions.templating.outputs import (
    HOST,
    WHOLE_URL,
    EscapedOutput,
    JsonOutput,
    Printed,
    Provenance,
    TextOutput,
    Trusted,
    UrlOutput,
    finish_url,
    read_json,
)
from agent_nodes.limits import Limits
from agent_nodes.values import Json

if TYPE_CHECKING:
    from agent_nodes.expressions.templating.program import Program

Syntax = Literal["markup", "form", "json"]

TRUSTED_IN_URL = Trusted(names=("vars", "secrets"), filters=("url_encode",))
ESCAPING: dict[Syntax, tuple[Callable[[str], str], Trusted]] = {
    "markup": (html.escape, Trusted(names=(), filters=("escape", "escape_once", "safe"))),
    "form": (quote_plus, Trusted(names=(), filters=("url_encode", "safe"))),
}


class Template(Expression[str]):
    """Produces text. Objects and lists are printed as JSON, and printing a missing value is an error."""

    source: str

    def __init__(self, source: str) -> None:
        self.source = source
        self._program = _compile(source)
        self.references = self._program.references if self._program else frozenset()

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        return self._program.render(scope, limits, TextOutput) if self._program else self.source

    def provenance_in_url(self, data_variables: dict[str, Provenance]) -> Provenance:
        """Return how far a URL may trust this template's result, if it is stored in a variable."""
        trusted = replace(TRUSTED_IN_URL, data_variables=data_variables)
        return max(
            self._program.provenance(trusted).values() if self._program else (), default=Provenance.AUTHOR
        )


class EscapedTemplate(Template):
    """Produces a document, such as an HTML page, in which printed values are escaped.

    A template that is a single `{{ value }}` is not escaped, because that value is the whole document.
    """

    def __init__(self, source: str, syntax: Syntax) -> None:
        super().__init__(source)
        self._output: Callable[[Limits], TextOutput]
        if self._program is None or self._program.is_one_value:
            self._output = TextOutput
        elif syntax == "json":
            self._output = JsonOutput
        else:
            escape, trusted = ESCAPING[syntax]
            self._output = partial(EscapedOutput, escape, self._program.provenance(trusted))

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        return self._program.render(scope, limits, self._output) if self._program else self.source


@lru_cache(maxsize=256)
def escaped_template(source: str, syntax: Syntax) -> EscapedTemplate:
    """Cached, because the syntax may be known only at call time, and a map would parse once per item."""
    return EscapedTemplate(source, syntax)


class _RenderedUrl(NamedTuple):
    marked: str
    """The URL with its `DATA_MARK`s, for `finish_url`."""
    link: str | None = None
    has_host_from_data: bool = False


class UrlTemplate(Template):
    """Produces a URL. Printed values are percent-encoded, unless they come from `vars` or `secrets`.

    Data that is itself an HTTP URL is left unencoded in two cases:

    - It is a *link*: the template prints that one value and nothing else.
    - It comes from a variable and starts the URL, like the base URL of an API.
    """

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._provenance = self._program.provenance(TRUSTED_IN_URL) if self._program else {}
        self._provenance_trusting_variables = self._provenance

    def distrusting(self, data_variables: dict[str, Provenance]) -> Self:
        """Return a copy that treats these variables as data, and so encodes them."""
        if not (self._program and data_variables):
            return self
        template = copy(self)
        template._provenance = self._program.provenance(
            replace(TRUSTED_IN_URL, data_variables=data_variables)
        )
        return template

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        rendered = self._render(scope, limits)
        return (rendered.link or finish_url(rendered.marked)) if self._program else self.source

    def gives_link(self, scope: dict[str, Json], limits: Limits) -> bool:
        return any(self._provenance.values()) and self._render(scope, limits).link is not None

    def has_host_from_data(self, scope: dict[str, Json], limits: Limits) -> bool:
        """Return whether the whole host name came from data, as it does in a link."""
        return any(self._provenance.values()) and self._render(scope, limits).has_host_from_data

    def _render(self, scope: dict[str, Json], limits: Limits) -> _RenderedUrl:
        if self._program is None:
            return _RenderedUrl(self.source)
        printed: dict[str, Printed] = {}
        marked = self._program.render(scope, limits, partial(UrlOutput, self._provenance, printed)).strip()
        for encoded, (text, statement) in printed.items():
            if (
                self._provenance[statement] is Provenance.DATA
                and WHOLE_URL.match(text)
                and marked.startswith(encoded)
            ):
                if self._provenance_trusting_variables[statement] is Provenance.AUTHOR:
                    return _RenderedUrl(text.strip() + marked.removeprefix(encoded), has_host_from_data=True)
                if marked == encoded:
                    return _RenderedUrl(marked, link=text.strip(), has_host_from_data=True)
        host = HOST.match(marked)
        return _RenderedUrl(marked, has_host_from_data=host is not None and host[1] in printed)


class JsonTemplate(Expression[Json]):
    """Produces a JSON value. Only the template's own text can create structure, never a printed value."""

    source: str

    def __init__(self, source: str) -> None:
        self.source = source
        self._program = _compile(source)
        self.references = self._program.references if self._program else frozenset()
        try:
            self._constant = None if self._program else read_json(source, Limits())
        except StepError as error:
            raise ValueError(error.message) from None

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> Json:
        if not self._program:
            return self._constant
        return read_json(self._program.render(scope, limits, JsonOutput), limits)


def has_markup(text: str) -> bool:
    return "{{" in text or "{%" in text


def _compile(source: str) -> "Program | None":
    if not has_markup(source):
        return None
    # Importing Liquid takes 0.1 s, which commands that see no template should not pay.
    from agent_nodes.expressions.templating.program import Program

    return Program(source)
