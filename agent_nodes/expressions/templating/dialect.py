"""The Liquid that workflows use: no includes, any key after a dot, and statements that print values."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any

import regex
from liquid import Environment, FalsyStrictUndefined, Node, RenderContext, Token, is_undefined
from liquid.builtin.output import Output, OutputNode
from liquid.builtin.tags.cycle_tag import CycleNode, CycleTag
from liquid.builtin.tags.echo_tag import EchoNode, EchoTag
from liquid.token import TOKEN_EXPRESSION, TOKEN_TAG

from agent_nodes.expressions.templating.filters import replace_filters
from agent_nodes.expressions.templating.text_output import TextOutput

INCLUDES = ("include", "render")

_NAME = r"[\w-]++\??"
QUOTED_OR_DOTTED = regex.compile(
    rf"""(?s)"[^"]*"|'[^']*'|(?P<head>(?<![\w-])(?!-?\d+\b){_NAME}|\])(?:\.(?P<key>{_NAME}))+"""
)


class PrintNode(EchoNode):
    """Hands the value itself to the output, which knows how to encode it."""

    def render_to_output(self, context: RenderContext, buffer: Any) -> int:
        return _print(self.expression.evaluate(context), self, buffer)


class PrintCycleNode(CycleNode):
    def render_to_output(self, context: RenderContext, buffer: Any) -> int:
        group = repr(self.group.evaluate(context)) if self.group else tuple(map(str, self.args))
        turn = context.cycle(group, len(self.args))
        return _print(self.args[turn].evaluate(context), self, buffer) if turn < len(self.args) else 0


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


@cache
def environment() -> Environment:
    dialect = _Dialect(undefined=FalsyStrictUndefined)
    for tag in (_Output, _Echo, _Cycle):
        dialect.add_tag(tag)
    for name in INCLUDES:
        del dialect.tags[name]
    replace_filters(dialect)
    return dialect


def _print(value: Any, statement: Node, output: TextOutput) -> int:
    if is_undefined(value):
        value.poke()
    output.print(value, statement)
    return 0


def _with_bracketed_keys(tokens: Iterator[Token]) -> Iterator[Token]:
    # After a dot, Liquid refuses its keywords (`input.limit`), numbers (`nodes.2-check`) and the marks
    # of many scripts. In brackets it takes any key.
    in_liquid_tag = False
    for token in tokens:
        if token.kind == TOKEN_EXPRESSION:
            # There each line is a statement, and a comment may hold a lone quote.
            parts = token.value.split("\n") if in_liquid_tag else [token.value]
            yield token._replace(value="\n".join(QUOTED_OR_DOTTED.sub(_bracket, part) for part in parts))
        else:
            in_liquid_tag = (token.kind, token.value) == (TOKEN_TAG, "liquid")
            yield token


def _bracket(found: regex.Match[str]) -> str:
    if not found["head"]:
        return found[0]
    return found["head"] + "".join(f'["{key}"]' for key in found.captures("key"))
