"""The inputs of each script, and the library calls that do the same job."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from bench.engines import Array, Engine, OnnxRuntime, OpenVino
from bench.operators import problems as operators
from bench.operators.peers import Returning, export

Random = np.random.Generator


@dataclass(frozen=True)
class Problem:
    name: str
    inputs: Callable[[Random], list[Array]]
    shape: tuple[int, ...]
    dtype: type = np.float32
    libraries: Callable[[list[Array], int, Path], Iterator[Engine]] = lambda *_: iter(())
    """Is given the inputs, the number of threads and a folder for models."""
    chaotic_share: float = 0
    """Of the results, where rounding changes the number of steps."""


def floats(*shapes: tuple[int, ...], low: float = -1) -> Callable[[Random], list[Array]]:
    return lambda random: [random.uniform(low, 1, shape).astype(np.float32) for shape in shapes]


def eighths(*shapes: tuple[int, ...]) -> Callable[[Random], list[Array]]:
    """Their sums are exact, so that rounding cannot decide which is the least."""
    return lambda random: [(random.integers(-64, 64, shape) / 8).astype(np.float32) for shape in shapes]


def integers(limit: int, *shapes: tuple[int, ...]) -> Callable[[Random], list[Array]]:
    return lambda random: [random.integers(0, limit, shape, np.int32) for shape in shapes]


def starts(random: Random, segments: int, length: int) -> Array:
    inner = np.sort(random.choice(np.arange(1, length), segments - 1, replace=False))
    return np.concatenate([[0], inner, [length]]).astype(np.int32)


def sparse_inputs(random: Random) -> list[Array]:
    rows = starts(random, 4096, 131072)
    columns = np.concatenate([np.sort(random.choice(4096, count, replace=False)) for count in np.diff(rows)])
    return [rows, columns.astype(np.int32), *floats((131072,), (4096, 128))(random)]


def attention(inputs: list[Array], threads: int, folder: Path) -> Iterator[Engine]:
    yield Returning("PyTorch", operators.causal_attention, list(map(torch.from_numpy, inputs)))
    model = folder / "causal_attention.onnx"
    if not model.exists():
        export(next(each for each in operators.PROBLEMS if each.name == model.stem), inputs, model)
    for engine in (OnnxRuntime, OpenVino):
        yield engine(model, {f"x{i}": each for i, each in enumerate(inputs)}, threads)


def sparse_times_dense(inputs: list[Array], *_: object) -> Iterator[Engine]:
    *parts, x = map(torch.from_numpy, inputs)
    yield Returning(
        "PyTorch", torch.matmul, [torch.sparse_csr_tensor(*parts, (4096, 4096), check_invariants=True), x]
    )


def histogram(inputs: list[Array], *_: object) -> Iterator[Engine]:
    yield Returning("NumPy", np.bincount, inputs)
    yield Returning("PyTorch", torch.bincount, [torch.from_numpy(inputs[0])])


def three_loops(inputs: list[Array], *_: object) -> Iterator[Engine]:
    yield Returning("NumPy", np.matmul, inputs)
    yield Returning("PyTorch", torch.matmul, list(map(torch.from_numpy, inputs)))


def segment_sums(inputs: list[Array], *_: object) -> Iterator[Engine]:
    yield Returning("NumPy", np.add.reduceat, [inputs[1], inputs[0][:-1].astype(np.intp)])


def cluster_sums(inputs: list[Array], *_: object) -> Iterator[Engine]:
    def by_a_product(points: torch.Tensor, centres: torch.Tensor) -> torch.Tensor:
        nearest = torch.addmm((centres * centres).sum(1), points, centres.T, alpha=-2).argmin(1)
        return torch.zeros_like(centres).index_add_(0, nearest, points)

    yield Returning("PyTorch", by_a_product, list(map(torch.from_numpy, inputs)))


def plane(_: Random) -> list[Array]:
    return [np.linspace(-2, 1, 512, dtype=np.float32), np.linspace(-1.2, 1.2, 384, dtype=np.float32)]


PROBLEMS = [
    Problem("attention", floats(*[(8, 512, 64)] * 3), (8, 512, 64), libraries=attention),
    Problem("recurrence", floats(*[(2, 1024, 512)] * 2), (2, 1024, 512)),
    Problem("sparse_times_dense", sparse_inputs, (4096, 128), libraries=sparse_times_dense),
    Problem("histogram", integers(1000, (2000000,)), (1000,), np.int32, histogram),
    Problem("three_loops", floats((384, 512), (512, 448)), (384, 448), libraries=three_loops),
    Problem("edit_distance", integers(4, (256, 100), (256, 120)), (256,), np.int32),
    Problem("escape_time", plane, (384, 512), np.int32, chaotic_share=0.001),
    Problem("gravity", floats((2048, 3), (2048,), low=0), (2048, 3)),
    Problem(
        "segment_sums",
        lambda random: [starts(random, 10000, 1000000), *floats((1000000,))(random)],
        (10000,),
        libraries=segment_sums,
    ),
    Problem("cluster_sums", eighths((20000, 16), (32, 16)), (32, 16), libraries=cluster_sums),
    Problem("viterbi", eighths((96, 96), (300, 96)), (300,), np.int32),
    Problem("diffusion", floats((256, 320)), (256, 320)),
    Problem("biquad", floats((64, 8000)), (64, 8000)),
    Problem("shortest_paths", floats((160, 160), low=0), (160, 160)),
]
