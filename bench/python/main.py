"""Times Weft's operators from Python. Results are checked first.

calls  The cost of a call on small tensors, and the time on large ones beside a call from C++.
model  ConvNeXt-Tiny, with each block's depthwise convolution, norm, product and GELU as one operator.
"""

from bench.parts import run_part
from bench.python import calls, model

if __name__ == "__main__":
    run_part("python", __doc__, {"calls": calls.run, "model": model.run}, "not used", seconds=2)
