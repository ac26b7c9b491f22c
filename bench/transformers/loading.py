"""Measures a language model's start and its peak memory, each in a process of its own.

The start runs from loading to the first token, with a warm kernel cache. The peak is of such a start and of
256 tokens, less the "compiler": what a process gains by running one small kernel. "Compiling" is how much
higher the peak is with an empty kernel cache.
"""

import argparse
import multiprocessing
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bench.memory import resident_megabytes, run_a_small_model
from bench.transformers.decoders import (
    CACHE_BYTES_A_TOKEN,
    Decoder,
    OnnxRuntimeDecoder,
    WeftDecoder,
    weight_bytes,
)
from tools import transformer_zoo

TOKENS = 256
ROUNDS = 3


def start(model: Path, threads: int, shim: Path | None, kernel_folder: str) -> tuple[Decoder, float]:
    import onnxruntime  # noqa: F401  Importing it is no part of the start.

    begin = time.perf_counter()
    decoder: Decoder = (
        WeftDecoder(model, threads, shim, kernel_folder) if shim else OnnxRuntimeDecoder(model, threads)
    )
    decoder.step([1000])
    return decoder, time.perf_counter() - begin


def start_seconds(model: Path, threads: int, shim: Path | None, kernel_folder: str) -> float:
    return start(model, threads, shim, kernel_folder)[1]


def peak_megabytes(model: Path, threads: int, shim: Path, kernel_folder: str) -> tuple[float, float]:
    """The compiler's, and the rest."""
    before = resident_megabytes("VmRSS")
    run_a_small_model(shim)
    with_compiler = resident_megabytes("VmHWM")
    decoder, _ = start(model, threads, shim, kernel_folder)
    for _ in range(TOKENS - 1):
        decoder.step([1000])
    return with_compiler - before, resident_megabytes("VmHWM") - with_compiler


def run(arguments: argparse.Namespace) -> None:
    threads = max(arguments.threads)
    print(
        f"{'model':<22}{'weights and cache':>18}{'peak':>7}{'ratio':>7}"
        f"{'compiler':>10}{'compiling':>11}{'start s':>9}{'ORT':>7}"
    )
    for name in arguments.names or [each for each in transformer_zoo.EXPORTS if each.startswith("smollm2")]:
        model = transformer_zoo.fetch(name)
        needed = (weight_bytes(model) + TOKENS * CACHE_BYTES_A_TOKEN) / 1e6
        spawning = multiprocessing.get_context("spawn")
        with (
            tempfile.TemporaryDirectory() as kernels,
            ProcessPoolExecutor(1, spawning, max_tasks_per_child=1) as process,
        ):
            (_, cold_peak), (compiler, peak) = (
                process.submit(peak_megabytes, model, threads, arguments.shim, kernels).result()
                for _ in range(2)
            )
            seconds = [
                [
                    process.submit(start_seconds, model, threads, shim, kernels).result()
                    for shim in (arguments.shim, None)
                ]
                for _ in range(ROUNDS)
            ]
        ours, theirs = np.median(seconds, axis=0)
        print(
            f"{name:<22}{needed:18.0f}{peak:7.0f}{peak / needed:7.2f}"
            f"{compiler:10.0f}{cold_peak - peak:11.0f}{ours:9.2f}{theirs:7.2f}",
            flush=True,
        )
