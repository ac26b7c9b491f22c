"""Hands random ONNX models to guarded_check."""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tools.random_model import RandomModel
from tools.random_open_model import RandomOpenModel

BATCH = 20


def faults_in(checker: Path, seeds: range, kind: type[RandomModel]) -> int:
    """A model that shows a fault is kept beside the checker."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch) / f"random_{seed}" for seed in seeds]
        for seed, folder in zip(seeds, folders, strict=True):
            kind(seed).write(folder)
        if subprocess.run([checker, *folders], capture_output=True).returncode == 0:
            return 0
        faults = 0
        for folder in folders:
            result = subprocess.run([checker, folder], capture_output=True, text=True, errors="replace")
            if result.returncode != 0:
                faults += 1
                kept = shutil.copytree(folder, checker.with_name(folder.name), dirs_exist_ok=True)
                print(f"{kept}: status {result.returncode}\n{result.stdout}{result.stderr}", flush=True)
        # A fault that does not come again is still one.
        return max(faults, 1)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checker", type=Path, help="the program guarded_check")
    parser.add_argument("--count", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="that of the first model")
    parser.add_argument("--open", action="store_true", help="leave sizes open, and run each model at several")
    arguments = parser.parse_args()
    kind = RandomOpenModel if arguments.open else RandomModel
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    faults = sum(
        faults_in(arguments.checker, seeds[at : at + BATCH], kind) for at in range(0, len(seeds), BATCH)
    )
    print(f"{len(seeds)} random models, {faults} with a fault")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
