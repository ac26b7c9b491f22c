"""Reads a script's function, refuses what cannot be translated, and runs pieces of it at their own lines."""

import ast
import inspect
from collections.abc import Callable, Iterator, Sequence
from types import CodeType
from typing import Any, NoReturn

from . import _core

_STATEMENTS = (
    *(ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Assert, ast.Pass),
    *(ast.For, ast.While, ast.If, ast.Break, ast.Continue, ast.Return),
)
_EXPRESSIONS = {ast.NamedExpr: ":=", ast.Yield: "yield", ast.YieldFrom: "yield", ast.Await: "await"}


class Source:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.file = function.__code__.co_filename
        try:
            lines, first = inspect.getsourcelines(function)
        except OSError as error:
            raise _core.Error(f"the script '{function.__name__}' must be in a file or a notebook") from error
        # Taking the indentation away would change a string of several lines.
        is_indented = lines[0][0].isspace()
        tree: Any = ast.parse("if 1:\n" * is_indented + "".join(lines)).body[0]
        ast.increment_lineno(tree, first - 1 - is_indented)
        definition = tree.body[0] if is_indented else tree
        if not isinstance(definition, ast.FunctionDef):
            self.refuse(definition, "a script is a plain function, made with def")
        self.body = definition.body[ast.get_docstring(definition) is not None :]
        for node in walk(self.body):
            self._check(node)

    def _check(self, node: ast.AST) -> None:
        if isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS):
            self.refuse(node, f"a script cannot have `{ast.unparse(node).split()[0].rstrip(':')}`")
        if type(node) in _EXPRESSIONS:
            self.refuse(node, f"a script cannot have `{_EXPRESSIONS[type(node)]}`")
        if isinstance(node, ast.For | ast.While) and node.orelse:
            self.refuse(node.orelse[0], "a loop in a script cannot have an `else`")
        if isinstance(node, ast.Attribute | ast.Starred) and isinstance(node.ctx, ast.Store):
            self.refuse(node, "a script can assign only to names and to elements of its arrays")

    def refuse(self, node: Any, message: str) -> NoReturn:
        raise _core.Error(f"{self.file}:{node.lineno}: {message}")

    def compile(self, expression: ast.expr) -> CodeType:
        return compile(ast.fix_missing_locations(ast.Expression(expression)), self.file, "eval")

    def at(self, node: ast.AST, action: Callable[[], Any]) -> Any:
        """Weft's errors and Python's tracebacks then name that line."""
        call = ast.copy_location(ast.Call(ast.Name("action", ast.Load()), [], []), node)
        return eval(self.compile(call), {"action": action})


def walk(statements: Sequence[ast.AST]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def stores_of(name: str, statements: Sequence[ast.stmt]) -> int:
    """How many statements assign to the name. A loop's counter does not count."""
    targets = [
        target
        for node in walk(statements)
        if isinstance(node, ast.Assign | ast.AnnAssign | ast.AugAssign)
        for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
    ]
    return sum(
        isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.id == name
        for node in walk(targets)
    )


def is_always_set(name: str, statements: Sequence[ast.stmt]) -> bool:
    """Whether each way through the statements assigns to the name, or leaves them early."""
    return any(
        is_always_set(name, each.body) and is_always_set(name, each.orelse)
        if isinstance(each, ast.If)
        else isinstance(each, ast.Break | ast.Continue | ast.Return)
        or (isinstance(each, ast.Assign | ast.AnnAssign) and stores_of(name, [each]) > 0)
        for each in statements
    )
