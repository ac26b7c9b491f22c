"""Measures ResNet-18 as it is deployed: compiled ahead of time, and through the kernel cache."""

import argparse
import ctypes
import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np

from bench.engines import Array, Engine, Weft
from bench.models import check, cpu_name, race, read_tensors, with_spread
from tools import zoo

LIBRARIES = ["-lstdc++", "-lm"]


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("dtype", ctypes.c_int32),
        ("rank", ctypes.c_int32),
        ("shape", ctypes.c_int64 * 8),
    )


def float_tensor(array: Array) -> Any:
    weft_f32 = 9
    return ctypes.pointer(Tensor(array.ctypes.data, weft_f32, array.ndim, array.shape))


class Compiled:
    """The C library, made a shared one so that it can take turns with the JIT in one process."""

    version = "Weft, ahead of time"

    def __init__(self, folder: Path, image: Array, threads: int) -> None:
        shared = folder / "model.so"
        whole = ["-Wl,--whole-archive", str(folder / "libmodel.a"), "-Wl,--no-whole-archive"]
        subprocess.run(["cc", "-shared", *whole, *LIBRARIES, "-o", shared], check=True)
        self._library = ctypes.CDLL(str(shared))
        self._library.weft_last_error.restype = ctypes.c_char_p
        self._arrays = [image, np.zeros((1, 1000), np.float32)]
        self._tensors = [float_tensor(array) for array in self._arrays]
        model = ctypes.c_void_p()
        self._workspace = ctypes.c_void_p()
        self._check(self._library.model_load(bytes(folder / "model.weights"), ctypes.byref(model)))
        self._check(self._library.weft_workspace_create(model, threads, ctypes.byref(self._workspace)))

    def _check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self._library.weft_last_error().decode())

    def run(self) -> None:
        self._check(self._library.model_run(self._workspace, *self._tensors))

    def outputs(self) -> list[Array]:
        return self._arrays[1:]


def time_command(command: list[str | Path], runs: int, **options: Any) -> tuple[str, bytes]:
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, **options).stdout
        seconds.append(time.perf_counter() - start)
    return (
        f"{1000 * statistics.median(seconds):.0f} ms (longest of {runs}: {1000 * max(seconds):.0f})",
        printed,
    )


def report_program(folder: Path, image: Array, scores: Array) -> None:
    program = folder / "first_result"
    source = Path(__file__).with_name("first_result.c")
    subprocess.run(
        ["cc", "-s", source, "-I", folder, folder / "libmodel.a", *LIBRARIES, "-o", program], check=True
    )
    duration, printed = time_command([program, folder / "model.weights"], 9, input=image.tobytes())
    np.testing.assert_array_equal(np.frombuffer(printed, np.float32), scores.ravel())
    print(f"C program, from start to exit: {duration}")
    print(f"C program, stripped, with runtime and kernels: {program.stat().st_size / 1000:.0f} KB")
    print(f"weights file: {(folder / 'model.weights').stat().st_size / 1e6:.0f} MB")


def report_cache(weft: Path, model: Path, folder: Path, image: Array) -> None:
    np.save(folder / "image.npy", image)
    command: list[str | Path] = [weft, "run", model, "--input", folder / "image.npy", "--output-dir", folder]
    environment = os.environ | {"XDG_CACHE_HOME": str(folder), "WEFT_CACHE_MB": ""}
    print(f"weft run, empty cache: {time_command(command, 1, env=environment)[0]}")
    print(f"weft run, again: {time_command(command, 5, env=environment)[0]}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench deployment", description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=6, help="time spent racing")
    parser.add_argument("--build", type=Path, default=Path("build"))
    arguments = parser.parse_args()
    weft = arguments.build / "bin" / "weft"
    source = zoo.fetch("resnet18")
    model = source / "model.onnx"
    inputs = read_tensors(source, "input")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        subprocess.run(
            [weft, "compile", model, "--threads", str(arguments.threads), "-o", folder], check=True
        )
        jit = Weft(model, inputs, arguments.threads, arguments.build / "lib" / "libmodel_shim.so")
        engines: list[Engine] = [jit, Compiled(folder, inputs["image"], arguments.threads)]
        for engine in engines:
            check(engine, list(read_tensors(source, "output").values()))
        report_program(folder, inputs["image"], jit.outputs()[0])
        print("The C program's scores equal the JIT's, bit for bit.")
        seconds = race(engines, arguments.seconds)
        print(f"time ahead of time over the JIT's, {arguments.threads} thread(s): ", end="")
        print(with_spread(seconds[:, 1] / seconds[:, 0]))
        report_cache(weft, model, folder, inputs["image"])
    print(cpu_name())


if __name__ == "__main__":
    main()
