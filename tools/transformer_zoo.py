"""Exports a language model with its cache, and a text encoder, in the forms that people deploy."""

import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import onnx

from tools import zoo

LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPTIMUM_REQUIREMENTS = Path(__file__).parent / "requirements/optimum.txt"


def run_module(*arguments: str | Path, environment: dict[str, str] | None = None) -> None:
    done = subprocess.run(
        [sys.executable, "-m", *arguments],
        capture_output=True,
        text=True,
        env=os.environ | (environment or {}),
        check=False,
    )
    if done.returncode != 0:
        raise RuntimeError(f"{arguments[0]} failed:\n{done.stderr[-2000:]}")


def with_optimum(precision: str, folder: Path) -> None:
    """Optimum needs an older transformers than the benchmarks have, so it gets one for this export alone."""
    with tempfile.TemporaryDirectory() as packages:
        zoo.pip("install", "--target", packages, "--requirement", OPTIMUM_REQUIREMENTS)
        flags = ["--model", LANGUAGE_MODEL, "--task", "text-generation-with-past", "--dtype", precision]
        run_module(
            "optimum.commands.optimum_cli",
            "export",
            "onnx",
            *flags,
            folder,
            environment={"PYTHONPATH": packages},
        )


def with_builder(precision: str, folder: Path) -> None:
    from huggingface_hub import snapshot_download

    source = snapshot_download(
        LANGUAGE_MODEL, allow_patterns=["*.json", "*.txt", "model.safetensors"], ignore_patterns="*/*"
    )
    with tempfile.TemporaryDirectory() as cache:
        flags = ["-i", source, "-p", precision, "-e", "cpu", "-c", cache, "--extra_options", "hf_token=false"]
        run_module("onnxruntime_genai.models.builder", "-o", folder, *flags)


def in_four_bits(original: Callable[[], Path], folder: Path) -> None:
    """With the defaults of ONNX Runtime's quantizer, which leave the activations in floats."""
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    logging.getLogger(MatMulNBitsQuantizer.__module__).setLevel(logging.WARNING)
    quantizer = MatMulNBitsQuantizer(onnx.load(original()), block_size=32)
    quantizer.process()
    quantizer.model.save_model_to_file(str(folder / "model.onnx"))


def optimized_minilm(folder: Path) -> None:
    from onnxruntime.transformers.optimizer import optimize_model

    optimize_model(str(minilm()), "bert", num_heads=12, hidden_size=384).save_model_to_file(
        str(folder / "model.onnx")
    )


def half_minilm(folder: Path) -> None:
    from onnxruntime.transformers.float16 import convert_float_to_float16

    onnx.save(convert_float_to_float16(onnx.load(minilm())), folder / "model.onnx")


def minilm() -> Path:
    return zoo.fetch("minilm") / "model.onnx"


EXPORTS: dict[str, Callable[[Path], None]] = {
    "smollm2_builder_f32": partial(with_builder, "fp32"),
    "smollm2_builder_int4": partial(with_builder, "int4"),
    "smollm2_optimum_f32": partial(with_optimum, "fp32"),
    "smollm2_optimum_f16": partial(with_optimum, "fp16"),
    "smollm2_optimum_q4": partial(in_four_bits, lambda: fetch("smollm2_optimum_f32")),
    "minilm_f16": half_minilm,
    "minilm_q4": partial(in_four_bits, minilm),
    "minilm_optimized": optimized_minilm,
}


def fetch(name: str) -> Path:
    return zoo.made_once(name, EXPORTS[name])
