"""A parsed Liquid template, and the static analysis of which of its statements may print data.

It is parsed in our dialect of Liquid: no includes, any key after a dot, and comparisons that agree with
conditions.

`environment` configures the parser. `instrument` then patches each parsed template with what Liquid has no
hook for, such as a time check in every block.
"""

import inspect
import operator
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import regex
from liquid import (
    BlockNode,
    Environment,
    Expression,
    FalsyStrictUndefined,
    Node,
    RenderContext,
    Token,
    is_undefined,
)
from liquid.builtin.content import ContentNode
from liquid.builtin.expressions import (
    FilteredExpression,
    KeywordArgument,
    LoopExpression,
    Path,
    StringLiteral,
    logical,
)
from liquid.builtin.expressions.filtered import Filter
from liquid.builtin.expressions.logical import EqExpression, NeExpression, is_truthy
from liquid.builtin.expressions.primitive import Blank, Empty, RangeLiteral
from liquid.builtin.output import Output, OutputNode
from liquid.builtin.tags.assign_tag import AssignNode
from liquid.builtin.tags.capture_tag import CaptureNode
from liquid.builtin.tags.cycle_tag import CycleNode, CycleTag
from liquid.builtin.tags.echo_tag import EchoNode, EchoTag
from liquid.exceptions import LiquidError, LiquidInterrupt, LiquidTypeError, UndefinedError
from liquid.token import TOKEN_EXPRESSION, TOKEN_TAG

from agent_nodes.errors import StepError, did_you_mean
from agent_nodes.expressions.comparisons import order_keys, to_number
from agent_nodes.expressions.expression import SCOPE_NAMES, BadValue, Reference, missing_value
from agent_nodes.expressions.offload import run_time_limited
from agent_nodes.expressions.paths import shorten
from agent_nodes.expressions.templating.dates import read_unit, read_zone
from agent_nodes.expressions.templating.filters import replace_filters
from agent_nodes.expressions.templating.outputs import Provenance, TextOutput, Trusted, variable_provenance
from agent_nodes.expressions.templating.rendering import Rendering
from agent_nodes.limits import Limits
from agent_nodes.values import Json

INCLUDES = ("include", "render")

_NAME = r"[\w-]++\??"
QUOTED_OR_DOTTED = regex.compile(
    rf"""(?s)"[^"]*"|'[^']*'|(?P<head>(?<![\w-])(?!-?\d+\b){_NAME}|\])(?:\.(?P<key>{_NAME}))+"""
)

ORDERINGS: dict[type[Expression], Callable[[Any, Any], bool]] = {
    logical.LtExpression: operator.lt,
    logical.LeExpression: operator.le,
    logical.GtExpression: operator.gt,
    logical.GeExpression: operator.ge,
}


@cache
def environment() -> Environment:
    dialect = _Dialect(undefined=FalsyStrictUndefined)
    for tag in (_Output, _Echo, _Cycle):
        dialect.add_tag(tag)
    for name in INCLUDES:
        del dialect.tags[name]
    replace_filters(dialect)
    return dialect


def instrument(nodes: Iterable[Node], expressions: Iterable[Expression]) -> None:
    """Patch the nodes and expressions of one template in place. Call it once, before the first render."""
    for node in nodes:
        if isinstance(node, BlockNode):
            node.nodes.insert(0, _TimeCheck(node.token))
        elif isinstance(node, CaptureNode):
            # Liquid drops a block that is only white space, but here that is the captured value.
            node.block.blank = False
    for expression in expressions:
        if isinstance(expression, RangeLiteral):
            expression.stop = _BoundedStop(expression.start, expression.stop)
        elif isinstance(expression, logical.BooleanExpression):
            expression.expression = _with_exact_ordering(expression.expression)
        elif isinstance(expression, logical.LogicalAndExpression | logical.LogicalOrExpression):
            expression.left = _with_exact_ordering(expression.left)
            expression.right = _with_exact_ordering(expression.right)
        elif isinstance(expression, EqExpression | NeExpression):
            if isinstance(expression.right, Blank):
                expression.left = _NilAsBlank(expression.left)
            elif isinstance(expression.left, Blank):
                expression.right = _NilAsBlank(expression.right)


def all_nodes(nodes: Iterable[Node], context: RenderContext) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from all_nodes(node.children(context), context)


def all_expressions(expressions: Iterable[Expression]) -> Iterator[Expression]:
    for expression in expressions:
        yield expression
        yield from all_expressions(expression.children())


class PrintNode(EchoNode):
    """Passes the value itself to the output, not its text, so that the output can encode it."""

    def render_to_output(self, context: RenderContext, buffer: Any) -> int:
        return _print(self.expression.evaluate(context), self, buffer)


class PrintCycleNode(CycleNode):
    def render_to_output(self, context: RenderContext, buffer: Any) -> int:
        group = repr(self.group.evaluate(context)) if self.group else tuple(map(str, self.args))
        index = context.cycle(group, len(self.args))
        return _print(self.args[index].evaluate(context), self, buffer) if index < len(self.args) else 0


class _Output(Output):
    node_class: type[OutputNode] = PrintNode


class _Echo(EchoTag):
    node_class = PrintNode


class _Cycle(CycleTag):
    node_class = PrintCycleNode


class _Dialect(Environment):
    def tokenizer(self) -> Callable[[str], Iterator[Token]]:
        tokenize = super().tokenizer()
        return lambda source: _with_bracketed_keys(tokenize(source))


def _print(value: Any, statement: Node, output: TextOutput) -> int:
    if is_undefined(value):
        value.poke()
    output.print(value, statement)
    return 0


def _with_bracketed_keys(tokens: Iterator[Token]) -> Iterator[Token]:
    # Rewrite `a.b` as `a["b"]`. After a dot, Liquid rejects its keywords (`input.limit`), numbers
    # (`nodes.2-check`) and the combining marks of many scripts. In brackets it accepts any key.
    in_liquid_tag = False
    for token in tokens:
        if token.kind == TOKEN_EXPRESSION:
            # In {% liquid %}, each line is a statement, and a comment may contain an unmatched quote.
            parts = token.value.split("\n") if in_liquid_tag else [token.value]
            yield token._replace(value="\n".join(QUOTED_OR_DOTTED.sub(_bracket, part) for part in parts))
        else:
            in_liquid_tag = (token.kind, token.value) == (TOKEN_TAG, "liquid")
            yield token


def _bracket(found: regex.Match[str]) -> str:
    if not found["head"]:
        return found[0]
    return found["head"] + "".join(f'["{key}"]' for key in found.captures("key"))


class _TimeCheck(Node):
    """Inserted at the start of every block, so that no loop can outrun the time limit."""

    def render_to_output(self, context: Any, buffer: object) -> int:
        context.check_time()
        return 0


class _Wrapper(Expression):
    def __init__(self, inner: Expression) -> None:
        super().__init__(inner.token)
        self.inner = inner

    def __str__(self) -> str:
        return str(self.inner)

    def children(self) -> list[Expression]:
        return [self.inner]


class _BoundedStop(_Wrapper):
    """Checks a range's length when it is created, since filters, `reversed` and `contains` do not."""

    def __init__(self, start: Expression, stop: Expression) -> None:
        super().__init__(stop)
        self.start = start

    def evaluate(self, context: Any) -> int:
        try:
            start, stop = (_to_int(end.evaluate(context)) for end in (self.start, self.inner))
        except BadValue as error:
            raise LiquidTypeError(f"a range {context.explain(error)}", token=self.token) from None
        context.check_iterations(stop - start + 1)
        return stop


class _NilAsBlank(_Wrapper):
    """Makes nil blank. `x != blank` is the idiom for "has a value", but in python-liquid nil passes it."""

    def evaluate(self, context: RenderContext) -> object:
        value = self.inner.evaluate(context)
        return value if is_truthy(value) else ""


class _Ordering(_Wrapper):
    """Compares as a condition does. In Liquid, `"10" >= 9` and `"10" > "9"` are both false."""

    inner: Any

    def evaluate(self, context: Any) -> bool:
        sides = [self.inner.left.evaluate(context), self.inner.right.evaluate(context)]
        if any(side is None or is_undefined(side) or isinstance(side, Blank | Empty) for side in sides):
            return False
        try:
            return ORDERINGS[type(self.inner)](*order_keys(sides))
        except BadValue as error:
            raise LiquidTypeError(f"the comparison {context.explain(error)}", token=self.token) from None


def _with_exact_ordering(expression: Expression) -> Expression:
    return _Ordering(expression) if type(expression) in ORDERINGS else expression


def _to_int(value: Any) -> int:
    if is_undefined(value):
        value.poke()
    return int(to_number(value))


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
