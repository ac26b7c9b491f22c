"""Measures transformers. Results are checked first, and a ratio is the peer's time over Weft's.

speed      SmolLM2's tokens and prompts, beside ONNX Runtime and llama.cpp's Q4_0.
agreement  Each export of SmolLM2 and MiniLM, beside ONNX Runtime's results.
loading    SmolLM2's peak memory, and its start with a warm kernel cache.
attention  The kernel at six lengths, and Whisper's encoder.
"""

from bench.parts import run_part
from bench.transformers import agreement, attention, loading, speed

PARTS = {"speed": speed.run, "agreement": agreement.run, "loading": loading.run, "attention": attention.run}


if __name__ == "__main__":
    names = "these exports, as tools/transformer_zoo.py names them, or these lengths"
    run_part("decoding", __doc__, PARTS, names, seconds=1)
