"""Races one build with open sizes against a build with constants for each size. A ratio is the fixed
build's time over the open one's."""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np

from bench.engines import Array, Engine, Weft
from bench.models import check, race
from bench.shapes.networks import NETWORKS
from bench.shapes.servers import OnnxRuntimeSession, WeftRequest, WeftSession
from bench.sides import aligned, plugin_side


def fixed_over_open(fixed: Engine, opened: Engine, seconds: float) -> float:
    times = race([fixed, opened], seconds)
    return float(np.median(times[:, 0] / times[:, 1]))


def run_networks(arguments: argparse.Namespace) -> None:
    for name, network in NETWORKS.items():
        if arguments.names and name not in arguments.names:
            continue
        model = network.model()
        reference = OnnxRuntimeSession(network.reference(model), 1)
        for threads in arguments.threads:
            session = WeftSession(model, threads, arguments.shim)
            requests = [network.inputs(shape, np.random.default_rng(0)) for shape in network.shapes]
            start = time.perf_counter()
            session.serve(requests[0])
            line = f"{name:14}{threads:2} threads, compiled in {time.perf_counter() - start:4.1f} s:"
            kernels = session.kernels_compiled()
            for shape, inputs in zip(network.shapes, requests, strict=True):
                fixed, opened = Weft(model, inputs, threads, arguments.shim), WeftRequest(session, inputs)
                expected = reference.serve(inputs)
                check(fixed, expected)
                check(opened, expected)
                line += (
                    f"  {'x'.join(map(str, shape))} {fixed_over_open(fixed, opened, arguments.seconds):.2f}"
                )
            if session.kernels_compiled() != kernels:
                raise RuntimeError(f"{name} was compiled again")
            print(line, flush=True)


def run_operators(arguments: argparse.Namespace) -> None:
    # These load PyTorch and Numba.
    from bench.operators import main as operators
    from bench.operators import peers, problems
    from bench.scripts import main as scripts
    from bench.scripts import problems as script_problems

    ratios: dict[int, list[float]] = {threads: [] for threads in arguments.threads}
    print(f"{'operator':20}" + "".join(f"{threads:>6} thr." for threads in ratios))

    def measure(
        plugin: str, name: str, inputs: list[Array], results: list[Array], verify: Callable[[Engine], object]
    ) -> None:
        line = f"{name:20}"
        for threads, column in ratios.items():
            sides = []
            for has_named_sizes in (False, True):
                outputs = [aligned(each.shape, each.dtype) for each in results]
                library = arguments.shim.with_name(f"lib{plugin}_definitions.so")
                sides.append(
                    plugin_side(
                        library, name, inputs, outputs, threads, None, has_named_sizes=has_named_sizes
                    )
                )
                verify(sides[-1])
            column.append(fixed_over_open(sides[0], sides[1], arguments.seconds))
            line += f"{column[-1]:11.2f}"
        print(line, flush=True)

    for operator in problems.PROBLEMS:
        if not arguments.names or operator.name in arguments.names:
            inputs = operators.inputs_of(operator)
            expected = peers.expected_results(operator, inputs)
            results = [each.astype(np.float32) for each in expected]
            measure("operator", operator.name, inputs, results, partial(check, expected=expected))
    for script in script_problems.PROBLEMS:
        if not arguments.names or script.name in arguments.names:
            inputs = scripts.inputs_of(script)
            verify = partial(scripts.check, problem=script, expected=scripts.expected_result(script, inputs))
            measure("script", script.name, inputs, [aligned(script.shape, script.dtype)], verify)
    if all(ratios.values()):
        print(
            f"{'geometric mean':20}"
            + "".join(f"{np.exp(np.mean(np.log(each))):11.2f}" for each in ratios.values())
        )
