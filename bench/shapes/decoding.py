"""Decodes text with SmolLM2 and its cache, whose shape is new at each token, beside ONNX Runtime."""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

from bench.engines import Inputs
from bench.memory import resident_megabytes
from bench.models import wait_for_pools_to_sleep
from bench.shapes.servers import OnnxRuntimeSession, Server, WeftSession
from bench.transformers.decoders import WeftDecoder
from tools import transformer_zoo

TOKENS = 200
TOKENS_IN_A_TURN = 10
PROMPT = (
    "<|im_start|>user\nTell me a long story about a weaver and her loom.<|im_end|>\n<|im_start|>assistant\n"
)


class Decoder:
    """Takes the likeliest token each time."""

    def __init__(self, server: Server, folder: Path) -> None:
        from tokenizers import Tokenizer

        config = json.loads((folder / "config.json").read_text(encoding="utf-8"))
        empty = np.zeros((1, config["num_key_value_heads"], 0, config["head_dim"]), np.float32)
        layers = range(config["num_hidden_layers"])
        self.cache: Inputs = {
            f"past_key_values.{i}.{part}": empty for i in layers for part in ("key", "value")
        }
        self.tokens: list[int] = Tokenizer.from_file(str(folder / "tokenizer.json")).encode(PROMPT).ids
        self._server = server
        self._seen = 0

    def step(self) -> None:
        inputs = {
            "input_ids": np.array([self.tokens[self._seen :]], np.int64),
            "attention_mask": np.ones((1, len(self.tokens)), np.int64),
            "position_ids": np.arange(self._seen, len(self.tokens), dtype=np.int64)[None],
        }
        logits, *present = self._server.serve(inputs | self.cache)
        self.cache = dict(zip(self.cache, present, strict=True))
        self._seen = len(self.tokens)
        self.tokens.append(int(logits[0, -1].argmax()))

    def cache_megabytes(self) -> float:
        return sum(each.nbytes for each in self.cache.values()) / 1e6


def growth(model: Path, shim: Path | None) -> str:
    server = WeftSession(model, 1, shim) if shim else OnnxRuntimeSession(model, 1)
    decoder = Decoder(server, model.parent)
    decoder.step()
    before, cache_before = resident_megabytes("VmRSS"), decoder.cache_megabytes()
    for _ in range(TOKENS - 1):
        decoder.step()
    gain, cache_gain = resident_megabytes("VmRSS") - before, decoder.cache_megabytes() - cache_before
    return (
        f"{server.version} holds {before:.0f} MB after one token. "
        f"They grow by {gain:.1f}, and the cache by {cache_gain:.1f}."
    )


def growth_with_state(model: Path, shim: Path) -> str:
    decoder = WeftDecoder(model, 1, shim)
    decoder.step([1000])
    before = resident_megabytes("VmRSS")
    for _ in range(TOKENS - 1):
        decoder.step([1000])
    return f"With the cache as its state, Weft grows by {resident_megabytes('VmRSS') - before:.1f} MB."


def run(arguments: argparse.Namespace) -> None:
    model = transformer_zoo.fetch("smollm2_optimum_f32")
    for shim in (arguments.shim, None):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            print(process.submit(growth, model, shim).result())
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        print(process.submit(growth_with_state, model, arguments.shim).result())
    print(
        f"{'threads':>7}{'first s':>9}{'kernels':>9}{'later':>7}{'Weft ms a token':>17}{'ONNX Runtime':>14}"
    )
    for threads in arguments.threads:
        start = time.perf_counter()
        weft = WeftSession(model, threads, arguments.shim)
        ours = Decoder(weft, model.parent)
        ours.step()
        first_seconds = time.perf_counter() - start
        kernels = weft.kernels_compiled()
        theirs = Decoder(OnnxRuntimeSession(model, threads), model.parent)
        theirs.step()
        seconds = [0.0, 0.0]
        for done in range(1, TOKENS, TOKENS_IN_A_TURN):
            for side, decoder in enumerate((ours, theirs)):
                wait_for_pools_to_sleep()
                start = time.perf_counter()
                for _ in range(min(TOKENS_IN_A_TURN, TOKENS - done)):
                    decoder.step()
                seconds[side] += time.perf_counter() - start
        if ours.tokens != theirs.tokens:
            raise RuntimeError("Weft and ONNX Runtime chose other tokens")
        print(
            f"{threads:7}{first_seconds:9.1f}{kernels:9}{weft.kernels_compiled() - kernels:7}"
            f"{1000 * seconds[0] / (TOKENS - 1):17.1f}{seconds[1] / seconds[0]:14.2f}",
            flush=True,
        )
