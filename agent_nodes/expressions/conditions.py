"""Conditions: tests such as `$.input.score >= 5 && $.vars.country == 'NL'`."""

from lark import v_args
from pydantic_core import core_schema

from agent_nodes.errors import StepError
from agent_nodes.expressions.comparisons import OPERATORS, type_mismatch
from agent_nodes.expressions.expression import Evaluate, Expression, Literal, kind_of
from agent_nodes.expressions.paths import (
    ABSENT,
    Path,
    PathBuilder,
    compile_pattern,
    parse,
    pattern_matches,
    shorten,
)
from agent_nodes.limits import Limits
from agent_nodes.values import Json, to_nfc, to_text


class Condition(Expression[bool]):
    """A boolean expression. The source may be a bool, which is how YAML reads `true` and `false`."""

    source_schema = core_schema.union_schema(
        [core_schema.str_schema(), core_schema.bool_schema(strict=True)],
        custom_error_type="condition_type",
        custom_error_message='A condition is text, such as "$.input.score >= 5", or true or false',
    )

    def __init__(self, source: str | bool) -> None:
        builder = _ConditionBuilder()
        self.source = source
        self._holds: Evaluate = parse(to_text(source), "condition", builder)
        self.references = frozenset(builder.references)

    def evaluate(self, scope: dict[str, Json], limits: Limits) -> bool:
        try:
            return bool(self._holds(scope, limits))
        except StepError as error:
            if error.code != "type_mismatch":
                raise
            raise type_mismatch(f'In the condition "{shorten(self.source)}", {error.message}') from None


@v_args(inline=True)
class _ConditionBuilder(PathBuilder):
    """Compiles each rule of grammar.lark into a function of the scope and the limits."""

    def condition(self, operand: Evaluate) -> Evaluate:
        return _boolean(operand)

    def either(self, *operands: Evaluate) -> Evaluate:
        tests = [_boolean(operand) for operand in operands]
        return lambda scope, limits: any(test(scope, limits) for test in tests)

    def both(self, *operands: Evaluate) -> Evaluate:
        tests = [_boolean(operand) for operand in operands]
        return lambda scope, limits: all(test(scope, limits) for test in tests)

    def negation(self, operand: Evaluate) -> Evaluate:
        test = _boolean(operand)
        return lambda scope, limits: not test(scope, limits)

    def comparison(self, left: Evaluate, operator: str, right: Evaluate) -> Evaluate:
        if operator == "matches":
            return _matches(left, right)
        holds = OPERATORS[operator]
        return lambda scope, limits: holds(left(scope, limits), right(scope, limits))

    def fallback(self, path: Path, default: Evaluate) -> Evaluate:
        return path.with_default(default)

    def read(self, path: Path) -> Evaluate:
        return path.evaluate

    def literal(self, value: Json) -> Evaluate:
        return Literal(value)

    def exists(self, path: Path) -> Evaluate:
        if path.is_singular:
            return lambda scope, limits: path.look_up(scope, limits) is not ABSENT
        return lambda scope, limits: bool(path.look_up(scope, limits))

    def size(self, operand: Evaluate) -> Evaluate:
        def measure(scope: dict[str, Json], limits: Limits) -> int:
            value = operand(scope, limits)
            if not isinstance(value, str | list | dict):
                raise type_mismatch(f"size() takes text, a list or an object, not {kind_of(value)}.")
            return len(value)

        return measure


def _boolean(operand: Evaluate) -> Evaluate:
    """Require the operand to be true or false: there are no truthy values. A literal is checked at once."""

    def describe(value: Json) -> str:
        return f"{kind_of(value)} stands where true or false is needed. Compare it, or use exists()."

    def test(scope: dict[str, Json], limits: Limits) -> bool:
        value = operand(scope, limits)
        if not isinstance(value, bool):
            raise type_mismatch(describe(value))
        return value

    if isinstance(operand, Literal) and not isinstance(operand.value, bool):
        raise ValueError(describe(operand.value))
    return test


def _matches(left: Evaluate, right: Evaluate) -> Evaluate:
    literal_pattern = None
    if isinstance(right, Literal):
        if not isinstance(right.value, str):
            raise ValueError('"matches" takes a pattern in quotes.')
        # In a JSON string \b is a backspace, but in a pattern the author means a word boundary.
        literal_pattern = compile_pattern(to_nfc(right.value).replace("\b", r"\b"))

    def test(scope: dict[str, Json], limits: Limits) -> bool:
        text, source = left(scope, limits), right(scope, limits)
        if not (isinstance(text, str) and isinstance(source, str)):
            raise type_mismatch(
                f'"matches" takes text on both sides, not {kind_of(text)} and {kind_of(source)}.'
            )
        try:
            pattern = literal_pattern or compile_pattern(to_nfc(source))
        except ValueError:
            raise type_mismatch('the value after "matches" is not a usable regular expression.') from None
        return pattern_matches(pattern, to_nfc(text), limits)

    return test
