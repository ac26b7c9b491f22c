"""The words of a script that are not expressions: its ranges and its arrays."""

import builtins
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from . import _core


@dataclass(frozen=True)
class Range:
    """A loop of the kernel. Its marks get the checks that the directives of the same names do."""

    bounds: tuple[Any, Any, Any]
    marks: tuple[str, ...] = ()

    def parallel(self) -> "Range":
        return replace(self, marks=(*self.marks, "parallel"))

    def vectorize(self) -> "Range":
        return replace(self, marks=(*self.marks, "vectorize"))

    def unroll(self) -> "Range":
        return replace(self, marks=(*self.marks, "unroll"))

    def in_order(self) -> "Range":
        return replace(self, marks=(*self.marks, "in_order"))

    def __iter__(self) -> Iterator[Any]:
        """In a comprehension, Python counts."""
        return iter(builtins.range(*self.bounds))

    def __reversed__(self) -> "Range":
        begin, end, step = self.bounds
        if not (isinstance(step, int) and step == 1):
            raise _core.Error("reversed() takes a range with a step of 1; give this one a negative step")
        return replace(self, bounds=(end - 1, begin - 1, -1))


def range(first: Any, end: Any = None, step: Any = 1) -> Range:
    """In a script, Python's `range` is this."""
    return Range((0, first, step) if end is None else (first, end, step))


def const_range(*bounds: int) -> list[int]:
    """A loop over this is unrolled while recording, so its counter can index Python's lists."""
    return list(builtins.range(*bounds))


@dataclass(frozen=True)
class NewArray:
    """It becomes an array when a script assigns it to a name."""

    is_output: bool
    arguments: tuple[Any, ...]


def output(like: _core.DType | _core.Tensor, shape: Sequence[Any] = (), fill: Any = 0) -> Any:
    """A result of the script: `y = weft.output(f32, (n,))`. Given a tensor, it starts as a copy of that."""
    return NewArray(True, (like,) if isinstance(like, _core.Tensor) else (like, shape, fill))


def scratch(dtype: _core.DType, shape: Sequence[Any] = (), fill: Any = 0) -> Any:
    """An array that lasts to the end of its block."""
    return NewArray(False, (dtype, shape, fill))
