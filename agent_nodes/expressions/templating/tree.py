"""Walks a parsed template, and adds to it what Liquid has no hook for."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from liquid import BlockNode, Expression, Node, RenderContext
from liquid.builtin.expressions.logical import EqExpression, NeExpression, is_truthy
from liquid.builtin.expressions.primitive import Blank, RangeLiteral
from liquid.builtin.tags.capture_tag import CaptureNode


def all_nodes(nodes: Iterable[Node], context: RenderContext) -> Iterator[Node]:
    for node in nodes:
        yield node
        yield from all_nodes(node.children(context), context)


def all_expressions(expressions: Iterable[Expression]) -> Iterator[Expression]:
    for expression in expressions:
        yield expression
        yield from all_expressions(expression.children())


def instrument(nodes: Iterable[Node], expressions: Iterable[Expression]) -> None:
    """Change every node and expression of one template, before it is first rendered."""
    for node in nodes:
        if isinstance(node, BlockNode):
            node.nodes.insert(0, _TimeCheck(node.token))
        elif isinstance(node, CaptureNode):
            # Liquid drops a block of only white space, which here is the value.
            node.block.blank = False
    for expression in expressions:
        if isinstance(expression, RangeLiteral):
            expression.stop = _BoundedStop(expression.start, expression.stop)
        elif isinstance(expression, EqExpression | NeExpression):
            if isinstance(expression.right, Blank):
                expression.left = _NilAsBlank(expression.left)
            elif isinstance(expression.left, Blank):
                expression.right = _NilAsBlank(expression.right)


class _TimeCheck(Node):
    """Starts every block: whatever repeats, repeats a block."""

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
    """Refuses a range when it is made, because filters, `reversed` and `contains` walk it unchecked."""

    def __init__(self, start: Expression, stop: Expression) -> None:
        super().__init__(stop)
        self.start = start

    def evaluate(self, context: Any) -> int:
        start, stop = _whole(self.start.evaluate(context)), _whole(self.inner.evaluate(context))
        context.check_iterations(stop - start + 1)
        return stop


class _NilAsBlank(_Wrapper):
    """`x != blank` is the usual way to ask for a value, but python-liquid takes nil for not blank."""

    def evaluate(self, context: RenderContext) -> object:
        value = self.inner.evaluate(context)
        return value if is_truthy(value) else ""


def _whole(value: Any) -> int:
    with suppress(TypeError, ValueError):
        return int(value)
    return 0
