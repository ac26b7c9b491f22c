"""Runs the node tests of the onnx package through `weft check`, and counts the outcomes.

Every test must pass or be refused. The core tests are those that use only CORE operators on bool, integer,
float32 and float64 tensors, training aside.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity
from pathlib import Path
from typing import Any

import numpy as np
import onnx

SUITE = Path(__file__).parent.parent / ".deps" / f"onnx-node-tests-{onnx.__version__}"
LEAST_CORE_PASSES = 1090
BATCH = 40

CORE_NAMES = """
Abs Add And ArgMax ArgMin AveragePool BatchNormalization Cast CastLike Ceil Clip Concat Constant
ConstantOfShape Conv ConvTranspose Cos CumSum DepthToSpace Div Dropout Einsum Elu Equal Erf Exp Expand
Flatten Floor Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool Greater GreaterOrEqual
GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization IsInf IsNaN LayerNormalization
LeakyRelu Less LessOrEqual Log LogSoftmax LRN MatMul Max MaxPool Mean Min Mod Mul Neg NonMaxSuppression
NonZero Not Or Pad Pow PRelu Range Reciprocal ReduceL2 ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
Relu Reshape Resize RoiAlign Round ScatterElements ScatterND Shape Sigmoid Sign Sin Size Slice Softmax
Softplus SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile TopK Transpose Trilu Unsqueeze Where Xor
"""
CORE = set(CORE_NAMES.split())
CORE_TYPES = {
    onnx.TensorProto.DataType.Value(name)
    for name in ("BOOL", "FLOAT", "DOUBLE", *(f"{u}INT{bits}" for u in ("", "U") for bits in (8, 16, 32, 64)))
}


def is_core(name: str, model: Any) -> bool:
    values = [*model.graph.input, *model.graph.output]
    return (
        "training" not in name
        and all(node.op_type in CORE and not node.domain for node in model.graph.node)
        and all(value.type.tensor_type.elem_type in CORE_TYPES for value in values)
    )


def write_case(folder: Path, case: Any) -> None:
    """Values that are not tensors are left out: a model that has one is refused before they are read."""
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    for number, data_set in enumerate(case.data_sets):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for role, values in zip(("input", "output"), data_set, strict=True):
            for position, value in enumerate(values):
                if isinstance(value, np.ndarray | np.generic):
                    value = onnx.numpy_helper.from_array(np.asarray(value))
                if isinstance(value, onnx.TensorProto):
                    onnx.save_tensor(value, data / f"{role}_{position}.pb")


def write_suite() -> None:
    """The package holds the code that makes the tests, not their files."""
    from onnx.backend.test.case import node

    SUITE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=SUITE.parent) as scratch, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        draft = Path(scratch) / "suite"
        for case in node.collect_testcases():
            write_case(draft / ("core" if is_core(case.name, case.model) else "other") / case.name, case)
        draft.rename(SUITE)


def outcome_of(line: str) -> str:
    if line.startswith("PASS"):
        return "passed"
    return "refused" if ": refused: " in line else "wrong"


def check(weft: Path, tests: list[Path]) -> Iterator[tuple[Path, str, str]]:
    """Each test's outcome and line. After a crash it goes on from the next test."""
    while tests:
        output = subprocess.run([weft, "check", *tests], capture_output=True, text=True, errors="replace")
        lines = re.findall(r"^(?:PASS|FAIL) .*", output.stdout, re.MULTILINE)
        for test, line in zip(tests, lines, strict=False):
            yield test, outcome_of(line), line
        if len(lines) < len(tests):
            yield tests[len(lines)], "crashed", f"CRASH {tests[len(lines)]}: {output.stderr.strip()}"
        tests = tests[len(lines) + 1 :]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", type=Path, help="the weft command")
    parser.add_argument("--match", default="", help="only the tests whose names match this expression")
    arguments = parser.parse_args()
    if not SUITE.exists():
        write_suite()

    tests = [test for test in sorted(SUITE.glob("*/*")) if re.search(arguments.match, test.name)]
    batches = [tests[start : start + BATCH] for start in range(0, len(tests), BATCH)]
    counts: dict[str, Counter[str]] = {"core": Counter(), "other": Counter()}
    with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
        for results in pool.map(lambda batch: list(check(arguments.weft, batch)), batches):
            for test, outcome, line in results:
                group = test.parent.name
                counts[group][outcome] += 1
                if outcome != "passed" and (group == "core" or outcome != "refused"):
                    print(line.replace(f"{SUITE}/", ""), flush=True)

    for group, count in counts.items():
        outcomes = ", ".join(f"{count[each]} {each}" for each in ("passed", "refused", "wrong", "crashed"))
        print(f"{group}: {count.total()} tests, {outcomes}")
    faults = sum(count["wrong"] + count["crashed"] for count in counts.values())
    too_few = not arguments.match and counts["core"]["passed"] < LEAST_CORE_PASSES
    return 1 if faults or too_few else 0


if __name__ == "__main__":
    sys.exit(main())
