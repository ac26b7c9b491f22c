"""Measures the memory of networks beside ONNX Runtime's, at batch 1 and 10, each in a process of its own.

A figure is resident memory in MB, above what the process held before it loaded the network: at its
peak, which includes loading and compiling, and after three runs.
"""

import argparse
import dataclasses
import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bench.engines import Engine, Inputs, OnnxRuntime, Weft
from bench.models import HEADLINE, read_tensors
from tools import zoo

BATCHES = (1, 10)


def resident_megabytes(field: str) -> float:
    status = Path("/proc/self/status").read_text(encoding="utf-8")
    return int(re.findall(rf"{field}:\s*(\d+) kB", status)[0]) * 1024 / 1e6


def load_and_run(model: Path, inputs: Inputs, shim: Path | None) -> tuple[float, float]:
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
    parser.add_argument("models", nargs="*", default=HEADLINE, help=f"any of: {', '.join(zoo.MODELS)}")
    parser.add_argument("--shim", type=Path, default=Path("build/lib/libmodel_shim.so"))
    arguments = parser.parse_args()
    if unknown := set(arguments.models) - set(zoo.MODELS):
        parser.error(f"{', '.join(unknown)}: the models are {', '.join(zoo.MODELS)}")
    print(f"{'network':<26}{'batch':>6}{'Weft peak':>11}{'running':>9}{'ORT peak':>11}{'running':>9}")
    for name in arguments.models:
        for batch in BATCHES:
            model, inputs = at_batch(name, batch)
            line = f"{name:<26}{batch:>6}"
            for shim in (arguments.shim, None):
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    peak, running = process.submit(load_and_run, model, inputs, shim).result()
                line += f"{peak:>11.0f}{running:>9.0f}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
