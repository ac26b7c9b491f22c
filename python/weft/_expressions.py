"""Gives Python's own `and`, `or`, `not`, comparisons, choices and built-in functions a meaning on data."""

import ast
import builtins
import functools
import math
import operator
from collections.abc import Callable
from typing import Any

from . import _core, _loops


def is_data(value: object) -> bool:
    return isinstance(value, _core.Expr | _core.Reduction)


def _connect(settles: bool, first: Any, rest: Callable[[], Any]) -> Any:
    if is_data(first):
        return _core._short_circuit(first, rest, settles)
    return first if bool(first) == settles else rest()


def _choose(condition: Any, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    if is_data(condition):
        return _core._choose(condition, if_true, if_false)
    return if_true() if condition else if_false()


def _negate(value: Any) -> Any:
    if not is_data(value):
        return not value
    return ~value if getattr(value, "dtype", None) == _core.boolean else value == 0


def _compare(left: Any, *links: tuple[str, Callable[[], Any]]) -> Any:
    (name, later), *rest = links
    right = later()
    if name in ("In", "NotIn") and is_data(left):
        holds = functools.reduce(operator.or_, (left == each for each in right), False)
        holds = holds if name == "In" else _negate(holds)
    else:
        holds = _COMPARISONS[name](left, right)
    return _connect(False, holds, lambda: _compare(right, *rest)) if rest else holds


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **{"Eq": operator.eq, "NotEq": operator.ne, "Lt": operator.lt, "LtE": operator.le},
    **{"Gt": operator.gt, "GtE": operator.ge, "Is": operator.is_, "IsNot": operator.is_not},
    **{"In": lambda a, b: a in b, "NotIn": lambda a, b: a not in b},
}

# By the names under which rewritten expressions call them. The script adds "<call>".
HELPERS = {"<connect>": _connect, "<choose>": _choose, "<negate>": _negate, "<compare>": _compare}


def _helper(name: str, like: ast.AST, *arguments: ast.expr) -> ast.Call:
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), list(arguments), []), like)


def _later(expression: ast.expr) -> ast.expr:
    no_arguments = ast.arguments([], [], None, [], [], None, [])
    return ast.copy_location(ast.Lambda(no_arguments, expression), expression)


class Rewriter(ast.NodeTransformer):
    """Turns what Python would decide by `bool` into calls of helpers, and has each call vetted."""

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        settles = ast.Constant(isinstance(node.op, ast.Or))
        values = map(self.visit, node.values)
        return functools.reduce(lambda a, b: _helper("<connect>", node, settles, a, _later(b)), values)  # type: ignore[no-any-return]

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        self.generic_visit(node)
        return _helper("<choose>", node, node.test, _later(node.body), _later(node.orelse))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.expr:
        self.generic_visit(node)
        return _helper("<negate>", node, node.operand) if isinstance(node.op, ast.Not) else node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        pairs = zip(node.ops, node.comparators, strict=True)
        links = [
            ast.Tuple([ast.Constant(type(op).__name__), _later(right)], ast.Load()) for op, right in pairs
        ]
        return _helper("<compare>", node, node.left, *links)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        call = _helper("<call>", node, node.func, *node.args)
        call.keywords = node.keywords
        return call


def _extreme(function: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    return lambda *values: functools.reduce(function, values[0] if len(values) == 1 else values)


def _to_float(value: Any) -> Any:
    return value if getattr(value, "dtype", None) == _core.f64 else _core.f32(value)


def _to_integer(value: Any) -> Any:
    is_wide = getattr(value, "dtype", None) in (_core.i64, _core.u64, _core.u32)
    return value if is_wide else _core.i32(value)


def _of_floats(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *values: function(*(_to_float(each) if is_data(each) else each for each in values))


_SAME_IN_MATH = "sqrt exp exp2 expm1 log log1p tanh erf sin cos atan atan2 pow"

# What a function of Python's means where an argument is data.
ON_DATA: dict[Any, Callable[..., Any]] = {
    min: _extreme(_core.min),
    max: _extreme(_core.max),
    int: _to_integer,
    float: _to_float,
    bool: _core.boolean,
    round: lambda x: _to_integer(_core.round(x)),
    math.floor: lambda x: _to_integer(_core.floor(x)),
    math.ceil: lambda x: _to_integer(_core.ceil(x)),
    math.fabs: _of_floats(_core.abs),
    math.isnan: _core.is_nan,
    math.isinf: _core.is_inf,
    **{getattr(math, name): _of_floats(getattr(_core, name)) for name in _SAME_IN_MATH.split()},
}

# What it means always.
ALWAYS: dict[Any, Callable[..., Any]] = {
    range: _loops.range,
    len: lambda x: x.shape[0] if isinstance(x, _core.Tensor | _core.Array) else len(x),
    reversed: lambda x: x.__reversed__() if isinstance(x, _loops.Range) else list(reversed(x)),
}

_WITHOUT_EFFECTS = {
    getattr(builtins, name)
    for name in ("abs", "pow", "sum", "tuple", "list", "enumerate", "zip", "isinstance")
}


def has_no_effects(function: Any) -> bool:
    """Whether running it once, while recording, is as good as each time that the kernel gets there."""
    owner = getattr(function, "__self__", None)
    return (
        isinstance(function, _core.DType | _core.Reducer)
        or isinstance(owner, _loops.Range)
        or getattr(function, "__module__", None) in ("math", "weft._core", "weft._loops")
        or any(function is each for each in (*_WITHOUT_EFFECTS, *ON_DATA))
    )
