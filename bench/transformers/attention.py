"""Times attention alone, and Whisper's encoder, beside ONNX Runtime's and OpenVINO's fastest forms."""

import argparse
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from bench.engines import Array, Engine, Inputs, OnnxRuntime, OpenVino, Weft
from bench.models import check, race, read_tensors
from tools import network_zoo

LENGTHS = (128, 256, 512, 1024, 2048, 4096)
HEADS, SIZE = 8, 64


def one_node(path: Path, inputs: Inputs, node: str, opsets: str) -> Path:
    shape = list(inputs["q"].shape)
    signature = f"(float{shape} q, float{shape} k, float{shape} v) => (float{shape} y)"
    onnx.save(
        onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]> g {signature} {{ {node} }}"),
        path,
    )
    return path


class OpenVinoAttention:
    """Its own fused operator, with the heads first as that wants them."""

    version = "OpenVINO"

    def __init__(self, inputs: Inputs, is_causal: bool, threads: int) -> None:
        import openvino
        from openvino import opset13

        heads = [each.reshape(1, -1, HEADS, SIZE).swapaxes(1, 2).copy() for each in inputs.values()]
        parameters = [opset13.parameter(each.shape, np.float32) for each in heads]
        model = openvino.Model(
            opset13.scaled_dot_product_attention(*parameters, causal=is_causal), parameters
        )
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": "f32",
        }
        self._request = openvino.Core().compile_model(model, "CPU", settings).create_infer_request()
        for position, each in enumerate(heads):
            self._request.set_input_tensor(position, openvino.Tensor(each))

    def run(self) -> None:
        self._request.infer(share_outputs=True)

    def outputs(self) -> list[Array]:
        return [self._request.get_output_tensor().data.swapaxes(1, 2).reshape(1, -1, HEADS * SIZE)]


def ratio_to_fastest(engines: list[Engine], expected: list[Array], budget: float) -> tuple[float, float, str]:
    """Weft comes first. Gives its seconds, the ratio and the peer."""
    for engine in engines:
        check(engine, expected)
    seconds = race(engines, budget)
    ratios = np.median(seconds[:, 1:] / seconds[:, :1], axis=0)
    return float(np.median(seconds[:, 0])), float(ratios.min()), engines[1 + int(ratios.argmin())].version


def time_kernel(length: int, is_causal: bool, threads: int, arguments: argparse.Namespace) -> float:
    random = np.random.default_rng(0)
    inputs = {name: random.standard_normal((1, length, HEADS * SIZE), dtype=np.float32) for name in "qkv"}
    with tempfile.TemporaryDirectory() as folder:
        save: Callable[[str, str], Path] = partial(one_node, Path(folder) / "model.onnx", inputs)
        standard = save(
            f"y = Attention<q_num_heads={HEADS}, kv_num_heads={HEADS}, is_causal={is_causal:d}>(q, k, v)",
            '"": 23',
        )
        engines: list[Engine] = [
            Weft(standard, inputs, threads, arguments.shim),
            OnnxRuntime(standard, inputs, threads),
        ]
        own = f"y = com.microsoft.MultiHeadAttention<num_heads={HEADS}, unidirectional={is_causal:d}>(q,k,v)"
        engines.append(OnnxRuntime(save(own, '"": 17, "com.microsoft": 1'), inputs, threads))
    engines.append(OpenVinoAttention(inputs, is_causal, threads))
    engines[1].run()
    seconds, ratio, peer = ratio_to_fastest(engines, engines[1].outputs(), arguments.seconds)
    flops = 4 * HEADS * SIZE * length * length / (2 if is_causal else 1) / seconds
    label = f"{length}{', causal' if is_causal else ''}"
    print(f"{label:<16}{threads:7}{1000 * seconds:10.2f}{flops / 1e9:9.0f}{ratio:7.2f}  {peer}", flush=True)
    return ratio


def run(arguments: argparse.Namespace) -> None:
    whisper = network_zoo.folder_of("whisper_encoder")
    model, inputs = whisper / "model.onnx", read_tensors(whisper, "input")
    print(f"{'length':<16}{'threads':>7}{'Weft ms':>10}{'GFLOP/s':>9}{'ratio':>7}  fastest peer")
    for threads in arguments.threads:
        # This comes first, since it turns off OpenVINO's reports to its makers.
        engines: list[Engine] = [
            Weft(model, inputs, threads, arguments.shim),
            OnnxRuntime(model, inputs, threads),
            OpenVino(model, inputs, threads),
        ]
        seconds, ratio, peer = ratio_to_fastest(
            engines, list(read_tensors(whisper, "output").values()), arguments.seconds
        )
        print(
            f"{'Whisper encoder':<16}{threads:7}{1000 * seconds:10.2f}{'':9}{ratio:7.2f}  {peer}", flush=True
        )
        lengths = [int(each) for each in arguments.names] or LENGTHS
        ratios = [
            time_kernel(length, is_causal, threads, arguments)
            for is_causal in (False, True)
            for length in lengths
        ]
        print(f"{'geometric mean':<16}{threads:7}{np.exp(np.log(ratios).mean()):26.2f}")
