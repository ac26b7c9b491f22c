"""Weft: tensor operators that are defined once, scheduled apart, and compiled to SIMD kernels."""

from ._core import *  # noqa: F403
from ._core import __version__ as __version__  # type: ignore[attr-defined]
from ._loops import const_range as const_range
from ._loops import output as output
from ._loops import range as range
from ._loops import scratch as scratch
from ._script import script as script
