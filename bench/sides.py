"""Calls that write arrays in place, as engines for a race, and the call of an operator in a plugin."""

import ctypes
import sys
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from bench.engines import Array, require_success

CACHE_LINE = 64


def aligned(shape: tuple[int, ...], dtype: npt.DTypeLike = np.float32) -> Array:
    """Zeros that start a cache line, as Weft's and its peers' own buffers do."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    spare = np.zeros(size + CACHE_LINE, np.uint8)
    start = -spare.ctypes.data % CACHE_LINE
    return spare[start : start + size].view(dtype).reshape(shape)


@dataclass
class Side:
    version: str
    call: Callable[[], object]
    results: list[Array]

    def run(self) -> None:
        self.call()

    def outputs(self) -> list[Array]:
        return self.results


def plugin_side(
    plugin: Path,
    name: str,
    inputs: list[Array],
    outputs: list[Array],
    threads: int,
    plan: Path | None,
    constants: Collection[int] = (),
    target: str = "host",
    has_named_sizes: bool = False,
) -> Side:
    """Reached through shims/plugin_runner.cpp. The inputs that `constants` numbers may be packed ahead."""
    library = ctypes.CDLL(str(plugin.resolve()))
    library.problem_prepare.restype = ctypes.c_void_p
    ahead = (ctypes.c_void_p * len(inputs))(
        *(each.ctypes.data if i in constants else None for i, each in enumerate(inputs))
    )
    prepared = ctypes.c_void_p(
        library.problem_prepare(
            name.encode(), bytes(plan) if plan else b"", target.encode(), threads, ahead, has_named_sizes
        )
    )
    addresses = [array.ctypes.data for array in inputs + outputs]
    buffers = (ctypes.c_void_p * len(addresses))(*addresses)
    return Side("Weft", lambda: library.problem_run(prepared, buffers), outputs)


def halide_side(
    plugin: Path, name: str, inputs: list[Array], outputs: list[Array], threads: int, autoscheduler: str
) -> Side:
    """The operator through `to_halide`. Reached through shims/halide_runner.cpp."""
    library = ctypes.CDLL(str(plugin.resolve()))
    library.halide_side_prepare.restype = library.halide_side_run.restype = ctypes.c_char_p
    addresses = [array.ctypes.data for array in inputs + outputs]
    buffers = (ctypes.c_void_p * len(addresses))(*addresses)
    prepared = ctypes.c_void_p()
    require_success(
        library.halide_side_prepare(
            name.encode(), autoscheduler.encode(), threads, buffers, ctypes.byref(prepared)
        )
    )
    return Side(autoscheduler, lambda: require_success(library.halide_side_run(prepared)), outputs)


def autoscheduled_sides(
    plugin: Path, name: str, inputs: list[Array], like: list[Array], threads: int
) -> Iterator[Side]:
    """One for each of Halide's CPU autoschedulers that accepts the operator."""
    for autoscheduler in ("Adams2019", "Mullapudi2016", "Li2018"):
        try:
            yield halide_side(
                plugin,
                name,
                inputs,
                [aligned(each.shape, each.dtype) for each in like],
                threads,
                autoscheduler,
            )
        except RuntimeError as error:
            print(
                f"{name}: {autoscheduler} is left out: {str(error).strip().splitlines()[0]}", file=sys.stderr
            )
