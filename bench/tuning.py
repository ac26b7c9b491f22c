"""Tunes five operators that have no recipe, and races the results on one thread.

The peers are Weft's default plan, a random search of equal length, the best of Halide's CPU
autoschedulers through `to_halide`, and for the product oneDNN's sgemm. Databases that are in --folder
already are used as they are.
"""

import argparse
import ctypes
import itertools
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.engines import Array, Engine
from bench.models import cpu_name, race
from bench.sides import Side, aligned, autoscheduled_sides, plugin_side

STRATEGIES = {"guided": [], "random": ["--random"]}


@dataclass(frozen=True)
class Problem:
    name: str
    inputs: list[tuple[int, ...]]
    outputs: list[tuple[int, ...]]


PROBLEMS = [
    Problem("awkward_matmul", [(509, 767), (767, 1021)], [(509, 1021)]),
    Problem("stencil_chain", [(1542, 2054)], [(1536, 2048)]),
    Problem("pairwise_distances", [(1000, 96), (1200, 96)], [(1000, 1200)]),
    Problem("normalize_rows", [(512, 1000)], [(512, 1000)]),
    Problem("nearest_centre", [(3, 20000), (50, 3)], [(20000,), (20000,)]),
]


def weft_side(plugin: Path, problem: Problem, inputs: list[Array], database: Path | None) -> Side:
    return plugin_side(plugin, problem.name, inputs, list(map(aligned, problem.outputs)), 1, database)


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
    autoscheduled = {
        side.version: side
        for side in autoscheduled_sides(arguments.plugin, problem.name, inputs, sides["default"].outputs(), 1)
    }
    sides |= autoscheduled
    if problem.name == "awkward_matmul" and arguments.onednn.exists():
        sides["oneDNN"] = onednn_side(arguments.onednn, *inputs)
    for side in sides.values():
        side.run()
        np.testing.assert_allclose(
            side.outputs()[0], sides["guided"].outputs()[0], atol=1e-3, err_msg=side.version
        )
    seconds = race(list(sides.values()), 2)
    ratios = dict(zip(sides, np.median(seconds / seconds[:, :1], axis=0).tolist(), strict=True))
    if autoscheduled:
        ratios["Halide"] = min(ratios[name] for name in autoscheduled)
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
    os.environ.update(OMP_NUM_THREADS="1")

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
