"""Liquid templates that give text, a JSON value or a URL."""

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

IN_A_URL = Trusted(names=("vars", "secrets"), filters=("url_encode",))
ESCAPING: dict[Syntax, tuple[Callable[[str], str], Trusted]] = {
    "markup": (html.escape, Trusted(names=(), filters=("escape", "escape_once", "safe"))),
    "form": (quote_plus, Trusted(names=(), filters=("url_encode", "safe"))),
}


def has_markup(text: str) -> bool:
    return "{{" in text or "{%" in text


class Template(Expression[str]):
    """Gives text. Objects and lists print as JSON, and printing a missing value fails."""

    source: str

    def __init__(self, source: str) -> None:
        self.source = source
        self._program = _compile(source)
        self.references = self._program.references if self._program else frozenset()

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        return self._program.render(scope, limits, TextOutput) if self._program else self.source

    def origin_in_url(self, data_variables: dict[str, Provenance]) -> Provenance:
        """Say how far a URL may trust the text that this gives."""
        trusted = replace(IN_A_URL, data_variables=data_variables)
        return max(
            self._program.origins(trusted).values() if self._program else (), default=Provenance.AUTHOR
        )


class EscapedTemplate(Template):
    """Gives a document, such as an HTML page, in which a printed value cannot become syntax.

    A template that is only one value gives that value as it is, since it is then the whole document.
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
            self._output = partial(EscapedOutput, escape, self._program.origins(trusted))

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        return self._program.render(scope, limits, self._output) if self._program else self.source


class _Rendered(NamedTuple):
    marked: str
    """For `finish_url`."""
    link: str | None = None
    has_host_from_data: bool = False


@lru_cache(maxsize=256)
def escaped_template(source: str, syntax: Syntax) -> EscapedTemplate:
    """The syntax may be known only at a call, and a map's items should not each parse the template again."""
    return EscapedTemplate(source, syntax)


class UrlTemplate(Template):
    """Gives a URL, in which all that is printed is percent-encoded unless it is from `vars` or `secrets`.

    Data that is an HTTP URL itself is not encoded in two cases. One is a *link*: one value, with nothing
    printed beside it. The other is a variable that holds data and begins the URL, such as an API's base.
    """

    def __init__(self, source: str) -> None:
        super().__init__(source)
        self._origins = self._program.origins(IN_A_URL) if self._program else {}
        self._origins_trusting_variables = self._origins

    def distrusting(self, data_variables: dict[str, Provenance]) -> Self:
        """Return the template for a run in which these variables hold data."""
        if not (self._program and data_variables):
            return self
        template = copy(self)
        template._origins = self._program.origins(replace(IN_A_URL, data_variables=data_variables))
        return template

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> str:
        rendered = self._render(scope, limits)
        return (rendered.link or finish_url(rendered.marked)) if self._program else self.source

    def gives_link(self, scope: dict[str, Json], limits: Limits) -> bool:
        return any(self._origins.values()) and self._render(scope, limits).link is not None

    def has_host_from_data(self, scope: dict[str, Json], limits: Limits) -> bool:
        """Say whether data chose the whole host, as it does in a link."""
        return any(self._origins.values()) and self._render(scope, limits).has_host_from_data

    def _render(self, scope: dict[str, Json], limits: Limits) -> _Rendered:
        if self._program is None:
            return _Rendered(self.source)
        printed: dict[str, Printed] = {}
        marked = self._program.render(scope, limits, partial(UrlOutput, self._origins, printed)).strip()
        for encoded, (text, statement) in printed.items():
            if (
                self._origins[statement] is Provenance.DATA
                and WHOLE_URL.match(text)
                and marked.startswith(encoded)
            ):
                if self._origins_trusting_variables[statement] is Provenance.AUTHOR:
                    return _Rendered(text.strip() + marked.removeprefix(encoded), has_host_from_data=True)
                if marked == encoded:
                    return _Rendered(marked, link=text.strip(), has_host_from_data=True)
        host = HOST.match(marked)
        return _Rendered(marked, has_host_from_data=host is not None and host[1] in printed)


class JsonTemplate(Expression[Json]):
    """Gives a parsed value. Only the template's own text makes structure; what it prints never does."""

    source: str

    def __init__(self, source: str) -> None:
        self.source = source
        self._program = _compile(source)
        self.references = self._program.references if self._program else frozenset()
        try:
            self._fixed = None if self._program else read_json(source, Limits())
        except StepError as error:
            raise ValueError(error.message) from None

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> Json:
        if not self._program:
            return self._fixed
        return read_json(self._program.render(scope, limits, JsonOutput), limits)


def _compile(source: str) -> "Program | None":
    if not has_markup(source):
        return None
    # Liquid takes a tenth of a second to import, which a command that meets no template need not pay.
    from agent_nodes.expressions.templating.program import Program

    return Program(source)
