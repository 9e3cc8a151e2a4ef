"""Rewrites the few things in ordinary Python that would not work in the sandbox as they are written.

`ZoneInfo`, `utcnow`, a `timedelta` of half an hour, `gather(return_exceptions=True)` and Python's meaning of
`$` cannot be supplied as modules alone, because Monty's own `datetime`, `asyncio` and `re` cannot be
extended. Code that mentions none of `TRIGGERS` runs unchanged.
"""

import ast
import builtins
import re
from dataclasses import dataclass, field
from functools import lru_cache

TRIGGERS = re.compile(r"zoneinfo|return_exceptions|timedelta|\.utc|\bre\b|raise|__future__|__main__")
TAKE_A_PATTERN = ("compile", "findall", "finditer", "fullmatch", "match", "search", "split", "sub", "subn")
TIMEDELTA = ("timedelta", "datetime.timedelta", "dt.timedelta")
ZONE_METHODS = frozenset({"astimezone", "combine", "fromtimestamp", "now", "replace"})


@dataclass(frozen=True)
class Rewritten:
    source: str
    imports: str = ""
    """What must run before the source."""
    lines: dict[int, int] = field(default_factory=dict)
    """The original line of each line of the source, unless it is unchanged."""


def needs_rewriting(source: str) -> bool:
    return TRIGGERS.search(source) is not None


@lru_cache(maxsize=256)
def rewrite(source: str) -> Rewritten:
    tree = _Idioms().visit(ast.parse(source))
    tree, imports = _Patterns(tree).visit(tree), ""
    if "zoneinfo" in source:
        tree, imports = _Zones().visit(tree), "import zoneinfo as _dw_zones\nsum = _dw_zones.add_up\n"
    text = ast.unparse(ast.fix_missing_locations(tree))
    if "_dw_support" in text:
        imports += "import _dagwright as _dw_support\n"
    if "_dw_re" in text:
        imports += "import _re as _dw_re\n"
    pairs = zip(_statements(ast.parse(text)), _statements(tree), strict=True)
    return Rewritten(text, imports, {new.lineno: old.lineno for new, old in pairs})


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _expression(source: str) -> ast.expr:
    return ast.parse(source, mode="eval").body


class _Idioms(ast.NodeTransformer):
    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt:
        """A future import must come first, where the prelude is. Monty needs none."""
        return ast.copy_location(ast.Pass(), node) if node.module == "__future__" else node

    def visit_Name(self, node: ast.Name) -> ast.expr:
        """Skip `if __name__ == "__main__"`, as an import would. Otherwise `main` would run twice."""
        return ast.Constant("code") if node.id == "__name__" and isinstance(node.ctx, ast.Load) else node

    def visit_Raise(self, node: ast.Raise) -> ast.stmt:
        """Monty's exceptions take only one text, so `ValueError(rows)` gets what it would print."""
        self.generic_visit(node)
        match node.exc:
            case ast.Call(args=[ast.Constant(str()) | ast.JoinedStr()]):
                pass
            case ast.Call(ast.Name(name), [_, *_] as args) if name in vars(builtins):
                is_one = len(args) == 1 and not isinstance(args[0], ast.Starred)
                shown = args[0] if is_one else ast.Tuple(args, ast.Load())
                node.exc.args = [ast.Call(_expression('"{}".format'), [shown], [])]
        return node

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        name = ast.unparse(node.func)
        if node.keywords and name in ("gather", "asyncio.gather"):
            node.func = _expression("_dw_support.gather")
        elif name.endswith(("datetime.utcnow", "datetime.utcfromtimestamp")) or name in TIMEDELTA:
            node.func = _expression(f"_dw_support.{name.rpartition('.')[2]}")
        return node


class _Patterns(ast.NodeTransformer):
    """Takes the functions of `re` from modules/_re.py, however the code imports them."""

    def __init__(self, tree: ast.AST) -> None:
        imported = (each for node in ast.walk(tree) if isinstance(node, ast.Import) for each in node.names)
        self._names_of_re = {each.asname or each.name for each in imported if each.name == "re"}

    def visit_ImportFrom(self, node: ast.ImportFrom) -> list[ast.stmt]:
        names = [each for each in node.names if each.name in (*TAKE_A_PATTERN, "*")]
        if node.module != "re" or not names:
            return [node]
        return [node, ast.copy_location(ast.ImportFrom("_re", names, 0), node)]

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        match node:
            case ast.Attribute(ast.Name(owner), name, ast.Load()) if owner in self._names_of_re:
                return _expression(f"_dw_re.{name}") if name in TAKE_A_PATTERN else node
        return self.generic_visit(node)


class _Zones(ast.NodeTransformer):
    """Passes each operation that might make a datetime to modules/zoneinfo.py."""

    def visit_Call(self, node: ast.Call) -> ast.Call:
        self.generic_visit(node)
        function = node.func
        is_running_total = len(node.args) == 1 and not any(k.arg == "func" for k in node.keywords)
        if is_running_total and ast.unparse(function) in ("accumulate", "itertools.accumulate"):
            node.args.append(_expression("_dw_zones.add"))
        if isinstance(function, ast.Attribute) and function.attr in ZONE_METHODS:
            # Monty's built-in methods can be called, but not passed around.
            owner, name, invoke = function.value, function.attr, f"o.{function.attr}(*a, **k)"
        elif ast.unparse(function).endswith("datetime") or any(k.arg == "tzinfo" for k in node.keywords):
            owner, name, invoke = function, "", "o(*a, **k)"
        else:
            return node
        first = [owner, ast.Constant(name), _expression(f"lambda o, /, *a, **k: {invoke}")]
        return ast.Call(_expression("_dw_zones.call"), [*first, *node.args], node.keywords)

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not _may_be_on_dates(node.op, node.left, node.right):
            return node
        name = "add" if isinstance(node.op, ast.Add) else "subtract"
        return ast.Call(_expression(f"_dw_zones.{name}"), [node.left, node.right], [])

    def visit_AugAssign(self, node: ast.AugAssign) -> list[ast.stmt]:
        """Turn `x += y` into `x = x + y` if x is a datetime. For a list, the two differ."""
        self.generic_visit(node)
        is_a_slice = isinstance(node.target, ast.Subscript) and isinstance(node.target.slice, ast.Slice)
        if is_a_slice or not _may_be_on_dates(node.op, node.value):
            return [node]
        # The target is about to be used three times, so its parts are evaluated first, and once.
        first: list[ast.stmt] = []
        for part in ("value", "slice"):
            if hasattr(node.target, part):
                variable = ast.Name(f"_dw_{part}", ast.Store())
                first.append(ast.copy_location(ast.Assign([variable], getattr(node.target, part)), node))
                setattr(node.target, part, _expression(variable.id))
        target, name = ast.unparse(node.target), "add" if isinstance(node.op, ast.Add) else "subtract"
        moved = ast.Call(_expression(f"_dw_zones.{name}"), [_expression(target), node.value], [])
        assign = ast.copy_location(ast.Assign([node.target], moved), node)
        is_a_datetime = _expression(f"isinstance({target}, _dw_zones.datetime)")
        return [*first, ast.copy_location(ast.If(is_a_datetime, [assign], [node]), node)]


def _may_be_on_dates(operator: ast.operator, *operands: ast.expr) -> bool:
    literals = ast.Constant | ast.JoinedStr | ast.List | ast.Tuple
    return isinstance(operator, ast.Add | ast.Sub) and not any(
        isinstance(each, literals) for each in operands
    )
