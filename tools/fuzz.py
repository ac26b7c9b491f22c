"""Runs libFuzzer on Weft's readers. Corpora and findings are kept in the build folder, under fuzz/."""

import argparse
import os
import subprocess
import sys
from pathlib import Path

import onnx

from tools import node_tests

READERS = ["npy", "weights", "database", "schedule", "onnx"]
LONGEST_INPUT = 8192
MOST_SEED_NODES = 12
MOST_CONSTANT_ELEMENTS = 16


def seed_model(test: Path) -> bytes:
    """The test's model with its small inputs as constants, since the importer needs shapes and axes."""
    model = onnx.load(test / "model.onnx")
    for position, declared in enumerate(model.graph.input):
        file = test / "test_data_set_0" / f"input_{position}.pb"
        if not file.exists() or (position == 0 and len(model.graph.input) > 1):
            continue
        tensor = onnx.load_tensor(file)
        array = onnx.numpy_helper.to_array(tensor)
        if (
            tensor.data_type in node_tests.NUMBER_TYPES
            and array.ndim < 2
            and array.size <= MOST_CONSTANT_ELEMENTS
        ):
            constant = onnx.helper.make_tensor(declared.name, tensor.data_type, array.shape, array.flatten())
            model.graph.initializer.append(constant)
    return bytes(model.SerializeToString()) if len(model.graph.node) <= MOST_SEED_NODES else b""


def write_model_seeds(corpus: Path) -> None:
    if not node_tests.SUITE.exists():
        node_tests.write_suite()
    for test in node_tests.SUITE.iterdir():
        if 0 < len(seed := seed_model(test)) <= LONGEST_INPUT:
            (corpus / test.name).write_bytes(seed)


def fuzz(build: Path, reader: str, seconds: int) -> bool:
    corpus = build / "fuzz" / reader
    if not corpus.exists():
        corpus.mkdir(parents=True)
        if reader == "onnx":
            write_model_seeds(corpus)
    log = corpus.with_suffix(".log")
    command = [
        build / "bin" / "fuzzer",
        corpus,
        f"-max_total_time={seconds}",
        f"-max_len={LONGEST_INPUT}",
        f"-artifact_prefix={corpus}-",
        "-timeout=60",
        "-print_final_stats=1",
    ]
    settings = {"WEFT_FUZZ_READER": reader, "WEFT_FUZZ_CORPUS": str(corpus)}
    # Recording where each block was allocated would take much of the time.
    settings |= {"ASAN_OPTIONS": "malloc_context_size=0", "UBSAN_OPTIONS": "print_stacktrace=1"}
    with log.open("w") as output:
        status = subprocess.run(list(map(str, command)), env=os.environ | settings, stderr=output).returncode
    lines = log.read_text(errors="replace").splitlines()
    if status != 0:
        print(*lines[-60:], f"{reader}: a fault, of which {log} has more", sep="\n", flush=True)
    else:
        print(f"{reader}: no fault.", *(line for line in lines if line.startswith("Done")), flush=True)
    return status == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    parser.add_argument("reader", nargs="?", choices=READERS, help="all in turn by default")
    parser.add_argument("--seconds", type=int, default=600, help="for each reader")
    arguments = parser.parse_args()
    readers = [arguments.reader] if arguments.reader else READERS
    clean = [fuzz(arguments.build, reader, arguments.seconds) for reader in readers]
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
