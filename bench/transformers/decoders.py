"""A language model that keeps its cache, in Weft and in ONNX Runtime."""

import ctypes
from pathlib import Path
from typing import Protocol

import numpy as np

from bench.engines import Array, Inputs, require_success
from bench.shapes.servers import WeftSession

CACHE_PREFIX = "past_key_values."
# The shape of SmolLM2's cache, and what one position takes in float32.
LAYERS, SHARED_HEADS, HEAD_SIZE = 30, 3, 64
CACHE_BYTES_A_TOKEN = LAYERS * 2 * SHARED_HEADS * HEAD_SIZE * 4
MOST_TOKENS = 1200


class Decoder(Protocol):
    version: str

    def reset(self) -> None: ...

    def step(self, tokens: list[int]) -> Array:
        """The logits after each of these further tokens."""


def step_inputs(seen: int, tokens: list[int], has_positions: bool) -> Inputs:
    inputs = {
        "input_ids": np.array([tokens], np.int64),
        "attention_mask": np.ones((1, seen + len(tokens)), np.int64),
    }
    if has_positions:
        inputs["position_ids"] = np.arange(seen, seen + len(tokens), dtype=np.int64)[None]
    return inputs


def is_from_builder(model: Path) -> bool:
    return (model.parent / "genai_config.json").exists()


def weight_bytes(model: Path) -> int:
    return sum(each.stat().st_size for each in model.parent.glob("model.onnx*"))


class WeftDecoder(WeftSession):
    def __init__(self, model: Path, threads: int, shim: Path, kernel_folder: str = "") -> None:
        self._kernel_folder = kernel_folder
        self._has_positions = not is_from_builder(model)
        self._seen = 0
        super().__init__(model, threads, shim)

    def _open(self, model: Path, threads: int) -> None:
        self._library.decoder_open.restype = ctypes.c_char_p
        folder = self._kernel_folder.encode()
        require_success(self._library.decoder_open(bytes(model), threads, folder, ctypes.byref(self._handle)))

    def reset(self) -> None:
        self._library.decoder_reset(self._handle)
        self._seen = 0

    def step(self, tokens: list[int]) -> Array:
        logits = self.serve(step_inputs(self._seen, tokens, self._has_positions))[0]
        self._seen += len(tokens)
        return np.asarray(logits[0])


class OnnxRuntimeDecoder:
    """Where the model allows it, the past and the present share one buffer, as in onnxruntime-genai."""

    def __init__(self, model: Path, threads: int) -> None:
        import onnxruntime

        self.version = f"ONNX Runtime {onnxruntime.__version__}"
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options)
        self._value_of = onnxruntime.OrtValue.ortvalue_from_numpy
        self._shares_buffer = is_from_builder(model)
        self._past = [each for each in self._session.get_inputs() if each.name.startswith(CACHE_PREFIX)]
        self.reset()

    def reset(self) -> None:
        self._seen = 0
        self._binding = self._session.io_binding()
        self._binding.bind_output("logits")
        dtype = np.float16 if self._past[0].type == "tensor(float16)" else np.float32
        shape = (1, SHARED_HEADS, MOST_TOKENS if self._shares_buffer else 0, HEAD_SIZE)
        self._cache = {each.name: self._value_of(np.zeros(shape, dtype)) for each in self._past}
        for name, value in self._cache.items() if self._shares_buffer else ():
            self._binding.bind_ortvalue_input(name, value)
            self._binding.bind_ortvalue_output(name.replace(CACHE_PREFIX, "present."), value)

    def step(self, tokens: list[int]) -> Array:
        inputs = step_inputs(self._seen, tokens, not self._shares_buffer)
        self._seen += len(tokens)
        if not self._shares_buffer:
            values = {name: self._value_of(each) for name, each in inputs.items()}
            names = ["logits", *(name.replace(CACHE_PREFIX, "present.") for name in self._cache)]
            logits, *present = self._session.run_with_ort_values(names, values | self._cache)
            self._cache = dict(zip(self._cache, present, strict=True))
            return np.asarray(logits.numpy()[0])
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("logits")
        self._session.run_with_iobinding(self._binding)
        return np.asarray(self._binding.get_outputs()[0].numpy()[0])
