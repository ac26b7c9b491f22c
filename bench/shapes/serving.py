"""Serves MiniLM on requests of many shapes, beside ONNX Runtime and OpenVINO."""

import argparse
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bench.engines import Array, Inputs
from bench.memory import load, resident_megabytes, run_a_small_model
from bench.models import MOST_DISTANCE_RATIO, TOLERANCE, wait_for_pools_to_sleep
from bench.shapes.networks import tokens
from bench.shapes.servers import OnnxRuntimeSession, OpenVinoSession, Server, WeftSession
from tools import zoo

REQUESTS = 200
REQUESTS_IN_A_TURN = 5
CHECKED_REQUESTS = 12


def requests() -> list[Inputs]:
    random = np.random.default_rng(0)
    return [
        tokens((int(random.integers(1, 9)), int(random.integers(1, 257))), random) for _ in range(REQUESTS)
    ]


def results(server: Server, served: list[Inputs]) -> Array:
    return np.concatenate([server.serve(each)[0].flatten() for each in served])


def check(name: str, weft: Server, peer: Server, served: list[Inputs]) -> None:
    """A quantized network is held against the float one, as in `./dev bench models`."""
    ours, theirs = results(weft, served), results(peer, served)
    if name.endswith("_int8"):
        wanted = results(OnnxRuntimeSession(zoo.fetch(name.removesuffix("_int8")) / "model.onnx", 1), served)
        is_right = np.linalg.norm(ours - wanted) <= MOST_DISTANCE_RATIO * np.linalg.norm(theirs - wanted)
    else:
        is_right = np.abs(ours - theirs).max() <= TOLERANCE * np.abs(theirs).max()
    if not is_right:
        raise RuntimeError(f"{name}: Weft's results are wrong")


def total_seconds(servers: list[Server], served: list[Inputs]) -> Array:
    seconds = np.zeros(len(servers))
    for turn, first in enumerate(range(0, len(served), REQUESTS_IN_A_TURN)):
        for side in np.roll(np.arange(len(servers)), turn):
            wait_for_pools_to_sleep()
            start = time.perf_counter()
            for inputs in served[first : first + REQUESTS_IN_A_TURN]:
                servers[side].serve(inputs)
            seconds[side] += time.perf_counter() - start
    return seconds


def megabytes(model: Path, shim: Path | None) -> tuple[float, float]:
    """What a process gains by loading and a first short request, and by the largest request. Neither
    side's code counts: pages of libraries are left out, and the process has run a one-node model before."""
    run_a_small_model(shim)
    before = resident_megabytes("RssAnon")
    server = load(model, shim)
    gains = []
    for shape in ((1, 8), (8, 256)):
        server.serve(tokens(shape, np.random.default_rng(0)))
        gains.append(resident_megabytes("RssAnon") - before)
    return gains[0], gains[1]


def run(arguments: argparse.Namespace) -> None:
    served = requests()
    print(
        f"{'served':14}{'threads':>8}{'first s':>9}{'kernels':>9}{'later':>7}"
        f"{'Weft s':>8}{'ONNX Runtime':>14}{'OpenVINO':>10}"
    )
    models = {name: zoo.fetch(name) / "model.onnx" for name in ("minilm", "minilm_int8")}
    for name, model in models.items():
        for threads in arguments.threads:
            start = time.perf_counter()
            weft = WeftSession(model, threads, arguments.shim)
            weft.serve(served[0])
            first_seconds = time.perf_counter() - start
            kernels = weft.kernels_compiled()
            servers: list[Server] = [
                weft,
                OnnxRuntimeSession(model, threads),
                OpenVinoSession(model, threads),
            ]
            servers[2].serve(served[0])
            check(name, weft, servers[1], served[:CHECKED_REQUESTS])
            seconds = total_seconds(servers, served)
            print(
                f"{name:14}{threads:8}{first_seconds:9.1f}{kernels:9}{weft.kernels_compiled() - kernels:7}"
                f"{seconds[0]:8.2f}{seconds[1] / seconds[0]:14.2f}{seconds[2] / seconds[0]:10.2f}",
                flush=True,
            )
    print(f"\n{'resident MB':14}{'Weft loaded':>13}{'largest':>9}{'ORT loaded':>13}{'largest':>9}")
    for name, model in models.items():
        line = f"{name:14}"
        for shim in (arguments.shim, None):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                loaded, largest = process.submit(megabytes, model, shim).result()
            line += f"{loaded:13.0f}{largest:9.0f}"
        print(line, flush=True)
