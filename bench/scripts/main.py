"""Times scripts that have no schedule beside the same loops in C++ and Numba, and beside libraries.

Each result is first checked against the loops in float64. A ratio is the other side's time over Weft's.
"""

import argparse
import ctypes
import sys
import time
from functools import partial
from pathlib import Path

import numba
import numpy as np
import threadpoolctl
import torch

from bench.engines import Array, Engine
from bench.models import TOLERANCE, cpu_name, race
from bench.scripts import loops
from bench.scripts.problems import PROBLEMS, Problem
from bench.sides import Side, aligned, plugin_side


def inputs_of(problem: Problem) -> list[Array]:
    inputs = []
    for values in problem.inputs(np.random.default_rng(0)):
        inputs.append(aligned(values.shape, values.dtype))
        inputs[-1][...] = values
    return inputs


def expected_result(problem: Problem, inputs: list[Array]) -> Array:
    arrays = [*inputs, np.zeros(problem.shape, problem.dtype)]
    wide = [each.astype(np.float64) if each.dtype == np.float32 else each for each in arrays]
    numba.njit(getattr(loops, problem.name))(*wide)
    return wide[-1]


def check(side: Engine, problem: Problem, expected: Array) -> None:
    side.run()
    wrong = ~(np.abs(side.outputs()[0] - expected) <= TOLERANCE * np.abs(expected).max())
    if wrong.mean() > problem.chaotic_share:
        raise RuntimeError(f"{problem.name}: {side.version} has {wrong.sum()} wrong results")


def measure(arguments: argparse.Namespace, problem: Problem, threads: int) -> float:
    inputs = inputs_of(problem)
    ours, plain, jitted = ([aligned(problem.shape, problem.dtype)] for _ in range(3))
    start = time.perf_counter()
    plugin = arguments.build / "lib/libscript_definitions.so"
    weft = plugin_side(plugin, problem.name, inputs, ours, threads, arguments.plan, target=arguments.target)
    compile_seconds = time.perf_counter() - start
    in_cpp = ctypes.CDLL(str((arguments.build / "lib/libplain_scripts.so").resolve()))[problem.name]
    in_numba = numba.njit(
        getattr(loops, problem.name), fastmath=True, error_model="numpy", parallel=threads > 1
    )
    sides: list[Engine] = [
        weft,
        Side("C++", partial(in_cpp, *(each.ctypes for each in inputs + plain)), plain),
        Side("Numba", partial(in_numba, *inputs, *jitted), jitted),
        *problem.libraries(inputs, threads, arguments.folder),
    ]
    threadpoolctl.threadpool_limits(threads)
    expected = expected_result(problem, inputs)
    for side in sides:
        check(side, problem, expected)

    seconds = race(sides, arguments.seconds)
    ratios = np.median(seconds / seconds[:, :1], axis=0).tolist()
    libraries = ", ".join(
        f"{side.version} {ratio:.2f}" for side, ratio in zip(sides[3:], ratios[3:], strict=True)
    )
    times = f"{compile_seconds:10.2f}{1000 * np.median(seconds[:, 0]):10.3f}"
    cells = "".join(f"{ratio:9.2f}" for ratio in (min(ratios[1:]), *ratios[1:3]))
    print(f"{problem.name:20}{threads:8}{times}{cells}  {libraries}", flush=True)
    return float(min(ratios[1:]))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench scripts", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(problem.name for problem in PROBLEMS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.5, help="time spent racing, for each row")
    parser.add_argument("--plan", type=Path, help="a schedule (.json) or a tuning database, for Weft")
    parser.add_argument("--target", default="host", help="for Weft alone, such as avx2")
    parser.add_argument("--folder", type=Path, default=Path("build/operators-bench"))
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    problems = [problem for problem in PROBLEMS if problem.name in arguments.names or not arguments.names]
    if len(problems) < len(set(arguments.names)):
        parser.error(f"there is no such script among {arguments.names}")
    arguments.folder.mkdir(parents=True, exist_ok=True)

    header = "".join(column.rjust(9) for column in ("fastest", "C++", "Numba"))
    print(f"{'script':20}{'threads':>8}{'compile s':>10}{'Weft ms':>10}{header}  libraries")
    for threads in arguments.threads:
        torch.set_num_threads(threads)
        numba.set_num_threads(threads)
        ratios = [measure(arguments, problem, threads) for problem in problems]
        print(f"{'geometric mean':20}{threads:8}{'':20}{np.exp(np.mean(np.log(ratios))):9.2f}")
    print(cpu_name())
    return 0


if __name__ == "__main__":
    sys.exit(main())
