"""Tunes five operators that have no recipe, and races the results on one thread.

The peers are Weft's default plan, a random search of equal length, the best of Halide's CPU
autoschedulers on the same definition, and for the product oneDNN's sgemm. Databases that are in --folder
already are used as they are.
"""

import argparse
import ctypes
import itertools
import os
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import halide as hl
import numpy as np

from bench.engines import Array, Engine
from bench.models import cpu_name, race
from bench.sides import Side, aligned, plugin_side

STRATEGIES = {"guided": [], "random": ["--random"]}
AUTOSCHEDULERS = ["Adams2019", "Mullapudi2016", "Li2018"]
# Halide's first index varies fastest, so these are the indices of tuning_problems.cpp in reverse.
J, I = hl.Var("j"), hl.Var("i")  # noqa: E741


def func(name: str, indices: Any, value: Any) -> Any:
    result = hl.Func(name)
    result[indices] = value
    return result


def total(name: str, indices: Any, term: Any) -> Any:
    result = func(name, indices, 0.0)
    result[indices] += term
    return result


def awkward_matmul(a: Any, b: Any) -> Any:
    k = hl.RDom([(0, 767)]).x
    return func("c", (J, I), total("sum", (J, I), a[k, I] * b[J, k])[J, I])


def stencil_chain(image: Any) -> Any:
    for step in "123":
        across = func("across" + step, (J, I), image[J, I] + image[J + 1, I] * 2 + image[J + 2, I])
        image = func("down" + step, (J, I), (across[J, I] + across[J, I + 1] * 2 + across[J, I + 2]) * 0.0625)
    return image


def pairwise_distances(a: Any, b: Any) -> Any:
    k = hl.RDom([(0, 96)]).x
    gap = a[k, I] - b[k, J]
    return func("distances", (J, I), hl.sqrt(total("squares", (J, I), gap * gap)[J, I]))


def normalize_rows(x: Any) -> Any:
    k = hl.RDom([(0, 1000)]).x
    mean = total("total", I, x[k, I])[I] * hl.f32(0.001)
    squares = total("squares", I, (x[k, I] - mean) * (x[k, I] - mean))
    scale = func("scale", I, 1 / hl.sqrt(squares[I] * hl.f32(0.001) + hl.f32(1e-5)))
    return func("y", (J, I), (x[J, I] - mean) * scale[I])


@dataclass(frozen=True)
class Problem:
    name: str
    inputs: list[tuple[int, ...]]
    outputs: list[tuple[int, ...]]
    in_halide: Callable[..., Any] | None = None


PROBLEMS = [
    Problem("awkward_matmul", [(509, 767), (767, 1021)], [(509, 1021)], awkward_matmul),
    Problem("stencil_chain", [(1542, 2054)], [(1536, 2048)], stencil_chain),
    Problem("pairwise_distances", [(1000, 96), (1200, 96)], [(1000, 1200)], pairwise_distances),
    Problem("normalize_rows", [(512, 1000)], [(512, 1000)], normalize_rows),
    Problem("nearest_centre", [(3, 20000), (50, 3)], [(20000,), (20000,)]),
]


def weft_side(plugin: Path, problem: Problem, inputs: list[Array], database: Path | None) -> Side:
    return plugin_side(plugin, problem.name, inputs, list(map(aligned, problem.outputs)), 1, database)


def halide_side(
    autoscheduler: str, define: Callable[..., Any], inputs: list[Array], shape: tuple[int, ...]
) -> Side:
    hl.load_plugin(str(next(Path(hl.install_dir()).glob(f"lib*/libautoschedule_{autoscheduler.lower()}.so"))))
    parameters = [hl.ImageParam(hl.Float(32), array.ndim, f"input{i}") for i, array in enumerate(inputs)]
    result = define(*parameters)
    result.set_estimates([(0, extent) for extent in reversed(shape)])
    for parameter, extents in zip(
        [*parameters, result.output_buffer()], [*map(np.shape, inputs), shape], strict=True
    ):
        stride = 1
        for axis, extent in enumerate(reversed(extents)):
            parameter.dim(axis).set_bounds(0, extent).set_stride(stride).set_estimate(0, extent)
            stride *= extent
    pipeline = hl.Pipeline(result)
    target = hl.get_jit_target_from_environment()
    pipeline.apply_autoscheduler(target, hl.AutoschedulerParams(autoscheduler, {"parallelism": "1"}))
    compiled = pipeline.compile_to_callable(parameters, target)
    output = aligned(shape)
    buffers = [hl.Buffer(array) for array in [*inputs, output]]
    return Side(autoscheduler, lambda: compiled(*buffers), [output])


def onednn_side(library: Path, a: Array, b: Array) -> Side:
    sgemm = ctypes.CDLL(str(library)).dnnl_sgemm
    c = aligned((a.shape[0], b.shape[1]))
    m, n, k = map(ctypes.c_int64, (*c.shape, a.shape[1]))
    plain, one, zero = ctypes.c_char(b"N"), ctypes.c_float(1), ctypes.c_float(0)
    return Side(
        "oneDNN", lambda: sgemm(plain, plain, m, n, k, one, a.ctypes, k, b.ctypes, n, zero, c.ctypes, n), [c]
    )


def search(arguments: argparse.Namespace, problem: Problem, seed: int) -> dict[str, Path]:
    """The databases of both strategies. They search side by side, so a slow spell hits both."""
    databases = {name: arguments.folder / f"{problem.name}.{name}.{seed}.jsonl" for name in STRATEGIES}
    common = [arguments.weft, "tune", "--plugin", arguments.plugin, "--op", problem.name, "--threads", "1"]
    common += ["--seconds", str(arguments.seconds), "--seed", str(seed)]
    commands = [
        [*common, "--db", path, *STRATEGIES[name]] for name, path in databases.items() if not path.exists()
    ]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda command: subprocess.run(command, check=True, capture_output=True), commands))
    return databases


def measure(arguments: argparse.Namespace, problem: Problem, seed: int) -> tuple[float, dict[str, float]]:
    """The tuned kernel's milliseconds, and each peer's time over that."""
    inputs = [aligned(shape) for shape in problem.inputs]
    for array in inputs:
        array[...] = np.random.default_rng(array.size).uniform(-1, 1, array.shape)
    sides: dict[str, Engine] = {
        name: weft_side(arguments.plugin, problem, inputs, database)
        for name, database in search(arguments, problem, seed).items()
    }
    sides["default"] = weft_side(arguments.plugin, problem, inputs, None)
    if problem.in_halide:
        sides |= {
            name: halide_side(name, problem.in_halide, inputs, problem.outputs[0]) for name in AUTOSCHEDULERS
        }
    if problem.name == "awkward_matmul" and arguments.onednn.exists():
        sides["oneDNN"] = onednn_side(arguments.onednn, *inputs)
    for side in sides.values():
        side.run()
        np.testing.assert_allclose(
            side.outputs()[0], sides["guided"].outputs()[0], atol=1e-3, err_msg=side.version
        )
    seconds = race(list(sides.values()), 2)
    ratios = dict(zip(sides, np.median(seconds / seconds[:, :1], axis=0).tolist(), strict=True))
    if problem.in_halide:
        ratios["Halide"] = min(ratios[name] for name in AUTOSCHEDULERS)
    return 1000 * float(np.median(seconds[:, 0])), ratios


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench tuning", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(problem.name for problem in PROBLEMS)}")
    parser.add_argument("--seconds", type=float, default=60, help="for each search")
    parser.add_argument("--seeds", type=int, default=1, help="how many times to search for each operator")
    parser.add_argument("--folder", type=Path, default=Path("build/tuning"))
    parser.add_argument("--weft", type=Path, default=Path("build/bin/weft"))
    parser.add_argument("--plugin", type=Path, default=Path("build/lib/libtuning_problems.so"))
    parser.add_argument("--onednn", type=Path, default=Path(".deps/onednn/lib/libdnnl.so"))
    arguments = parser.parse_args()
    problems = [problem for problem in PROBLEMS if problem.name in arguments.names or not arguments.names]
    if len(problems) < len(set(arguments.names)):
        parser.error(f"there is no such operator among {arguments.names}")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(HL_NUM_THREADS="1", OMP_NUM_THREADS="1")

    peers = ["default", "random", "Halide", "oneDNN"]
    print(f"{'peer / tuned':20}{'tuned ms':>10}" + "".join(f"{peer:>9}" for peer in peers))
    logarithms: dict[str, list[float]] = {peer: [] for peer in peers}
    for seed, problem in itertools.product(range(arguments.seeds), problems):
        milliseconds, ratios = measure(arguments, problem, seed)
        cells = "".join(f"{ratios[peer]:9.2f}" if peer in ratios else " " * 9 for peer in peers)
        print(f"{problem.name:20}{milliseconds:10.3f}{cells}", flush=True)
        for peer in ratios.keys() & logarithms.keys():
            logarithms[peer].append(np.log(ratios[peer]))
    means = "".join(
        f"{np.exp(np.mean(values)):9.2f}" if values else " " * 9 for values in logarithms.values()
    )
    print(f"{'geometric mean':30}{means}\n{cpu_name()}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
