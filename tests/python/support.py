"""What the package's tests share. They need the `weft` command of the package on the PATH."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import weft
from weft import Axis, Dim, Operator, compute, f32

HERE = Path(__file__).parent
HOME = tempfile.TemporaryDirectory()
RANDOM = np.random.default_rng(0)


def noise(*shape: int) -> Any:
    return RANDOM.standard_normal(shape, dtype=np.float32)


def run(*command: str | Path, **options: Any) -> str:
    result = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return str(result.stdout)


@functools.cache
def built(source: Path = HERE / "project", *flags: str) -> Path:
    folder = Path(tempfile.mkdtemp(dir=HOME.name))
    package = run("weft", "--cmake-dir").strip()
    run(
        "cmake",
        "-S",
        source,
        "-B",
        folder,
        "-GNinja",
        f"-Dweft_DIR={package}",
        f"-DPython3_EXECUTABLE={sys.executable}",
        *flags,
    )
    run("cmake", "--build", folder)
    return folder


def matmul() -> Operator:
    m, n, k = Dim("m"), Dim("n"), Dim("k")
    a, b = weft.input("a", f32, (m, k)), weft.input("b", f32, (k, n))
    i, j, r = Axis("i", m), Axis("j", n), Axis("r", k)
    return Operator("matmul", [a, b], [compute("c", (i, j), weft.sum(a[i, r] * b[r, j], r))])
