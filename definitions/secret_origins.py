"""Finds, without running a workflow, the origins to which its tools send secrets.

The result decides only what publishing approves. Every real request is checked against the approvals, so an
origin that this analysis misses is refused, never allowed.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from agent_nodes.errors import StepError
from agent_nodes.expressions import Mapping, Template
from agent_nodes.fields import NAME, walk
from agent_nodes.limits import Limits
from agent_nodes.reach import origin_of
from agent_nodes.tool_contract import ToolConfig, tool_kind
from agent_nodes.values import Json
from definitions.usage import find_usage
from definitions.workflow import Workflow
from resources.access import host_pattern

CONNECTION = "connection:"
NAMED_SECRET = re.compile(r"\{\{\s*secrets\.([^\s{}|.]+)\s*\}\}")
MAX_DESTINATION_LENGTH = 300
MAX_BRANCHES = 64

TOKEN = re.compile(r"\s*\{\{-.*?\}\}|\s*\{%-.*?%\}|\{\{.*?\}\}|\{%.*?%\}", re.DOTALL)
START_OF_URL = re.compile(r"(?:(?P<scheme>[^/?#]+)://)?(?P<authority>[^/?#]*)(?P<end>[/?#])?")
URL_IN_TEXT = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*://.*")
PORT = re.compile(r"(?<=[^:]):\d+$")
CHOICE_OF_VARIABLE = re.compile(r"(vars(?:\.[^\s.\[|]+)*)\[[^\]]+\](.*)", re.DOTALL)


class SecretUse(NamedTuple):
    tool: str
    secret: str
    to: str | None
    """A result of `destination`, or None if the definition does not fix where the tool calls."""


def destination(written: str) -> str:
    """Return the canonical form of a place that a secret may be sent to, or raise ValueError.

    It is one of:

    - an origin;
    - a host, which allows any scheme and port;
    - `connection:NAME`;
    - the start of a URL that uses secrets, such as `{{ secrets.shop_url }}`, which is resolved at each call.
    """
    text = written.strip()
    if len(text) <= MAX_DESTINATION_LENGTH and text.isprintable():
        if text.startswith(CONNECTION) and NAME.fullmatch(text.removeprefix(CONNECTION)):
            return text
        if NAMED_SECRET.search(text):
            return NAMED_SECRET.sub(lambda named: _placeholder(named[1]), text)
        with suppress(ValueError):
            if "://" not in text:
                return host_pattern(text)
            if (origin := origin_of(text)) and host_pattern(re.sub(r"^.*://|:\d+$", "", origin)):
                return origin
    raise ValueError("That is not an origin. Write it as https://api.example.com or https://*.example.com.")


def secret_uses(workflow: Workflow) -> list[SecretUse]:
    """Return the uses in the whole file. A private child may give a shared tool other variables."""
    uses = (
        use
        for each in workflow.family
        for kind, name in sorted(each.links)
        if kind == "tool"
        for use in uses_of_tool(name, each.tools[name], each.variables)
    )
    return list(dict.fromkeys(uses))


def uses_of_tool(name: str, config: ToolConfig, variables: dict[str, Json]) -> list[SecretUse]:
    if not (secrets := _secrets_in(config)):
        return []
    kind = tool_kind(config.kind)
    scope: dict[str, Json] = {"vars": variables, "secrets": {each: _placeholder(each) for each in secrets}}
    if kind.needs_operator(config):
        starts: list[str] = []
        with suppress(StepError):
            starts.extend(addresses_for_program(config, scope, Limits()))
    else:
        starts = [start for source in kind.addresses(config) for start in _UrlPrefixes(scope).of(source)]
    connection = getattr(config, "connection", None)
    found = {to for start in starts if (to := _destination_of(start, is_relative=bool(connection)))}
    found |= {
        to
        for host in _UrlPrefixes(scope).of(_host_header(config))
        for origin in found
        if (to := _destination_of(f"{origin.partition('://')[0] if '://' in origin else 'https'}://{host}"))
    }
    if connection:
        found.add(CONNECTION + connection)
    if not found and not kind.needs_operator(config):
        return [SecretUse(name, secret, None) for secret in secrets]
    return [SecretUse(name, secret, to) for secret in secrets for to in sorted(found)]


def _secrets_in(config: object) -> list[str]:
    return sorted(name for kind, name in find_usage(config).links if kind == "secret")


def addresses_for_program(config: ToolConfig, scope: dict[str, Json], limits: Limits) -> Iterator[str]:
    """Yield the URLs and hosts (as in PGHOST) in a program's `args` and `env` that depend on variables.

    A program's own requests cannot be checked. But the operator chose the program, so only variables can
    redirect it.
    """
    for part in walk(config.model_copy(update={"approval": None})):
        if isinstance(part.value, Template) and any(root == "vars" for root, _ in part.value.references):
            try:
                text = part.value.evaluate(scope, limits)
            except StepError as error:
                if error.code != "missing_value":
                    raise
            else:
                yield from _addresses_in(text, is_host=str(part.path[-1]).lower().endswith("host"))


def _addresses_in(text: str, *, is_host: bool) -> list[str]:
    if (urls := URL_IN_TEXT.findall(text)) or not is_host:
        return urls
    # Database clients accept a comma-separated list of hosts, and treat a path as a local socket.
    hosts = (PORT.sub("", each.strip()) for each in text.split(","))
    return [host for host in hosts if host and not host.startswith("/")]


def _placeholder(secret: str) -> str:
    return f"{{{{ secrets.{secret} }}}}"


def _host_header(config: ToolConfig) -> str:
    headers = getattr(config, "headers", None)
    written = headers.source if isinstance(headers, Mapping) and headers.keys else {}
    return next((str(value) for name, value in written.items() if name.lower() == "host"), "")


def _destination_of(start: str, *, is_relative: bool = False) -> str | None:
    """Return the destination of a URL prefix. With `is_relative`, text without a scheme is a path."""
    parts = START_OF_URL.match(start.strip())
    assert parts
    scheme, authority = parts["scheme"], parts["authority"]
    with suppress(ValueError):
        if scheme:
            return destination(f"{scheme}://{authority.rpartition('@')[2]}")
        if not is_relative and (NAMED_SECRET.match(authority) or not parts["end"]):
            return destination(authority)
    return None


class _Branch(NamedTuple):
    """One path through a template: what it has printed, and the values that it has assigned."""

    text: str = ""
    assigned: tuple[tuple[str, str | None], ...] = ()


@dataclass
class _Block:
    entering: set[_Branch]
    leaving: set[_Branch] = field(default_factory=set)
    has_else: bool = False


class _UrlPrefixes:
    """Finds the prefixes that a URL template can produce, by executing it symbolically.

    It follows each branch until the host is complete, and abandons a branch where data would enter the host.
    """

    def __init__(self, scope: dict[str, Json]) -> None:
        self._scope = scope
        self._branches = {_Branch()}
        self._blocks: list[_Block] = []
        self._found: set[str] = set()
        self._printed: set[str] = set()

    def of(self, source: str) -> list[str]:
        position, trims = 0, False
        for token in TOKEN.finditer(source):
            text, markup = source[position : token.start()], token[0].lstrip()
            self._write(text.lstrip() if trims else text)
            inside = markup[2:-2].strip("-").strip()
            if markup.startswith("{{"):
                self._print(inside)
            else:
                self._follow_tag(*[*inside.split(None, 1), "", ""][:2])
            position, trims = token.end(), markup[-3] == "-"
        self._write(source[position:].lstrip() if trims else source[position:])
        return sorted(filter(None, self._found | {branch.text for branch in self._branches}))

    def _write(self, text: str) -> None:
        self._advance({branch._replace(text=branch.text + text) for branch in self._branches})

    def _print(self, expression: str) -> None:
        following = set()
        for branch in self._branches:
            values = self._values(expression, branch)
            self._printed.update(values)
            following |= {branch._replace(text=branch.text + value) for value in values}
            # In `{{ vars.shop }}{{ input.rest }}`, the variable is a complete URL by itself.
            if not values and branch.text in self._printed and re.search(r"://|^\{\{", branch.text):
                self._found.add(branch.text)
        self._advance(following)

    def _advance(self, branches: set[_Branch]) -> None:
        complete = {each for each in branches if (start := START_OF_URL.match(each.text)) and start["end"]}
        self._found.update(each.text for each in complete)
        self._branches = set(sorted(branches - complete, key=str)[:MAX_BRANCHES])

    def _follow_tag(self, tag: str, rest: str) -> None:
        if tag in ("if", "unless", "for", "case", "comment"):
            self._blocks.append(_Block(self._branches))
            self._branches = set() if tag in ("case", "comment") else self._branches
        elif tag in ("elsif", "when", "else") and self._blocks:
            block = self._blocks[-1]
            block.leaving |= self._branches
            block.has_else, self._branches = tag == "else", block.entering
        elif tag in ("endif", "endunless", "endfor", "endcase", "endcomment") and self._blocks:
            block = self._blocks.pop()
            self._advance(self._branches | block.leaving | (set() if block.has_else else block.entering))
        elif tag == "assign":
            name, _, expression = rest.partition("=")
            from_data: list[str | None] = [None]
            self._branches = {
                branch._replace(assigned=(*branch.assigned, (name.strip(), value)))
                for branch in self._branches
                for value in self._values(expression.strip(), branch) or from_data
            }
            self._advance(self._branches)
        elif tag == "echo":
            self._print(rest)
        elif not tag.startswith("#"):
            self._branches = set()

    def _values(self, expression: str, branch: _Branch) -> list[str]:
        """Return the texts that the expression may print, or `[]` if they depend on data."""
        known = {name: value for name, value in dict(branch.assigned).items() if value is not None}
        scope = self._scope | known
        with suppress(ValueError, StepError):
            template = Template(f"{{{{ {expression} }}}}")
            if all(root in scope for root, _ in template.references):
                return [template.evaluate(scope, Limits())]
            # In `vars.hosts[input.region]`, the data only chooses among the author's values.
            if choice := CHOICE_OF_VARIABLE.fullmatch(expression):
                container = Mapping(f"$.{choice[1]}").evaluate(scope, Limits())
                options = list(container.values()) if isinstance(container, dict) else container
                chosen = Template(f"{{{{ chosen{choice[2]} }}}}")
                if isinstance(options, list) and all(r in (*scope, "chosen") for r, _ in chosen.references):
                    return [chosen.evaluate(scope | {"chosen": each}, Limits()) for each in options]
        return []
