"""Times operators that have no schedule beside the fastest peer that can do each.

The peers are ONNX Runtime, OpenVINO, oneDNN, PyTorch, NumPy and plain C++. The column for Halide has the
best of its autoschedulers, through `to_halide`. Each result is first checked
against PyTorch in float64. A ratio is the other side's time over that of Weft's default plan. Models and
tuning databases that are in --folder already are used as they are.
"""

import argparse
import subprocess
import sys
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity
from pathlib import Path

import numpy as np
import threadpoolctl
import torch

from bench.engines import Array, Engine
from bench.models import check, cpu_name, race, time_burst
from bench.operators.peers import compiled_by_torch, expected_results, peers_for
from bench.operators.problems import PROBLEMS, Problem
from bench.sides import aligned, autoscheduled_sides, plugin_side

# A peer that is this much slower than another in a first look stays out of the race.
HOPELESS = 1.6
COLUMNS = ["fastest peer", "torch.compile", "Halide", "tuned"]


def inputs_of(problem: Problem) -> list[Array]:
    random = np.random.default_rng(0)
    inputs = [aligned(each.shape, each.dtype) for each in problem.inputs]
    for array, each in zip(inputs, problem.inputs, strict=True):
        array[...] = random.uniform(each.low, each.high, each.shape)
    return inputs


def database_of(arguments: argparse.Namespace, problem: Problem, threads: int) -> Path:
    return Path(arguments.folder / f"{problem.name}.{threads}.jsonl")


def tune(arguments: argparse.Namespace, problems: list[Problem], threads: int) -> None:
    def search(problem: Problem) -> None:
        database = database_of(arguments, problem, threads)
        command = [arguments.build / "bin/weft", "tune", "--plugin", arguments.plugin, "--op", problem.name]
        command += ["--threads", str(threads), "--seconds", str(arguments.tune), "--db", database]
        command += ["--target", arguments.target]
        if not database.exists():
            subprocess.run(command, check=True, capture_output=True)

    with ThreadPoolExecutor(max(len(sched_getaffinity(0)) // threads, 1)) as pool:
        list(pool.map(search, problems))


def is_right(peer: Engine, name: str, expected: list[Array]) -> bool:
    try:
        check(peer, expected)
    except RuntimeError as error:
        print(f"{name}: left out, since {error}", file=sys.stderr)
        return False
    return True


def contenders(peers: list[Engine], name: str, expected: list[Array]) -> list[Engine]:
    right = [peer for peer in peers if is_right(peer, name, expected)]
    times = [min(time_burst(peer), time_burst(peer)) for peer in right]
    return [peer for peer, seconds in zip(right, times, strict=True) if seconds <= HOPELESS * min(times)]


def measure(arguments: argparse.Namespace, problem: Problem, threads: int) -> dict[str, float]:
    inputs = inputs_of(problem)
    expected = expected_results(problem, inputs)

    def weft(database: Path | None) -> Engine:
        outputs = [aligned(each.shape) for each in expected]
        weights = [i for i, each in enumerate(problem.inputs) if each.is_weight and arguments.pack_weights]
        return plugin_side(
            arguments.plugin, problem.name, inputs, outputs, threads, database, weights, arguments.target
        )

    start = time.perf_counter()
    sides = {"default": weft(None)}
    compile_seconds = time.perf_counter() - start
    if (database := database_of(arguments, problem, threads)).exists():
        sides["tuned"] = weft(database)
    for side in sides.values():
        check(side, expected)
    if arguments.torch_compile:
        compiled = compiled_by_torch(problem, inputs)
        if is_right(compiled, problem.name, expected):
            sides["torch.compile"] = compiled
    peers = list(peers_for(problem, inputs, expected, threads, arguments.folder, arguments.build / "lib"))
    racing = {peer.version: peer for peer in contenders(peers, problem.name, expected)}
    sides |= racing
    autoscheduled = []
    if arguments.halide:
        found = autoscheduled_sides(
            arguments.plugin, problem.name, inputs, sides["default"].outputs(), threads
        )
        autoscheduled = contenders([*found], problem.name, expected)
        sides |= {side.version: side for side in autoscheduled}

    seconds = race(list(sides.values()), arguments.seconds)
    ratios = dict(zip(sides, np.median(seconds / seconds[:, :1], axis=0).tolist(), strict=True))
    fastest = min(racing, key=ratios.__getitem__)
    ratios["fastest peer"] = ratios[fastest]
    if autoscheduled:
        best = min((side.version for side in autoscheduled), key=ratios.__getitem__)
        ratios["Halide"] = ratios[best]
        fastest += f"; {best}"
    times = f"{compile_seconds:10.2f}{1000 * np.median(seconds[:, 0]):10.3f}"
    print(f"{problem.name:20}{threads:8}{times}{cells(ratios)}  {fastest}", flush=True)
    return ratios


def cells(ratios: dict[str, float]) -> str:
    return "".join(f"{ratios[column]:15.2f}" if column in ratios else " " * 15 for column in COLUMNS)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench operators", description=__doc__)
    parser.add_argument("names", nargs="*", help=f"any of: {', '.join(problem.name for problem in PROBLEMS)}")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=2, help="time spent racing, for each row")
    parser.add_argument("--tune", type=float, default=60, help="seconds of `weft tune` for each row, or 0")
    parser.add_argument("--no-torch-compile", dest="torch_compile", action="store_false")
    parser.add_argument("--no-halide", dest="halide", action="store_false")
    parser.add_argument("--pack-weights", action="store_true", help="Weft too gets weights as constants")
    parser.add_argument("--target", default="host", help="for Weft alone, such as avx2")
    parser.add_argument("--folder", type=Path, default=Path("build/operators-bench"))
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    arguments.plugin = arguments.build / "lib/liboperator_definitions.so"
    problems = [problem for problem in PROBLEMS if problem.name in arguments.names or not arguments.names]
    if len(problems) < len(set(arguments.names)):
        parser.error(f"there is no such operator among {arguments.names}")
    arguments.folder.mkdir(parents=True, exist_ok=True)

    header = "".join(column.rjust(15) for column in COLUMNS)
    print(f"{'operator':20}{'threads':>8}{'compile s':>10}{'Weft ms':>10}{header}")
    for threads in arguments.threads:
        if arguments.tune > 0:
            tune(arguments, problems, threads)
        torch.set_num_threads(threads)
        threadpoolctl.threadpool_limits(threads)
        columns = defaultdict(list)
        for problem in problems:
            for column, ratio in measure(arguments, problem, threads).items():
                columns[column].append(np.log(ratio))
        means = {column: float(np.exp(np.mean(values))) for column, values in columns.items()}
        print(f"{'geometric mean':20}{threads:8}{'':20}{cells(means)}")
    print(cpu_name())
    return 0


if __name__ == "__main__":
    sys.exit(main())
