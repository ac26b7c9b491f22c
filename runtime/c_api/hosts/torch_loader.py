"""Loads the extension that lies beside this file. `op` is its operator."""

import ctypes
from pathlib import Path

import torch

from .registration import onnx_table, register

_library = Path(__file__).with_name("extension.so")
torch.ops.load_library(_library)  # type: ignore[no-untyped-call, unused-ignore]
_describe = ctypes.CDLL(str(_library)).weft_torch_description
_describe.restype = ctypes.c_char_p

op = getattr(torch.ops.weft, "@stem@").default
register(op, _describe().decode())

__all__ = ["onnx_table", "op"]
