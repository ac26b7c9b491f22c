"""Compiles ONNX test folders for AVX-512, and checks their outputs on an emulated CPU."""

import argparse
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

from tools import bochs
from tools.random_model import RandomModel

# Each has its target's instructions and few more, so one that strays is a fault.
CPUS = {"avx512": "corei7_skylake_x", "avx512-vnni": "corei7_icelake_u"}
TEST_MODELS = Path(__file__).parent.parent / "tests" / "models"
SECONDS = 3600


def prepare(build: Path, test: Path, target: str, threads: int, folder: Path) -> None:
    """Fills a folder for compiled_check."""
    folder.mkdir(parents=True)
    for file in (test / "test_data_set_0").glob("*.pb"):
        np.save(folder / f"{file.stem}.npy", onnx.numpy_helper.to_array(onnx.load_tensor(file)))
    graph = onnx.load(test / "model.onnx", load_external_data=False).graph
    constants = {constant.name for constant in graph.initializer}
    flags = ["--target", target, "--threads", str(threads), "--no-archive", "-o", str(folder)]
    for position, name in enumerate(each.name for each in graph.input if each.name not in constants):
        if shape := np.load(folder / f"input_{position}.npy").shape:
            flags += ["--shape", f"{name}={'x'.join(map(str, shape))}"]
    subprocess.run([build / "bin/weft", "compile", test / "model.onnx", *flags], check=True)

    with (folder / "model.c").open("a") as source:
        source.write("const weft_model_library* const checked_library = &library;\n")
    link = [
        "-shared",
        "-fPIC",
        "-I",
        str(build / "share/weft/runtime/c_api/include"),
        "-o",
        "model.so",
        "-lm",
    ]
    subprocess.run(["cc", "model.c", f"model.{target}.o", *link], cwd=folder, check=True)


def faults_on(target: str, build: Path, tests: list[Path]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        for number, test in enumerate(tests):
            prepare(build, test, target, 1 + number % 4, root / "tests" / str(number))
        bochs.install(build / "bin/compiled_check", root)
        script = 'for test in /tests/*; do said=$(compiled_check $test 2>&1); echo "$test $? $said"; done'
        printed = bochs.run(CPUS[target], root, script, SECONDS)
        results = dict(re.findall(r"^/tests/(\d+) (.*)", printed, re.MULTILINE))
        failed = {number for number in range(len(tests)) if results.get(str(number), "").strip() != "0"}
        misread = {number for number in failed if bochs.misreads(root / f"tests/{number}/model.so")}
    faults = sorted(failed - misread)
    for number in faults:
        print(f"{tests[number].name} on {target}: status {results.get(str(number), 'unknown')}")
    unjudged = f"{len(misread)} that Bochs cannot run"
    print(f"{target}: {len(tests)} models, {len(faults)} with a fault, {unjudged}", flush=True)
    return len(faults)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("folders", type=Path, nargs="*", help="by default, those of tests/models")
    parser.add_argument("--count", type=int, default=100, help="how many random models to add")
    parser.add_argument("--seed", type=int, default=0, help="that of the first random model")
    arguments = parser.parse_args()
    tests = arguments.folders or sorted(model.parent for model in TEST_MODELS.glob("*/model.onnx"))
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor() as pool:
        for seed in range(arguments.seed, arguments.seed + arguments.count):
            tests.append(Path(scratch) / f"random_{seed}")
            RandomModel(seed).write(tests[-1])
        faults = sum(pool.map(lambda target: faults_on(target, arguments.build.resolve(), tests), CPUS))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
