"""The names of a function while it is recorded."""

import ast
import builtins
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from . import _core


@dataclass
class Block:
    """The body of a function, or of a loop or a branch of the kernel. What Python unrolls makes none."""

    statements: Sequence[ast.stmt]
    values: dict[str, Any] = field(default_factory=dict)


class Scopes(dict[str, Any]):
    """Serves as the globals of each expression, so that lambdas and comprehensions see the same names."""

    def __init__(self, function: Callable[..., Any], helpers: dict[str, Any]) -> None:
        super().__init__(helpers, __builtins__=builtins)
        self.function = function
        self.blocks: list[Block] = []

    def block_of(self, name: str) -> Block | None:
        return next((block for block in reversed(self.blocks) if name in block.values), None)

    def __missing__(self, name: str) -> Any:
        if block := self.block_of(name):
            value = block.values[name]
            return value.read() if isinstance(value, _core._Var) else value
        code = self.function.__code__
        if name in code.co_varnames or name in code.co_cellvars:
            frame: Any = inspect.currentframe()
            raise _core.Error(
                f"{code.co_filename}:{frame.f_back.f_lineno}: '{name}' has no value here. "
                "A name lasts to the end "
                "of the loop or branch that first sets it, so set it ahead of that"
            )
        if name in code.co_freevars:
            return (self.function.__closure__ or ())[code.co_freevars.index(name)].cell_contents
        return self.function.__globals__[name] if name in self.function.__globals__ else vars(builtins)[name]
