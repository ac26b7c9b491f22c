"""Times models with branches, loops and recurrences beside ONNX Runtime. Results are checked first.

Each is loaded once, with its sizes left open. A ratio is ONNX Runtime's time over Weft's. An error is a share
of the largest output.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import onnx

from bench.engines import Engine, Inputs
from bench.models import check, race, with_spread
from bench.parts import run_part
from bench.shapes.servers import OnnxRuntimeSession, Served, WeftSession
from tools.control_zoo import CASES

# ONNX's own relative bound. On Piper, ONNX Runtime with and without its optimizations differs by 1.1e-4.
TOLERANCE = 1e-3
# All that Kokoro's vocoder gets from the rest of the model: its features and its pitch.
BEFORE_THE_VOCODER = ["/decoder/decoder/decode.3/Div_4_output_0", "/decoder/decoder/Unsqueeze_output_0"]


def sides_for(model: Path, inputs: Inputs, threads: int, shim: Path) -> list[Engine]:
    servers = (WeftSession(model, threads, shim), OnnxRuntimeSession(model, threads))
    return [Served(server, inputs) for server in servers]


def error_of(ours: Engine, theirs: Engine) -> float:
    theirs.run()
    return check(ours, theirs.outputs(), TOLERANCE)


def kokoro_error(sides: list[Engine], model: Path, inputs: Inputs, threads: int, shim: Path) -> float:
    """The vocoder adds up phases and takes the angles of near zeros, so only its length is compared."""
    for side in sides:
        side.run()
    if len({side.outputs()[0].shape for side in sides}) > 1 or not np.isfinite(sides[0].outputs()[0]).all():
        raise RuntimeError("Kokoro's audio has another length than ONNX Runtime's, or is not finite")
    front = onnx.load(model)
    del front.graph.output[:]
    front.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, BEFORE_THE_VOCODER))
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(front, Path(folder) / "front.onnx")
        return error_of(*sides_for(Path(folder) / "front.onnx", inputs, threads, shim))


def run(arguments: argparse.Namespace) -> None:
    print(f"{'model':<18}{'threads':>7}{'Weft ms':>10}{'ORT ms':>10}{'ratio (quartiles)':>20}{'error':>10}")
    for threads in arguments.threads:
        medians = []
        for name in arguments.names or CASES:
            request = (CASES[name].model(), CASES[name].inputs(), threads, arguments.shim)
            sides = sides_for(*request)
            error = kokoro_error(sides, *request) if name == "kokoro" else error_of(*sides)
            seconds = race(sides, arguments.seconds)
            ratios = seconds[:, 1] / seconds[:, 0]
            medians.append(np.median(ratios))
            times = "".join(f"{1000 * each:10.2f}" for each in np.median(seconds, axis=0))
            print(f"{name:<18}{threads:7}{times}{with_spread(ratios):>20}{error:10.1e}", flush=True)
        print(f"{'geometric mean':<18}{threads:7}{np.exp(np.mean(np.log(medians))):28.2f}")


if __name__ == "__main__":
    run_part("control", __doc__, {"speed": run}, "only these models", seconds=3)
