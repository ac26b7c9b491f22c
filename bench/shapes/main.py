"""Times models and operators that are compiled once for all sizes. Results are checked first.

serving    MiniLM on 200 requests of seeded shapes. A ratio is the peer's total time over Weft's.
networks   One open build beside a fixed build for each of five sizes.
operators  The operators and scripts of their benchmarks, with named sizes beside constants.
decoding   200 tokens of a language model with a cache, which must be ONNX Runtime's.
"""

from bench.parts import run_part
from bench.shapes import decoding, open_and_fixed, serving

PARTS = {
    "serving": serving.run,
    "networks": open_and_fixed.run_networks,
    "operators": open_and_fixed.run_operators,
    "decoding": decoding.run,
}


if __name__ == "__main__":
    run_part("shapes", __doc__, PARTS, "only these networks or operators", seconds=1.5)
