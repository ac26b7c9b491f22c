"""What calling from Python costs."""

import argparse
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import weft
import weft.torch

from bench.models import race
from bench.sides import Side, aligned, plugin_side


def addition() -> weft.Operator:
    a, b, i = weft.input("a", weft.f32, ["n"]), weft.input("b", weft.f32, ["n"]), weft.Axis("i", "n")
    return weft.Operator("add", [a, b], weft.compute("c", i, a[i] + b[i]))


def registered_addition() -> Any:
    return torch.library.custom_op(
        "bench::add", lambda a, b: a + b, mutates_args=(), schema="(Tensor a, Tensor b) -> Tensor"
    )


def time_small_calls() -> None:
    x, out, tensor = np.ones(8, np.float32), np.zeros(8, np.float32), torch.ones(8)
    kernel, ours, theirs = weft.jit(addition()), weft.torch.op(addition()), registered_addition()
    calls: dict[str, Callable[[], Any]] = {
        "from NumPy": lambda: kernel(x, x),
        "from NumPy, with out=": lambda: kernel(x, x, out=out),
        "weft.torch.op": lambda: ours(tensor, tensor),
        "torch.library.custom_op": lambda: theirs(tensor, tensor),
    }
    for call in calls.values():
        np.testing.assert_array_equal(call(), 2)
    rounds = [[timeit.timeit(call, number=2000) / 2000 for call in calls.values()] for _ in range(30)]
    for name, seconds in zip(calls, np.median(rounds, axis=0), strict=True):
        print(f"{name:<28}{seconds * 1e6:6.2f} us")


def time_large_call(arguments: argparse.Namespace, name: str, threads: int) -> None:
    """C++ runs the same kernel on the same arrays, with no checks."""
    plugin = arguments.shim.with_name("liboperator_definitions.so")
    op = weft.load_plugin(plugin).operator(name)
    inputs, outputs = ([aligned(each.shape) for each in tensors] for tensors in (op.inputs, op.outputs))
    for each in inputs:
        each[...] = np.random.default_rng(0).random(each.shape)
    kernel = weft.jit(op, None, weft.Target.host().with_threads(threads))
    in_cpp = plugin_side(plugin, name, inputs, outputs, threads, None)
    in_cpp.run()
    np.testing.assert_array_equal(np.reshape(kernel(*inputs), np.shape(outputs)), outputs)
    seconds = race([in_cpp, Side("Python", lambda: kernel(*inputs, out=outputs), outputs)], arguments.seconds)
    print(
        f"{name:<20}{threads} threads{np.median(seconds[:, 0]) * 1e3:7.2f} ms, "
        f"Python over C++ {np.median(seconds[:, 1] / seconds[:, 0]):.3f}"
    )


def run(arguments: argparse.Namespace) -> None:
    time_small_calls()
    for threads in arguments.threads:
        for name in ("conv_3d", "batched_abt", "add_norm"):
            time_large_call(arguments, name, threads)
