"""The `weft` command, which is a program of its own in the package."""

import os
import sys
from pathlib import Path


def main() -> None:
    program = Path(__file__).parent / "bin" / "weft"
    os.execv(program, ["weft", *sys.argv[1:]])
