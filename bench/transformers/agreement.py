"""Checks the exports of a language model and of a text encoder against ONNX Runtime.

A float32 model must be within 1e-4 of its largest output. Any other may be 1.1 times as far from the float32
model as ONNX Runtime is.
"""

import argparse
from collections.abc import Callable

import numpy as np

from bench.engines import Array
from bench.models import MOST_DISTANCE_RATIO, TOLERANCE
from bench.shapes.networks import tokens
from bench.shapes.servers import OnnxRuntimeSession, Server, WeftSession
from bench.transformers.decoders import Decoder, OnnxRuntimeDecoder, WeftDecoder
from tools import transformer_zoo

TEXT = (
    "<|im_start|>user\nHow does a loom work?<|im_end|>\n<|im_start|>assistant\n"
    "A loom holds the warp threads under "
    "tension, so that the weft can be woven through them. The heddles lift every other thread, the shuttle "
    "carries the weft across, and the reed beats it into place. Then the other threads are lifted in turn."
)
STEPS = 16


def logits(decoder: Decoder) -> Array:
    """Of a prompt, and then of single tokens, which are the same for every side."""
    from tokenizers import Tokenizer

    tokenizer = transformer_zoo.fetch("smollm2_builder_int4").parent / "tokenizer.json"
    ids = Tokenizer.from_file(str(tokenizer)).encode(TEXT).ids
    decoder.reset()
    steps = [ids[:-STEPS], *([each] for each in ids[-STEPS:])]
    return np.concatenate([decoder.step(each).astype(np.float32) for each in steps])


def embeddings(server: Server) -> Array:
    """Of batches whose first text is padded."""
    results = []
    for shape in ((1, 128), (3, 37), (2, 3)):
        inputs = tokens(shape, np.random.default_rng(0))
        inputs["attention_mask"][0, shape[1] * 2 // 3 :] = 0
        results.append(server.serve(inputs)[0].astype(np.float32).flatten())
    return np.concatenate(results)


def verdict(name: str, ours: Array, theirs: Array, exact: Callable[[], Array]) -> str:
    if name.endswith(("_f32", "_optimized")):
        error = np.abs(ours - theirs).max() / np.abs(theirs).max()
        is_right, text = error <= TOLERANCE, f"{error:.1e} of the largest output"
    else:
        wanted = exact()
        own, other = (np.linalg.norm(side - wanted) / np.linalg.norm(wanted) for side in (ours, theirs))
        is_right = own <= MOST_DISTANCE_RATIO * other
        text = f"{own:.3g} from the float32 model, and ONNX Runtime {other:.3g}"
    if not is_right:
        raise RuntimeError(f"{name} is wrong: {text}")
    return text


def check_decoders(name: str, ours: Decoder, theirs: Decoder) -> str:
    def exact() -> Array:
        return logits(OnnxRuntimeDecoder(transformer_zoo.fetch("smollm2_builder_f32"), 1))

    return verdict(name, logits(ours), logits(theirs), exact)


def run(arguments: argparse.Namespace) -> None:
    threads = max(arguments.threads)
    for name in arguments.names or transformer_zoo.EXPORTS:
        model = transformer_zoo.fetch(name)
        if name.startswith("minilm"):
            ours, theirs = WeftSession(model, threads, arguments.shim), OnnxRuntimeSession(model, threads)
            text = verdict(
                name,
                embeddings(ours),
                embeddings(theirs),
                lambda: embeddings(OnnxRuntimeSession(transformer_zoo.minilm(), 1)),
            )
        else:
            text = check_decoders(
                name, WeftDecoder(model, threads, arguments.shim), OnnxRuntimeDecoder(model, threads)
            )
        print(f"{name:<22}{text}", flush=True)
