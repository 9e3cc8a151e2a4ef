"""Our dialect of Liquid: no includes, any key after a dot, and comparisons that agree with conditions.

`environment` configures the parser. `instrument` then patches each parsed template with what Liquid has no
hook for, such as a time check in every block.
"""

import operator
from collections.abc import Callable, Iterable, Iterator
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
from liquid.builtin.expressions import logical
from liquid.builtin.expressions.logical import EqExpression, NeExpression, is_truthy
from liquid.builtin.expressions.primitive import Blank, Empty, RangeLiteral
from liquid.builtin.output import Output, OutputNode
from liquid.builtin.tags.capture_tag import CaptureNode
from liquid.builtin.tags.cycle_tag import CycleNode, CycleTag
from liquid.builtin.tags.echo_tag import EchoNode, EchoTag
from liquid.exceptions import LiquidTypeError
from liquid.token import TOKEN_EXPRESSION, TOKEN_TAG

from agent_nodes.expressions.comparisons import order_keys, to_number
from agent_nodes.expressions.expression import BadValue
from agent_nodes.expressions.templating.filters import replace_filters
from agent_nodes.expressions.templating.outputs import TextOutput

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
