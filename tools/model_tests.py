"""Exports real networks as their users would, and checks Weft against ONNX Runtime on each.

Float outputs must agree within 1e-4 of the largest, and all others exactly.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tools import zoo
from tools.network_zoo import ALL, MODELS

TOLERANCE = 1e-4


def error_of(actual: Any, expected: Any) -> float:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return float("inf")
    if np.array_equal(actual, expected):
        return 0.0
    if expected.dtype.kind != "f":
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def check(weft: Path, folder: Path) -> bool:
    """One `weft run` with no kernel cache, so its time and memory are those of a cold compile."""
    data = folder / "test_data_set_0"
    with tempfile.TemporaryDirectory() as scratch:
        start = time.monotonic()
        process = subprocess.Popen(
            [
                weft,
                "run",
                folder / "model.onnx",
                "--output-dir",
                scratch,
                "--input",
                *sorted(data.glob("input_*")),
            ],
            stdout=subprocess.DEVNULL,
            env={**os.environ, "XDG_CACHE_HOME": scratch},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        errors = [
            error_of(
                np.load(Path(scratch) / f"{file.stem}.npy"),
                onnx.numpy_helper.to_array(onnx.load_tensor(file)),
            )
            if status == 0
            else float("inf")
            for file in data.glob("output_*")
        ]
    passed = all(error <= TOLERANCE for error in errors)
    weights = sum(file.stat().st_size for file in folder.glob("model.onnx*"))
    print(
        f"{'PASS' if passed else 'FAIL'} {folder.name:<28} error {max(errors):7.1e}  {seconds:5.1f} s"
        f"  peak {usage.ru_maxrss / 1024:5.0f} MiB  weights {weights / 2**20:4.0f} MiB",
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", type=Path, help="the weft command")
    parser.add_argument("names", nargs="*", default=list(MODELS), help=f"any of: {', '.join(ALL)}")
    parser.add_argument("--export", action="store_true", help="only export")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in ALL]:
        parser.error(f"there is no model {unknown[0]}; choose from: {', '.join(ALL)}")

    failed = 0
    for name in arguments.names:
        if arguments.export:
            zoo.fetch(name, ALL[name])
            continue
        # In a process of its own, since a child's peak memory starts from its parent's.
        if not (zoo.ZOO / name).exists():
            subprocess.run(
                [sys.executable, "-m", "tools.model_tests", arguments.weft, name, "--export"], check=True
            )
        failed += not check(arguments.weft, zoo.ZOO / name)
    if not arguments.export:
        print(f"{len(arguments.names) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
