"""Sets up each peer that can do a problem."""

import ctypes
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch

from bench.engines import Array, Engine, OnnxRuntime, OpenVino
from bench.operators.problems import Problem
from bench.sides import Side, aligned


class Returning:
    """A function that makes its own results."""

    def __init__(self, version: str, function: Callable[..., Any], inputs: list[Any]) -> None:
        self.version = version
        self._call = partial(function, *inputs)

    def run(self) -> None:
        self._call()

    def outputs(self) -> list[Array]:
        results = self._call()
        return [np.asarray(each) for each in (results if isinstance(results, tuple) else [results])]


def expected_results(problem: Problem, inputs: list[Array]) -> list[Array]:
    wide = [
        torch.from_numpy(each.astype(np.float64) if each.dtype == np.float32 else each) for each in inputs
    ]
    return Returning("float64", problem.in_torch, wide).outputs()


def export(problem: Problem, inputs: list[Array], path: Path) -> None:
    """The inputs that are no weights are "x0", "x1", ..., and come first."""
    count = sum(not each.is_weight for each in problem.inputs)
    tensors = list(map(torch.from_numpy, inputs))

    class Module(torch.nn.Module):  # type: ignore[misc, unused-ignore]
        def forward(self, *arguments: Any) -> Any:
            return problem.in_torch(*arguments, *tensors[count:])

    if problem.in_onnx:
        onnx.save(problem.in_onnx(*inputs), path)
    else:
        names = [f"x{i}" for i in range(count)]
        torch.onnx.export(
            Module().eval(),
            tuple(tensors[:count]),
            path,
            input_names=names,
            external_data=False,
            verbose=False,
        )


def native_sides(name: str, inputs: list[Array], expected: list[Array], folder: Path) -> Iterator[Side]:
    for version, file in [("plain C++", "libplain_operators.so"), ("oneDNN", "libonednn_operators.so")]:
        if not (folder / file).exists() or not hasattr(
            library := ctypes.CDLL(str(folder.resolve() / file)), name
        ):
            continue
        outputs = [aligned(each.shape) for each in expected]
        function, addresses = library[name], [each.ctypes for each in inputs + outputs]
        if version == "oneDNN":
            function.restype = ctypes.c_void_p
            yield Side(version, partial(library.run, ctypes.c_void_p(function(*addresses))), outputs)
        else:
            yield Side(version, partial(function, *addresses), outputs)


def peers_for(
    problem: Problem, inputs: list[Array], expected: list[Array], threads: int, models: Path, libraries: Path
) -> Iterator[Engine]:
    yield Returning("PyTorch", problem.in_torch, list(map(torch.from_numpy, inputs)))
    if problem.in_numpy:
        yield Returning("NumPy", problem.in_numpy, inputs)
    yield from native_sides(problem.name, inputs, expected, libraries)
    model = models / f"{problem.name}.onnx"
    feeds = {f"x{i}": inputs[i] for i, each in enumerate(problem.inputs) if not each.is_weight}
    for engine in (OnnxRuntime, OpenVino):
        try:
            if not model.exists():
                export(problem, inputs, model)
            yield engine(model, feeds, threads)
        except Exception as error:
            print(f"{problem.name}: {engine.__name__} cannot load it: {str(error)[:200]!r}", file=sys.stderr)


def compiled_by_torch(problem: Problem, inputs: list[Array]) -> Engine:
    # Its kernels are made for the number of threads at the time.
    torch.compiler.reset()
    return Returning("torch.compile", torch.compile(problem.in_torch), list(map(torch.from_numpy, inputs)))
