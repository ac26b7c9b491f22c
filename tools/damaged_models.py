"""Runs truncated and byte-flipped copies of the test models. Each must end in time, with status 0 or 1."""

import argparse
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx

MODELS = Path(__file__).parent.parent / "tests" / "models"
NAMES = [
    "control_flow",
    "keras_vgg16_cifar",
    "signals",
    "torch_detector_nms",
    "torch_efficientnet_same_pad",
    "torch_roi_align",
    "torch_vit",
]
SECONDS = 120


class Original:
    def __init__(self, folder: Path) -> None:
        self.name = folder.name
        self.inputs = sorted((folder / "test_data_set_0").glob("input_*.pb"))
        self.data = (folder / "model.onnx").read_bytes()
        # Nearly all of a model is weights, in which a flip only changes a number.
        weights: set[int] = set()
        for tensor in onnx.load_from_string(self.data).graph.initializer:
            if len(tensor.raw_data) > 64:
                start = self.data.index(tensor.raw_data)
                weights.update(range(start, start + len(tensor.raw_data)))
        self.structure = [place for place in range(len(self.data)) if place not in weights]

    def damaged(self, seed: int) -> bytes:
        dice = random.Random(seed)
        if dice.random() < 0.2:
            return self.data[: dice.randrange(len(self.data))]
        data = bytearray(self.data)
        for place in dice.sample(self.structure, dice.choice([1, 1, 1, 2, 4])):
            data[place] ^= dice.choice([1 << dice.randrange(8), dice.randrange(1, 256)])
        return bytes(data)


def outcome(weft: Path, original: Original, seed: int, scratch: Path) -> str:
    """A copy that shows a fault is kept beside the command."""
    model = scratch / f"{original.name}-{seed}.onnx"
    model.write_bytes(original.damaged(seed))
    command: list[str | Path] = [weft, "run", model, "--threads", "1", "--input", *original.inputs]
    # A sanitizer's own status would pass for a refusal.
    settings = {"ASAN_OPTIONS": "abort_on_error=1", "UBSAN_OPTIONS": "abort_on_error=1"}
    try:
        result = subprocess.run(command, capture_output=True, timeout=SECONDS, env=os.environ | settings)
        said = result.stderr.decode(errors="replace")
        if result.returncode in (0, 1) and "bug in Weft" not in said:
            model.unlink()
            return "refused" if result.returncode else "ran"
        fault = f"status {result.returncode}: {said[:500]}"
    except subprocess.TimeoutExpired:
        fault = f"no end in {SECONDS} seconds"
    print(f"{shutil.move(model, weft.with_name(model.name))}: {fault}", flush=True)
    return "faults"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", type=Path, help="the weft command")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="that of the first copy")
    parser.add_argument("--models", nargs="+", default=NAMES, help="folders in tests/models")
    arguments = parser.parse_args()
    originals = [Original(MODELS / name) for name in arguments.models]
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        counts = Counter(
            pool.map(
                lambda seed: outcome(arguments.weft, originals[seed % len(originals)], seed, Path(scratch)),
                range(arguments.seed, arguments.seed + arguments.count),
            )
        )
    print(
        f"{counts.total()} copies:",
        ", ".join(f"{counts[each]} {each}" for each in ("ran", "refused", "faults")),
    )
    return 1 if counts["faults"] else 0


if __name__ == "__main__":
    sys.exit(main())
