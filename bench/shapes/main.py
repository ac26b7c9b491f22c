"""Times models and operators that are compiled once for all sizes. Results are checked first.

serving    MiniLM on 200 requests of seeded shapes. A ratio is the peer's total time over Weft's.
networks   One open build beside a fixed build for each of five sizes.
operators  The operators and scripts of their benchmarks, with named sizes beside constants.
decoding   200 tokens of a language model with a cache, which must be ONNX Runtime's.
"""

import argparse
from pathlib import Path

from bench.models import cpu_name
from bench.shapes import decoding, open_and_fixed, serving

PARTS = {
    "serving": serving.run,
    "networks": open_and_fixed.run_networks,
    "operators": open_and_fixed.run_operators,
    "decoding": decoding.run,
}


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="./dev bench shapes", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=PARTS, default="serving")
    parser.add_argument("names", nargs="*", help="only these networks or operators")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=1.5, help="time spent on each race")
    parser.add_argument("--shim", type=Path, default=Path("build/lib/libmodel_shim.so"))
    arguments = parser.parse_args()
    PARTS[arguments.part](arguments)
    print(cpu_name())


if __name__ == "__main__":
    main()
