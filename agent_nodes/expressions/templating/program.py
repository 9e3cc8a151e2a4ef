"""A parsed Liquid template, and the static analysis of which of its statements may print data."""

import inspect
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from liquid import Expression, Node, RenderContext, Token
from liquid.builtin.content import ContentNode
from liquid.builtin.expressions import (
    FilteredExpression,
    KeywordArgument,
    LoopExpression,
    Path,
    StringLiteral,
)
from liquid.builtin.expressions.filtered import Filter
from liquid.builtin.tags.assign_tag import AssignNode
from liquid.builtin.tags.capture_tag import CaptureNode
from liquid.exceptions import LiquidError, LiquidInterrupt, UndefinedError

from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.expressions.expression import SCOPE_NAMES, BadValue, Reference, missing_value
from agent_nodes.expressions.offload import run_time_limited
from agent_nodes.expressions.syntax import shorten
from agent_nodes.expressions.templating.dates import read_unit, read_zone
from agent_nodes.expressions.templating.dialect import (
    INCLUDES,
    PrintCycleNode,
    PrintNode,
    all_expressions,
    all_nodes,
    environment,
    instrument,
)
from agent_nodes.expressions.templating.outputs import Provenance, TextOutput, Trusted, variable_provenance
from agent_nodes.expressions.templating.rendering import Rendering
from agent_nodes.limits import Limits
from agent_nodes.values import Json

# Filters that keep encoded text encoded: they cannot reintroduce an escaped character.
KEEP_ENCODING = frozenset(
    {"append", "prepend", "default", "downcase", "upcase", "strip", "lstrip", "rstrip"}
    | {"remove", "remove_first", "remove_last", "replace", "replace_first", "replace_last", "newline_to_br"}
)

BLOCKS = ("if", "unless", "case", "for", "tablerow", "capture", "ifchanged", "comment", "raw")
STATEMENTS = ("assign", "echo", "cycle", "increment", "decrement", "liquid", "break", "continue")
TAGS = (*BLOCKS, *(f"end{name}" for name in BLOCKS), *STATEMENTS, "else", "elsif", "when")
JINJA_TAGS = {"elif": "elsif", "set": "assign"}
CHECKED_ARGUMENTS: dict[str, Callable[[Json], object]] = {"unit": read_unit, "zone": read_zone}
"""Parsers for filter arguments, by parameter name. A literal argument is checked during validation."""


class Program:
    """A template that is parsed and checked once, and can then be rendered by several threads at once.

    The constructor raises ValueError for a syntax error or a wrong filter. All the state of a render is in
    its `Rendering`.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        try:
            self._template = environment().from_string(source)
            self._nodes = list(all_nodes(self._template.nodes, RenderContext(self._template)))
            expressions = list(all_expressions(one for node in self._nodes for one in node.expressions()))
            self.references = frozenset(self._find_references())
        except LiquidError as error:
            raise ValueError(self._describe(_with_hint(str(error.message)), error.token)) from None
        except RecursionError:
            raise ValueError("The template is nested too deeply.") from None
        chains = (one.filters or () for one in expressions if isinstance(one, FilteredExpression))
        problems = [
            self._describe(problem, applied.token)
            for chain in chains
            for applied in chain
            if (problem := _check_filter(applied))
        ]
        if problems:
            raise ValueError("\n".join(problems))
        self._paths = {one.token: one for one in expressions if isinstance(one, Path)}
        instrument(self._nodes, expressions)

    def provenance(self, trusted: Trusted) -> dict[object, Provenance]:
        return _find_provenance(self._nodes, RenderContext(self._template), trusted)

    @property
    def is_one_value(self) -> bool:
        """Whether the template is one `{{ }}`, with nothing but white space around it."""
        parts = [
            node for node in self._template.nodes if not isinstance(node, ContentNode) or node.text.strip()
        ]
        return len(parts) == 1 and isinstance(parts[0], PrintNode)

    def render(self, scope: dict[str, Json], limits: Limits, output: Callable[[Limits], TextOutput]) -> str:
        return run_time_limited(
            limits.max_template_seconds,
            lambda seconds: self._render(Rendering(self._template, scope, limits, output, seconds)),
        )

    def _render(self, rendering: Rendering) -> str:
        buffer = rendering.get_buffer()
        for node in self._template.nodes:
            try:
                node.render(rendering, buffer)
            except UndefinedError as error:
                raise self._missing(error, rendering) from None
            except LiquidError as error:
                message = self._describe(f"{error.message}.", error.token or node.token)
                raise StepError("template_error", message) from None
            except LiquidInterrupt as error:
                message = self._describe(f'"{error}" is outside a loop.', node.token)
                raise StepError("template_error", message) from None
            except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError):
                # Python's message may quote a value, and so a secret.
                message = self._describe("a value cannot be used in this way.", node.token)
                raise StepError("template_error", message) from None
        return buffer.result()

    def _find_references(self) -> Iterator[Reference]:
        analysis = self._template.analyze(include_partials=False)
        always_assigned = {name for node in self._template.nodes for name in node.template_scope()}
        for name, uses in analysis.variables.items():
            if name in ("nodes", "secrets") and name in analysis.locals and name not in always_assigned:
                # The assignment may be skipped, and the scope contains only the nodes and secrets that are
                # referenced. So every use counts.
                yield from (Reference.to(use.segments) for use in uses)
            elif name in SCOPE_NAMES or name not in analysis.locals:
                # Other local names are not references, even where a loop reads one above its assignment.
                yield from (Reference.to(use.segments) for use in analysis.globals.get(name, ()))

    def _missing(self, error: UndefinedError, rendering: Rendering) -> StepError:
        if error.token is None or error.token not in rendering.missing_paths:
            return StepError("missing_value", f"In the template, {error.message}.")
        segments = self._paths[error.token].path
        depth, container = rendering.missing_paths[error.token]
        key = segments[depth]
        fixed_key = None if isinstance(key, Path) else key
        return missing_value(_format_path(segments), _format_path(segments[:depth]), container, fixed_key)

    def _describe(self, problem: str, token: Token | None) -> str:
        if token is None or token.start_index < 0:
            return f'In the template "{shorten(self._source)}": {problem}'
        above = self._source.rstrip().count("\n", 0, token.start_index)
        line = self._source.split("\n")[above]
        return f'In line {above + 1} of the template, "{shorten(line)}": {problem}'


def _find_provenance(
    nodes: Sequence[Node], context: RenderContext, trusted: Trusted
) -> dict[object, Provenance]:
    """Return the provenance of each printing statement. A variable has that of its worst assignment."""
    assignments = _assignments(nodes, context)
    names = dict.fromkeys([*(assignments.keys() - SCOPE_NAMES), *trusted.names], Provenance.AUTHOR)
    # Iterate to a fixed point: in a loop, a value reaches statements above its assignment.
    settled = False
    while not settled:
        settled = True
        for name, known in names.items():
            provenance = _least_trusted(assignments.get(name, ()), names, trusted)
            if provenance > known:
                names[name], settled = provenance, False
    return {node: _least_trusted(printed, names, trusted) for node in nodes if (printed := _printed(node))}


def _assignments(nodes: Sequence[Node], context: RenderContext) -> dict[str, list[Expression]]:
    found: dict[str, list[Expression]] = defaultdict(list)
    for node in nodes:
        if isinstance(node, AssignNode):
            found[node.name].append(node.expression)
        elif isinstance(node, CaptureNode):
            found[node.name] += [one for inner in all_nodes([node], context) for one in _printed(inner)]
        for expression in node.expressions():
            if isinstance(expression, LoopExpression):
                found[expression.identifier].append(expression.iterable)
    return found


def _printed(node: Node) -> Sequence[Expression]:
    if isinstance(node, PrintCycleNode):
        return node.args
    return [node.expression] if isinstance(node, PrintNode) else []


def _least_trusted(
    expressions: Sequence[Expression], names: dict[str, Provenance], trusted: Trusted
) -> Provenance:
    return max(
        (_provenance_of(expression, names, trusted) for expression in expressions), default=Provenance.AUTHOR
    )


def _provenance_of(expression: Expression, names: dict[str, Provenance], trusted: Trusted) -> Provenance:
    if isinstance(expression, Path):
        # In `vars.hosts[input.region]`, the data only chooses among the author's values.
        root, key, *_ = (*expression.path, None)
        if root == "vars":
            return max(names.get("vars", Provenance.DATA), variable_provenance(key, trusted.data_variables))
        return names.get(root, Provenance.DATA) if isinstance(root, str) else Provenance.DATA
    if not isinstance(expression, FilteredExpression):
        return _least_trusted(list(expression.children()), names, trusted)
    provenance = _provenance_of(expression.left, names, trusted)
    for applied in expression.filters or ():
        provenance = max(provenance, _least_trusted(applied.children(), names, trusted))
        if provenance is not Provenance.AUTHOR and applied.name not in KEEP_ENCODING:
            provenance = Provenance.ENCODED_DATA if applied.name in trusted.filters else Provenance.DATA
    return provenance


def _with_hint(message: str) -> str:
    if found := re.fullmatch(r"unexpected tag '(\w+)'", message):
        tag = found[1]
        if tag in INCLUDES:
            return f'"{tag}" is not available: a template cannot read files.'
        if tag in JINJA_TAGS:
            return f'{message}. Liquid calls it "{JINJA_TAGS[tag]}".'
        return f"{message}.{'' if tag in TAGS else did_you_mean(tag, TAGS)}"
    if message == "unexpected '$'":
        return f'{message}. In a template, write "input.x" for "$.input.x".'
    return f"{message}."


def _check_filter(applied: Filter) -> str | None:
    filters = environment().filters
    if applied.name not in filters:
        return f'there is no filter "{applied.name}".{did_you_mean(applied.name, filters)}'
    named = {one.name: one.value for one in applied.args if isinstance(one, KeywordArgument)}
    in_order = [one.value for one in applied.args if not isinstance(one, KeywordArgument)]
    try:
        arguments = _signature(applied.name).bind(None, *in_order, **named).arguments
    except TypeError as error:
        return f'the filter "{applied.name}" is given the wrong arguments ({error}).'
    try:
        for name, read in CHECKED_ARGUMENTS.items():
            if isinstance(argument := arguments.get(name), StringLiteral):
                read(argument.value)
    except BadValue as error:
        return f'the filter "{applied.name}" {error.explain(show_value=True)}.'
    return None


@cache
def _signature(filter_name: str) -> inspect.Signature:
    parameters = inspect.signature(environment().filters[filter_name]).parameters.values()
    return inspect.Signature([one for one in parameters if one.name not in ("context", "environment")])


def _format_path(segments: Sequence[str | int | Path]) -> str:
    """Format a path as it was written, so that the value of a computed key is not revealed."""
    parts = []
    for segment in segments:
        if isinstance(segment, Path):
            parts.append(f"[{_format_path(segment.path)}]")
        else:
            is_name = isinstance(segment, str) and re.fullmatch(r"[^\s.]+", segment)
            parts.append(f".{segment}" if is_name else f"[{segment!r}]")
    return "".join(parts).removeprefix(".")
