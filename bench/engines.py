"""Weft and its peers behind one interface, each at its best settings for latency in float32."""

import ctypes
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]
Inputs = dict[str, Array]


def require_success(message: bytes | None) -> None:
    """A function of a shim returns null or an error's message."""
    if message is not None:
        raise RuntimeError(message.decode())


class Engine(Protocol):
    version: str

    def run(self) -> None: ...

    def outputs(self) -> list[Array]: ...


class Weft:
    """Reached through shims/model_shim.cpp. Arrays cross as files, outside the timed part."""

    version = "Weft"

    def __init__(self, model: Path, inputs: Inputs, threads: int, shim: Path) -> None:
        self._handle = ctypes.c_void_p()
        self._library = ctypes.CDLL(str(shim.resolve()))
        for function in (self._library.shim_open, self._library.shim_run, self._library.shim_save_outputs):
            function.restype = ctypes.c_char_p
        with tempfile.TemporaryDirectory() as folder:
            for position, value in enumerate(inputs.values()):
                np.save(Path(folder) / f"{position}.npy", value)
            require_success(
                self._library.shim_open(
                    bytes(model), bytes(Path(folder)), threads, ctypes.byref(self._handle)
                )
            )

    def __del__(self) -> None:
        if self._handle:
            self._library.shim_close(self._handle)

    def run(self) -> None:
        require_success(self._library.shim_run(self._handle))

    def outputs(self) -> list[Array]:
        with tempfile.TemporaryDirectory() as folder:
            require_success(self._library.shim_save_outputs(self._handle, bytes(Path(folder))))
            return [np.load(path) for path in sorted(Path(folder).iterdir(), key=lambda path: int(path.stem))]


class OnnxRuntime:
    def __init__(self, model: Path, inputs: Inputs, threads: int) -> None:
        import onnxruntime

        self.version = f"ONNX Runtime {onnxruntime.__version__}"
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
        options.intra_op_num_threads = threads
        self._session = onnxruntime.InferenceSession(model, options)
        # Weft compiles for the shapes that it is given, so the peers are told them too.
        named = {
            (size, extent)
            for declared in self._session.get_inputs()
            for size, extent in zip(declared.shape, inputs[declared.name].shape, strict=True)
            if isinstance(size, str)
        }
        # Some exporters name every unknown size "?".
        uses = Counter(size for size, _ in named)
        open_sizes = {size: extent for size, extent in named if uses[size] == 1}
        if open_sizes:
            del self._session
            for size, extent in open_sizes.items():
                options.add_free_dimension_override_by_name(size, extent)
            self._session = onnxruntime.InferenceSession(model, options)
        self._binding = self._session.io_binding()
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        for output in self._session.get_outputs():
            self._binding.bind_output(output.name)

    def run(self) -> None:
        self._session.run_with_iobinding(self._binding)

    def outputs(self) -> list[Array]:
        return list(self._binding.copy_outputs_to_cpu())


class OpenVino:
    def __init__(self, model: Path, inputs: Inputs, threads: int) -> None:
        # Without this module OpenVINO reports nothing to its makers.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self.version = f"OpenVINO {openvino.__version__.split('-')[0]}"
        core = openvino.Core()
        network = core.read_model(model)
        network.reshape({name: list(value.shape) for name, value in inputs.items()})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._request = core.compile_model(network, "CPU", settings).create_infer_request()
        for name, value in inputs.items():
            self._request.set_tensor(name, openvino.Tensor(value.copy()))

    def run(self) -> None:
        self._request.infer(share_outputs=True)

    def outputs(self) -> list[Array]:
        return [np.array(tensor.data) for tensor in self._request.output_tensors]
