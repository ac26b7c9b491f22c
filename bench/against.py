"""Races this build against another revision of Weft on whole networks, and compares their outputs.

Each build runs in a process of its own, and they take turns. A ratio is the other's time over this build's:
the median over rounds, with the interquartile range. Each also loads and compiles the network with no kernel
cache, while the other waits; those seconds are the median over processes.
"""

import argparse
import hashlib
import multiprocessing
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import models
from bench.engines import Array, Weft
from tools import network_zoo

loaded: list[Weft] = []


@dataclass(frozen=True)
class Race:
    seconds: Array
    """By round and build."""
    compiling: Array
    """By build."""
    has_equal_bits: bool


def load(folder: Path, threads: int, shim: Path) -> tuple[float, str]:
    """Loads and checks a network in this process. Returns the time to load, and a digest of the outputs."""
    inputs = models.read_tensors(folder, "input")
    start = time.perf_counter()
    engine = Weft(folder / "model.onnx", inputs, threads, shim)
    seconds = time.perf_counter() - start
    loaded.append(engine)
    if folder.name not in models.QUANTIZED:
        models.check(engine, list(models.read_tensors(folder, "output").values()))
    return seconds, hashlib.sha256(models.flat_outputs(engine).tobytes()).hexdigest()


def burst() -> float:
    seconds = models.time_burst(loaded[0])
    models.wait_for_pools_to_sleep()
    return seconds


def race(folder: Path, threads: int, shims: list[Path], budget: float) -> Race:
    with ExitStack() as stack:
        workers = [
            stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))) for _ in shims
        ]
        loads = [
            worker.submit(load, folder, threads, shim).result()
            for worker, shim in zip(workers, shims, strict=True)
        ]
        rounds: list[Array] = []
        deadline = time.perf_counter() + budget
        while len(rounds) < models.LEAST_ROUNDS or time.perf_counter() < deadline:
            seconds = np.zeros(len(workers))
            for turn in np.roll(np.arange(len(workers)), len(rounds)):
                seconds[turn] = workers[turn].submit(burst).result()
            rounds.append(seconds)
    compiling, digests = zip(*loads, strict=True)
    return Race(np.array(rounds), np.array(compiling), len(set(digests)) == 1)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench against REVISION", description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=models.HEADLINE, help="ONNX test folders, or names in the zoo"
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=9, help="time spent racing, for each row")
    # Where a process's memory happens to lie moves its times by a few percent, so several take part.
    parser.add_argument("--processes", type=int, default=3, help="of each build, for each row")
    parser.add_argument("--shims", type=Path, nargs=2, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()

    print(
        f"{'network':18}{'threads':>8}{'this ms':>10}{'other ms':>10}{'other / this':>20}"
        f"{'compiling s':>13}{'other s':>9}{'this / other':>14}  outputs"
    )
    for name in arguments.models:
        folder = network_zoo.folder_of(name)
        for threads in arguments.threads:
            races = [
                race(folder, threads, arguments.shims, arguments.seconds / arguments.processes)
                for _ in range(arguments.processes)
            ]
            seconds = np.concatenate([each.seconds for each in races])
            this, other = 1000 * np.median(seconds, axis=0)
            ratio = models.with_spread(seconds[:, 1] / seconds[:, 0])
            ours, theirs = np.median([each.compiling for each in races], axis=0)
            outputs = "equal" if all(each.has_equal_bits for each in races) else "differ"
            print(
                f"{folder.name:18}{threads:8}{this:10.2f}{other:10.2f}{ratio:>20}"
                f"{ours:13.2f}{theirs:9.2f}{ours / theirs:14.2f}  {outputs}",
                flush=True,
            )
    print(models.cpu_name())
    return 0


if __name__ == "__main__":
    sys.exit(main())
