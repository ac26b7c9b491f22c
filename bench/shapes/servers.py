"""Weft and its peers, each loaded once with the model's sizes left open, and run on inputs of any shape."""

import ctypes
import math
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.engines import Array, Inputs, require_success

DTYPES = {b"f32": "float32", b"f16": "float16", b"i64": "int64", b"bool": "bool"}
DTYPE_NAMES = {np.dtype(dtype): name for name, dtype in DTYPES.items()}


class Server(Protocol):
    version: str

    def serve(self, inputs: Inputs) -> list[Array]: ...


class Served:
    """One request, as an engine for a race."""

    def __init__(self, server: Server, inputs: Inputs) -> None:
        self.version = server.version
        self._serve = partial(server.serve, inputs)
        self._outputs: list[Array] = []

    def run(self) -> None:
        self._outputs = self._serve()

    def outputs(self) -> list[Array]:
        return self._outputs


class ArrayView(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("dtype", ctypes.c_char_p),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
    )


class WeftSession:
    """Reached through shims/session_shim.cpp. The outputs are valid until the next call has ended."""

    version = "Weft"

    def __init__(self, model: Path, threads: int, shim: Path) -> None:
        self._handle = ctypes.c_void_p()
        self._library = ctypes.CDLL(str(shim.resolve()))
        self._library.session_open.restype = self._library.session_run.restype = ctypes.c_char_p
        self._library.session_output.restype = ctypes.c_bool
        self._open(model, threads)

    def _open(self, model: Path, threads: int) -> None:
        require_success(self._library.session_open(bytes(model), threads, ctypes.byref(self._handle)))

    def __del__(self) -> None:
        if self._handle:
            self._library.session_close(self._handle)

    def kernels_compiled(self) -> int:
        return int(self._library.session_kernels_compiled(self._handle))

    def serve(self, inputs: Inputs) -> list[Array]:
        self.prepared(inputs)()
        return self.outputs()

    def prepared(self, inputs: Inputs) -> Callable[[], None]:
        """A call on these arrays, which must outlive it."""
        views = [
            ArrayView(name.encode(), DTYPE_NAMES[each.dtype], each.ctypes.data, each.ndim, each.ctypes.shape)
            for name, each in inputs.items()
        ]
        array = (ArrayView * len(views))(*views)
        return lambda: require_success(self._library.session_run(self._handle, array, len(array)))

    def outputs(self) -> list[Array]:
        outputs: list[Array] = []
        view = ArrayView()
        while self._library.session_output(self._handle, ctypes.c_size_t(len(outputs)), ctypes.byref(view)):
            shape = view.shape[: view.rank]
            dtype = np.dtype(DTYPES[view.dtype])
            elements = (ctypes.c_char * (math.prod(shape) * dtype.itemsize)).from_address(view.data or 0)
            outputs.append(np.frombuffer(memoryview(elements), dtype).reshape(shape))
        return outputs


class WeftRequest:
    """One request, as an engine for a race. As with a fixed build, Python converts nothing in a run."""

    version = "Weft"

    def __init__(self, session: WeftSession, inputs: Inputs) -> None:
        self._session = session
        self._inputs = inputs
        self._call = session.prepared(inputs)

    def run(self) -> None:
        self._call()

    def outputs(self) -> list[Array]:
        return self._session.outputs()


class OnnxRuntimeSession:
    def __init__(self, model: Path | bytes, threads: int) -> None:
        import onnxruntime

        self.version = f"ONNX Runtime {onnxruntime.__version__}"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options)

    def serve(self, inputs: Inputs) -> list[Array]:
        return list(self._session.run(None, inputs))


class OpenVinoSession:
    def __init__(self, model: Path, threads: int) -> None:
        # Without this module OpenVINO reports nothing to its makers.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self.version = f"OpenVINO {openvino.__version__.split('-')[0]}"
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()

    def serve(self, inputs: Inputs) -> list[Array]:
        return list(self._request.infer(inputs, share_inputs=True, share_outputs=True).values())
