"""Compiles plausible convolutions over layouts, targets and thread counts, and reports the slow ones."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TARGETS = ["sse4.1", "avx2", "avx512", "avx512-vnni", "neon", "neon-dot"]
CHANNELS = [3, 16, 24, 32, 48, 64, 64, 96, 128, 256, 512]
SIDES = [7, 13, 14, 19, 28, 32, 56, 56, 75, 112, 224]
MOST_IMAGE_ELEMENTS = 4_000_000


def random_convolution(dice: random.Random) -> list[str]:
    """Flags for `weft compile`. Half are 3x3 with stride 1, which have the most plans to choose from."""
    channels, side = dice.choice(CHANNELS), dice.choice(SIDES)
    while channels * side * side > MOST_IMAGE_ELEMENTS:
        side //= 2
    kernel, stride = dice.choice([(3, 1)] * 6 + [(1, 1), (1, 2), (3, 2), (5, 1), (5, 2), (7, 2)])
    is_depthwise = kernel > 1 and dice.random() < 0.15
    filters = channels if is_depthwise or dice.random() < 0.4 else dice.choice(CHANNELS[1:])
    batch, width = dice.choice([1, 1, 1, 2, 8]), dice.choice([side, side, side * 4 // 3])
    layout = dice.choice(["nchw", "nhwc"])
    image = [batch, channels, side, width] if layout == "nchw" else [batch, side, width, channels]
    weights = [filters, 1 if is_depthwise else channels, kernel, kernel]
    attributes = {
        "pads": dice.choice([kernel // 2] * 3 + [0]),
        "strides": stride,
        "groups": channels if is_depthwise else 1,
        "layout": layout,
    }
    return [
        *("--op", "conv2d"),
        *("--shape", "x=" + "x".join(map(str, image))),
        *("--shape", "w=" + "x".join(map(str, weights))),
        *(word for name, value in attributes.items() for word in ("--attr", f"{name}={value}")),
        *("--target", dice.choice(TARGETS)),
        *("--threads", str(dice.choice([1, 1, 2, 3, 4, 8, 16]))),
    ]


def seconds_to_compile(weft: Path, flags: list[str], timeout: float) -> float:
    with tempfile.TemporaryDirectory() as folder:
        start = time.perf_counter()
        try:
            command = [str(weft), "compile", *flags, "--name", "layer", "--no-archive", "-o", folder]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=timeout)
        except subprocess.TimeoutExpired:
            return timeout
        return time.perf_counter() - start


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev faults convolutions", description=__doc__)
    parser.add_argument("weft", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--count", type=int, default=300)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--seconds", type=float, default=5, help="the most that one may take")
    arguments = parser.parse_args()

    times = []
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        flags = random_convolution(random.Random(seed))
        times.append(seconds_to_compile(arguments.weft, flags, 4 * arguments.seconds))
        if times[-1] > arguments.seconds:
            print(f"{times[-1]:.1f} s, seed {seed}: {' '.join(flags)}", flush=True)
    slow = sum(seconds > arguments.seconds for seconds in times)
    print(
        f"{len(times)} convolutions: median {sorted(times)[len(times) // 2]:.2f} s, "
        f"longest {max(times):.2f} s, {slow} over {arguments.seconds:g} s"
    )
    return 1 if slow else 0


if __name__ == "__main__":
    sys.exit(main())
