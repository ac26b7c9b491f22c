"""Times the forward and backward passes together, with derived gradients and default plans, beside PyTorch.

A ratio is the peer's time over Weft's. Memory is the most that one call adds to the process, in MB.
"""

import argparse
import ctypes
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
import weft.torch

from bench.gradients.problems import PROBLEMS
from bench.models import race
from bench.parts import run_part
from bench.sides import Side


def both_passes(function: Callable[..., Any], inputs: list[torch.Tensor], adjoint: torch.Tensor) -> Any:
    y = function(*inputs)
    return y, *torch.autograd.grad(y, inputs, adjoint)


def require_agreement(name: str, got: list[torch.Tensor], wanted: list[torch.Tensor]) -> None:
    """At a kink, rounding picks the side. So a few elements may differ."""
    for ours, theirs in zip(got, wanted, strict=True):
        if not ((ours - theirs).abs() <= 1e-3 * theirs.abs().max()).float().mean() > 0.999:
            raise RuntimeError(f"{name} differs from eager PyTorch")


def peak_megabytes(call: Callable[[], Any]) -> float:
    """On a new thread, for which no side has kept any memory."""

    def kilobytes(field: str) -> int:
        return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = kilobytes("VmRSS")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(call).result()
    return (kilobytes("VmHWM") - before) / 1000


def checked_calls(arguments: argparse.Namespace) -> Iterator[tuple[str, list[Callable[[], Any]]]]:
    """For each operator: Weft's, eager PyTorch's and `torch.compile`'s."""
    torch.compiler.reset()
    for problem in PROBLEMS:
        if arguments.names and problem.__name__ not in arguments.names:
            continue
        op, plain = problem()
        torch.manual_seed(0)
        inputs = [torch.randn(each.shape, requires_grad=True) for each in op.inputs]
        adjoint = torch.randn(op.outputs[0].shape)
        functions = (weft.torch.op(op), plain, torch.compile(plain, dynamic=False))
        calls: list[Callable[[], Any]] = [partial(both_passes, each, inputs, adjoint) for each in functions]
        for call in calls:
            require_agreement(op.name, call(), calls[1]())
        yield op.name, calls


def speed(arguments: argparse.Namespace) -> None:
    print("operator        threads  Weft ms   eager compile")
    for threads in arguments.threads:
        torch.set_num_threads(threads)
        leads = []
        for name, calls in checked_calls(arguments):
            seconds = race([Side("", call, []) for call in calls], arguments.seconds)
            eager, compiled = np.median(seconds[:, 1:] / seconds[:, :1], axis=0)
            leads.append(min(eager, compiled))
            ours = np.median(seconds[:, 0]) * 1e3
            print(f"{name:<16}{threads:7}{ours:9.2f}{eager:8.2f}{compiled:8.2f}", flush=True)
        print(f"{'geometric mean':<16}{threads:7}{np.exp(np.mean(np.log(leads))):17.2f} beside the faster")


def memory(arguments: argparse.Namespace) -> None:
    torch.set_num_threads(1)
    print("peak MB             Weft   eager compile")
    for name, calls in checked_calls(arguments):
        print(f"{name:<16}" + "".join(f"{peak_megabytes(call):8.0f}" for call in calls), flush=True)


if __name__ == "__main__":
    run_part("gradients", __doc__, {"speed": speed, "memory": memory}, "only these operators", seconds=1.5)
