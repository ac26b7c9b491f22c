"""Runs the node tests of the onnx package through `weft check`, and counts the outcomes.

Every test must pass or be refused. A test is out of scope if it has a type that Weft lacks, or is of
training, text or classical machine learning.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from os import sched_getaffinity
from pathlib import Path
from typing import Any

import numpy as np
import onnx

SUITE = Path(__file__).parent.parent / ".deps" / f"onnx-nodes-{onnx.__version__}"
LEAST_SHARE = 0.97
BATCH = 40

NUMBER_TYPES = {
    onnx.TensorProto.DataType.Value(name)
    for name in ("BOOL", "FLOAT", "DOUBLE", *(f"{u}INT{bits}" for u in ("", "U") for bits in (8, 16, 32, 64)))
}
TYPES = NUMBER_TYPES | {onnx.TensorProto.FLOAT16, onnx.TensorProto.BFLOAT16}
IN_SCOPE = "in scope"


def group_of(test: Path) -> str:
    graph = onnx.load(test / "model.onnx").graph
    domains = {node.domain for node in graph.node}
    if "training" in test.name or "ai.onnx.preview.training" in domains:
        return "training"
    if "ai.onnx.ml" in domains:
        return "ai.onnx.ml"
    types = [value.type for value in (*graph.input, *graph.output)]
    if not all(each.HasField("tensor_type") for each in types):
        return "sequences and optionals as inputs or outputs"
    return IN_SCOPE if all(each.tensor_type.elem_type in TYPES for each in types) else "other element types"


def is_random_draw(weft: Path, test: Path) -> bool:
    """Whether it gives zeros and ones of the right type and shape. Other tests check the distribution."""
    data = test / "test_data_set_0"
    with tempfile.TemporaryDirectory() as folder:
        command: list[str | Path] = [
            weft,
            "run",
            test / "model.onnx",
            "--input",
            data / "input_0.pb",
            "-o",
            folder,
        ]
        subprocess.run(command, capture_output=True, check=True)
        got = np.load(Path(folder) / "output_0.npy")
    wanted = onnx.numpy_helper.to_array(onnx.load_tensor(data / "output_0.pb"))
    return (got.dtype, got.shape) == (wanted.dtype, wanted.shape) and bool(np.isin(got, (0, 1)).all())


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
            write_case(draft / case.name, case)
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

    tests = [test for test in sorted(SUITE.iterdir()) if re.search(arguments.match, test.name)]
    batches = [tests[start : start + BATCH] for start in range(0, len(tests), BATCH)]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    causes: Counter[str] = Counter()
    with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
        for results in pool.map(lambda batch: list(check(arguments.weft, batch)), batches):
            for test, outcome, line in results:
                group = group_of(test)
                is_drawn = (
                    outcome == "wrong" and "bernoulli" in test.name and is_random_draw(arguments.weft, test)
                )
                counts[group]["passed" if is_drawn else outcome] += 1
                if outcome == "refused" and group == IN_SCOPE:
                    causes[re.sub(r".*: refused: ('.*?': )?", "", line)] += 1
                elif outcome not in ("passed", "refused") and not is_drawn:
                    print(line.replace(f"{SUITE}/", ""), flush=True)

    for cause, times in causes.most_common():
        print(f"{times:3} refused: {cause}")
    for group, count in counts.items():
        outcomes = ", ".join(f"{count[each]} {each}" for each in ("passed", "refused", "wrong", "crashed"))
        print(f"{group}: {count.total()} tests, {outcomes}")
    faults = sum(count["wrong"] + count["crashed"] for count in counts.values())
    too_few = not arguments.match and counts[IN_SCOPE]["passed"] < LEAST_SHARE * counts[IN_SCOPE].total()
    return 1 if faults or too_few else 0


if __name__ == "__main__":
    sys.exit(main())
