"""Measures the memory of networks beside ONNX Runtime's, each in a process of its own.

A figure is resident memory in MB, above what the process held before it loaded the network: at its
peak, which includes loading and compiling, and after three runs. Each side has run a one-node model before,
so neither the compiler nor ONNX Runtime's own code counts.
"""

import argparse
import dataclasses
import multiprocessing
import re
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import helper

from bench.engines import Engine, Inputs, OnnxRuntime, Weft
from bench.models import HEADLINE, read_tensors
from bench.shapes.servers import OnnxRuntimeSession, Server, WeftSession
from tools import zoo


def resident_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def load(path: Path, shim: Path | None) -> Server:
    return WeftSession(path, 1, shim) if shim else OnnxRuntimeSession(path, 1)


def run_a_small_model(shim: Path | None) -> None:
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["n", "n"]) for name in "xy")
    graph = helper.make_graph([helper.make_node("MatMul", ["x", "x"], ["y"])], "small", [x], [y])
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder) / "small.onnx"
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), small)
        load(small, shim).serve({"x": np.ones((4, 4), np.float32)})


def load_and_run(model: Path, inputs: Inputs, shim: Path | None) -> tuple[float, float]:
    run_a_small_model(shim)
    before = resident_megabytes("VmRSS")
    engine: Engine = Weft(model, inputs, 1, shim) if shim else OnnxRuntime(model, inputs, 1)
    for _ in range(3):
        engine.run()
    return resident_megabytes("VmHWM") - before, resident_megabytes("VmRSS") - before


def at_batch(name: str, batch: int) -> tuple[Path, Inputs]:
    """An image model is exported again, since its batch size is fixed in the file."""
    model = zoo.MODELS[name]
    if batch > 1 and isinstance(model, zoo.ImageModel):
        name = f"{name}_batch{batch}"
        zoo.MODELS[name] = dataclasses.replace(model, batch=batch)
    folder = zoo.fetch(name)
    inputs = read_tensors(folder, "input")
    return folder / "model.onnx", {
        key: np.resize(value, (batch, *value.shape[1:])) for key, value in inputs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench memory", description=__doc__)
    parser.add_argument(
        "models", nargs="*", default=[*HEADLINE, "resnet50_int8"], help=f"any of: {', '.join(zoo.MODELS)}"
    )
    parser.add_argument("--batches", type=int, nargs="+", default=[1])
    parser.add_argument("--shim", type=Path, default=Path("build/lib/libmodel_shim.so"))
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(zoo.MODELS):
        parser.error(f"{', '.join(unknown)}: the models are {', '.join(zoo.MODELS)}")
    print(f"{'network':<26}{'batch':>6}{'Weft peak':>11}{'running':>9}{'ORT peak':>11}{'running':>9}")
    for name in arguments.models:
        for batch in arguments.batches:
            model, inputs = at_batch(name, batch)
            line = f"{name:<26}{batch:>6}"
            for shim in (arguments.shim, None):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    peak, running = process.submit(load_and_run, model, inputs, shim).result()
                line += f"{peak:>11.0f}{running:>9.0f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
