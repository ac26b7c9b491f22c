"""`@weft.script`: walks a function's statements, and records each as a statement of a kernel."""

import ast
import copy
import functools
import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from . import _core
from ._expressions import ALWAYS, HELPERS, ON_DATA, Rewriter, has_no_effects, is_data
from ._loops import NewArray, Range
from ._scopes import Block, Scopes
from ._source import Source, is_always_set, stores_of, walk

_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    **{ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv},
    **{ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod, ast.Pow: operator.pow},
    **{ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.BitXor: operator.xor},
    **{ast.LShift: operator.lshift, ast.RShift: operator.rshift, ast.MatMult: operator.matmul},
}
# A variable that starts as a plain number takes any later one of these that it is given.
_WIDENING = [_core.i32, _core.i64, _core.f32, _core.f64]


class script:
    """A function with plain loops and branches. A call gives a tensor for each array it returns."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.source = Source(function)
        functools.update_wrapper(self, function)

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        types: _Types = {}
        returned: list[Any] = []

        def body(s: _core._Script) -> list[_core.Array]:
            returned[:] = [_Walk(self, s, types, is_called=False).run(arguments, keywords)]
            arrays = list(returned[0]) if isinstance(returned[0], tuple | list) else returned
            if not all(isinstance(each, _core.Array) for each in arrays):
                self.source.refuse(
                    self.source.body[-1], "a script must return the arrays that weft.output made"
                )
            return arrays

        while True:
            try:
                tensors = _core._record(self.function.__name__, body)
            except _TypeFound:
                continue
            return tuple(tensors) if isinstance(returned[0], tuple | list) else tensors[0]


# What has been learnt of each variable, by the statement ahead of which it is declared and by its name.
_Types = dict[tuple[ast.AST, str], _core.DType]


class _TypeFound(Exception):
    """Recording starts again, since a variable needs another type or an earlier place."""


class _Leave(Exception):
    """Python itself takes this `break`, `continue` or `return`."""

    def __init__(self, node: ast.stmt, value: Any = None) -> None:
        self.node, self.value = node, value


def _is_number(value: object) -> bool:
    return is_data(value) or isinstance(value, int | float | np.number | np.bool_)


def _type_of(value: Any, of_floats: _core.DType = _core.f32) -> _core.DType:
    if isinstance(value, _core.Expr):
        return value.dtype
    if isinstance(value, bool | np.bool_):
        return _core.boolean
    if isinstance(value, int | np.integer):
        return _core.i32 if -(2**31) <= value < 2**31 else _core.i64
    return of_floats


class _Walk:
    def __init__(self, source: script, s: _core._Script, types: _Types, is_called: bool) -> None:
        self.function, self.source = source.function, source.source
        self.s, self.types, self.is_called = s, types, is_called
        self.names = Scopes(self.function, {**HELPERS, "<call>": self.call})
        self.node: ast.stmt = self.source.body[0]
        self.has_early_return = any(
            isinstance(each, ast.Return) and each is not self.source.body[-1]
            for each in walk(self.source.body)
        )
        # For each loop around the statement: the block that Python unrolls it in, or None.
        self.loops: list[Block | None] = []
        self.branches: list[ast.If] = []
        self.float_type = _core.f32
        # The variables that may still widen.
        self.open_types: dict[_core._Var, tuple[ast.AST, str]] = {}
        self.returned_early: list[tuple[ast.Return, Any]] = []

    def run(self, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        bound = inspect.signature(self.function).bind(*arguments, **keywords)
        bound.apply_defaults()
        self.names.blocks.append(Block(self.source.body, dict(bound.arguments)))
        if any(getattr(each, "dtype", None) is _core.f64 for each in bound.arguments.values()):
            self.float_type = _core.f64
        for name, value in bound.arguments.items():
            if _is_number(value) and stores_of(name, self.source.body) > 0:
                self.declare(self.node, name, value)
        result = None
        try:
            self.statements(self.source.body)
        except _Leave as leave:
            result = leave.value
        for node, value in self.returned_early:
            mine, last = (each if isinstance(each, tuple | list) else [each] for each in (value, result))
            if len(mine) != len(last) or any(a is not b for a, b in zip(mine, last, strict=True)):
                self.source.refuse(node, "an early return must give the same arrays as the last one")
        return result

    def refuse(self, message: str) -> Any:
        self.source.refuse(self.node, message)

    def evaluate(self, expression: ast.expr) -> Any:
        return eval(self.source.compile(Rewriter().visit(copy.deepcopy(expression))), self.names)

    def call(self, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
        if isinstance(function, script):
            return self.call_script(function, arguments, keywords)
        if any(function is each for each in ALWAYS):
            return ALWAYS[function](*arguments, **keywords)
        if not has_no_effects(function):
            name = getattr(function, "__name__", repr(function))
            self.refuse(
                f"a script cannot call '{name}', which would run once and not in the kernel. "
                "Call it outside, or make it a @weft.script"
            )
        if function in (min, max) and len(arguments) == 1:
            arguments = tuple(arguments[0])
            if len(arguments) == 1:
                return arguments[0]
        is_on_data = any(map(is_data, arguments)) and any(function is each for each in ON_DATA)
        return (ON_DATA[function] if is_on_data else function)(*arguments, **keywords)

    def call_script(self, called: script, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        inner = _Walk(called, self.s, self.types, is_called=True)
        if not inner.has_early_return:
            return inner.run(arguments, keywords)
        results: list[Any] = []
        inner.is_called = False
        self.s.call(lambda: results.append(inner.run(arguments, keywords)))
        return results[0]

    def statements(self, statements: Sequence[ast.stmt]) -> None:
        for node in statements:
            outer, self.node = self.node, node
            self.source.at(node, functools.partial(getattr(self, f"on_{type(node).__name__}"), node))
            self.node = outer

    def in_block(self, statements: Sequence[ast.stmt], **values: Any) -> None:
        self.names.blocks.append(Block(statements, values))
        try:
            self.statements(statements)
        finally:
            self.names.blocks.pop()

    @contextmanager
    def inside(self, stack: list[Any], item: Any) -> Iterator[None]:
        stack.append(item)
        try:
            yield
        finally:
            stack.pop()

    def declare(self, place: ast.AST, name: str, value: Any) -> None:
        variable = self.s.var(name, self.types.get((place, name), _type_of(value, self.float_type)), value)
        self.names.blocks[-1].values[name] = variable
        if not is_data(value):
            self.open_types[variable] = (place, name)

    def widen(self, variable: _core._Var, value: Any) -> None:
        wanted = _type_of(value, self.float_type)
        is_wider = wanted in _WIDENING and variable.dtype in _WIDENING[: _WIDENING.index(wanted)]
        if variable in self.open_types and is_wider:
            self.types[self.open_types[variable]] = wanted
            raise _TypeFound

    def as_value(self, value: Any) -> Any:
        """A reduction is computed here, once."""
        if not isinstance(value, _core.Reduction):
            return value
        results = self.s.reduce(value)
        return results[0] if len(results) == 1 else tuple(results)

    def bind(self, name: str, value: Any) -> None:
        owner, block = self.names.block_of(name), self.names.blocks[-1]
        if owner and isinstance(variable := owner.values[name], _core._Var):
            if not _is_number(value):
                self.refuse(f"'{name}' is a number, and cannot become anything else")
            self.widen(variable, value)
            variable.write(value)
        elif owner and owner is not block:
            self.refuse(
                f"'{name}' cannot be given another value inside this loop or branch; "
                "only a variable for a number can"
            )
        elif isinstance(value, NewArray):
            is_copy = len(value.arguments) == 1
            if value.is_output and self.is_called and is_copy:
                self.refuse("a script that another calls cannot start an output as a copy")
            make: Any = self.s.output if value.is_output and not self.is_called else self.s.scratch
            block.values[name] = make(name, *value.arguments)
        elif not _is_number(value):
            block.values[name] = value
        elif branch := self.branch_that_gives(name):
            self.types[branch, name] = _type_of(value, self.float_type)
            raise _TypeFound
        elif stores_of(name, block.statements) > 1:
            self.declare(self.node, name, value)
        else:
            block.values[name] = self.s.let(name, value) if is_data(value) else value

    def branch_that_gives(self, name: str) -> ast.If | None:
        """The innermost `if` of the kernel, should all its arms set the name for what comes after it."""
        statements = self.names.blocks[-1].statements
        for branch in reversed(self.branches):
            if statements is not branch.body and statements is not branch.orelse:
                break
            end = branch.end_lineno or 0
            uses = [
                each
                for each in walk(self.source.body)
                if isinstance(each, ast.Name) and each.id == name and each.lineno > end
            ]
            if uses and is_always_set(name, [branch]) and (branch, name) not in self.types:
                return self.outermost_giver(branch, name)
        return None

    def outermost_giver(self, branch: ast.If, name: str) -> ast.If:
        for outer in reversed(self.branches[: self.branches.index(branch)]):
            if branch not in (*outer.body, *outer.orelse) or not is_always_set(name, [outer]):
                break
            branch = outer
        return branch

    def assign(self, target: ast.expr, value: Any) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, value)
        elif isinstance(target, ast.Tuple | ast.List):
            values = list(value)
            if len(values) != len(target.elts):
                self.refuse(f"{len(values)} values cannot be given to {len(target.elts)} names")
            for each, part in zip(target.elts, values, strict=True):
                self.assign(each, self.as_value(part))
        else:
            array, indices = self.element(target)
            array._store(indices, value)

    def element(self, target: Any) -> tuple[_core.Array, Any]:
        array = self.evaluate(target.value)
        if not isinstance(array, _core.Array):
            self.refuse(
                f"a script can store only to its outputs and its scratch, "
                f"unlike '{ast.unparse(target.value)}'"
            )
        return array, self.evaluate(ast.Tuple([target.slice], ast.Load()))[0]

    def on_Assign(self, node: ast.Assign) -> None:
        value = self.as_value(self.evaluate(node.value))
        if isinstance(value, NewArray) and len(node.targets) > 1:
            self.refuse("a new array takes one name")
        for target in node.targets:
            self.assign(target, value)

    def on_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self.assign(node.target, self.as_value(self.evaluate(node.value)))

    def on_AugAssign(self, node: ast.AugAssign) -> None:
        operation = _OPERATORS[type(node.op)]
        if not isinstance(node.target, ast.Name):
            array, indices = self.element(node.target)
            array._store(indices, operation(array[indices], self.as_value(self.evaluate(node.value))))
            return
        name = node.target.id
        before = self.evaluate(ast.copy_location(ast.Name(name, ast.Load()), node))
        value = self.as_value(self.evaluate(node.value))
        if (owner := self.names.block_of(name)) and isinstance(owner.values[name], _core._Var):
            self.widen(owner.values[name], value)
        self.bind(name, operation(before, value))

    def on_Expr(self, node: ast.Expr) -> None:
        result = self.evaluate(node.value)
        if not isinstance(node.value, ast.Call | ast.Constant) or isinstance(result, NewArray):
            self.refuse("this does nothing; assign it to a name or to an element")

    def on_Pass(self, node: ast.Pass) -> None:
        pass

    def on_Assert(self, node: ast.Assert) -> None:
        text = ""
        values: list[Any] = []
        message = node.msg or ast.Constant(f"{ast.unparse(node.test)} does not hold")
        for part in message.values if isinstance(message, ast.JoinedStr) else [message]:
            value = self.evaluate(part.value if isinstance(part, ast.FormattedValue) else part)
            text += f"{{{len(values)}}}" if is_data(value) else str(value).replace("{", "{{")
            values += [value] if is_data(value) else []
        condition = self.evaluate(node.test)
        self.s.require(condition if is_data(condition) else bool(condition), text, values)

    def on_If(self, node: ast.If) -> None:
        condition = self.evaluate(node.test)
        if not is_data(condition):
            self.statements(node.body if condition else node.orelse)
            return
        for place, name in self.types:
            if place is node and not self.names.block_of(name):
                self.declare(node, name, False if self.types[node, name] == _core.boolean else 0)
        with self.inside(self.branches, node):
            otherwise = functools.partial(self.in_block, node.orelse) if node.orelse else None
            self.s.when(condition, lambda: self.in_block(node.body), otherwise)

    def on_While(self, node: ast.While) -> None:
        def condition() -> Any:
            value = self.evaluate(node.test)
            return value if is_data(value) else bool(value)

        with self.inside(self.loops, None):
            self.s.loop_while(condition, lambda: self.in_block(node.body))

    def on_For(self, node: ast.For) -> None:
        items = self.evaluate(node.iter)
        if not isinstance(items, Range):
            self.unroll(node, items)
            return
        if not isinstance(node.target, ast.Name):
            self.refuse("a loop over a range has one counter")
        name = ast.unparse(node.target)
        if self.names.block_of(name) or stores_of(name, node.body):
            self.refuse(f"the counter '{name}' needs a name that nothing else here sets")
        with self.inside(self.loops, None):
            self.s.counted_loop(
                name, items.bounds, items.marks, lambda counter: self.in_block(node.body, **{name: counter})
            )

    def unroll(self, node: ast.For, items: Any) -> None:
        for item in items:
            try:
                with self.inside(self.loops, self.names.blocks[-1]):
                    self.assign(node.target, item)
                    self.statements(node.body)
            except _Leave as leave:
                if isinstance(leave.node, ast.Return):
                    raise
                if isinstance(leave.node, ast.Break):
                    break

    def on_Break(self, node: ast.Break | ast.Continue) -> None:
        if self.loops[-1] is None:
            self.s.break_loop() if isinstance(node, ast.Break) else self.s.continue_loop()
        elif self.loops[-1] is self.names.blocks[-1]:
            raise _Leave(node)
        else:
            self.refuse("data cannot leave a loop that Python unrolls; loop over a range")

    on_Continue = on_Break

    def on_Return(self, node: ast.Return) -> None:
        value = self.evaluate(node.value) if node.value else None
        if len(self.names.blocks) == 1:
            raise _Leave(node, value)
        self.returned_early.append((node, value))
        self.s.stop()
