"""Times a language model's tokens and prompts beside ONNX Runtime and llama.cpp, in turns."""

import argparse
import ctypes
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from bench.engines import Array
from bench.models import wait_for_pools_to_sleep
from bench.transformers import agreement, llama
from bench.transformers.decoders import (
    CACHE_BYTES_A_TOKEN,
    Decoder,
    OnnxRuntimeDecoder,
    WeftDecoder,
)
from tools import transformer_zoo

CONTEXTS = (32, 1024)
PROMPT_TOKENS = 512
ROUNDS = 3
TOKENS_IN_A_TURN = 16
# Of the matrices that each token of SmolLM2 is multiplied by.
ELEMENTS = 134.5e6
# By the end of an export's name. Four-bit codes come with a float for every 32.
BYTES_AN_ELEMENT = {"f32": 4, "f16": 2, "int4": 0.625, "q4": 0.625}


def read_bandwidth(size: int, threads: int) -> float:
    """Bytes a second, of a plain pass over that much memory."""
    shares = np.array_split(np.ones(size // 4, np.int32), threads)
    times = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(10):
            start = time.perf_counter()
            list(pool.map(np.max, shares))
            times.append(time.perf_counter() - start)
    return size / min(times)


def peak_flops(shim: Path) -> float:
    library = ctypes.CDLL(str(shim.resolve()))
    library.peak_flops.restype = ctypes.c_double
    return float(library.peak_flops())


def some_tokens(count: int) -> list[int]:
    return [int(each) for each in np.random.default_rng(count).integers(1000, 30000, count)]


def token_seconds(decoder: Decoder) -> float:
    wait_for_pools_to_sleep()
    decoder.step([1000])
    start = time.perf_counter()
    for token in some_tokens(TOKENS_IN_A_TURN):
        decoder.step([token])
    return (time.perf_counter() - start) / TOKENS_IN_A_TURN


def prompt_seconds(decoder: Decoder, count: int) -> float:
    decoder.reset()
    wait_for_pools_to_sleep()
    start = time.perf_counter()
    decoder.step(some_tokens(count))
    return time.perf_counter() - start


def report(name: str, threads: int, what: str, seconds: Array, share: str) -> None:
    """`seconds` is by round and by side."""
    ratios = "".join(f"{ratio:11.2f}" for ratio in np.median(seconds[:, 1:] / seconds[:, :1], axis=0))
    print(
        f"{name:<22}{threads:7}  {what:<14}{1000 * np.median(seconds[:, 0]):9.2f}{ratios:<22}  {share}",
        flush=True,
    )


def time_model(name: str, threads: int, shim: Path) -> None:
    model = transformer_zoo.fetch(name)
    sides: list[Decoder] = [WeftDecoder(model, threads, shim), OnnxRuntimeDecoder(model, threads)]
    agreement.check_decoders(name, *sides)
    has_llama = name.endswith("4")

    def in_turns(own: Callable[[Decoder], float], in_llama: Callable[[], float], divisor: int = 1) -> Array:
        return np.array(
            [[*map(own, sides), *([in_llama() / divisor] if has_llama else [])] for _ in range(ROUNDS)]
        )

    for context in CONTEXTS:
        for decoder in sides:
            prompt_seconds(decoder, context)
        middle = context + (ROUNDS - 1) * TOKENS_IN_A_TURN // 2
        seconds = in_turns(
            token_seconds,
            partial(llama.seconds, threads, middle, generated=TOKENS_IN_A_TURN),
            TOKENS_IN_A_TURN,
        )
        cache_bytes = middle * CACHE_BYTES_A_TOKEN // (2 if name.endswith("f16") else 1)
        size = int(ELEMENTS * BYTES_AN_ELEMENT[name.split("_")[-1]]) + cache_bytes
        plain = read_bandwidth(size, threads)
        share = f"{size / np.median(seconds[:, 0]) / plain:.0%} of {plain / 1e9:.1f} GB/s"
        report(name, threads, f"token at {context}", seconds, share)
    seconds = in_turns(
        partial(prompt_seconds, count=PROMPT_TOKENS), partial(llama.seconds, threads, 0, prompt=PROMPT_TOKENS)
    )
    peak = peak_flops(shim) * threads
    share = (
        f"{2 * ELEMENTS * PROMPT_TOKENS / np.median(seconds[:, 0]) / peak:.0%} of {peak / 1e9:.0f} GFLOP/s"
    )
    report(name, threads, f"prompt of {PROMPT_TOKENS}", seconds, share)


def run(arguments: argparse.Namespace) -> None:
    print(
        f"{'model':<22}{'threads':>7}  {'':<14}{'Weft ms':>9}{'ORT':>11}{'llama.cpp':>11}  share of the limit"
    )
    for name in arguments.names or ["smollm2_builder_int4"]:
        for threads in arguments.threads:
            time_model(name, threads, arguments.shim)
