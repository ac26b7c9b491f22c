"""Times NonMaxSuppression and RoiAlign beside ONNX Runtime, on one thread, each as a model of one node."""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.engines import Array, Engine, Inputs, OnnxRuntime, Weft
from bench.models import check, cpu_name, race, with_spread

Case = tuple[str, onnx.ModelProto, Inputs]
RANDOM = np.random.default_rng(1)


def one_node(kind: str, inputs: Inputs, constants: Inputs, result: int, **attributes: Any) -> onnx.ModelProto:
    graph = helper.make_graph(
        [helper.make_node(kind, [*inputs, *constants], ["y"], **attributes)],
        kind,
        [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
            for name, value in inputs.items()
        ],
        [helper.make_tensor_value_info("y", result, None)],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 16)])


def boxes(count: int) -> Array:
    """Corners on a grid of 1/256, so that rounding cannot decide an overlap differently on the two sides."""
    low = RANDOM.integers(0, 180, (count, 2))
    return np.asarray(np.hstack([low, low + RANDOM.integers(16, 76, (count, 2))]) / 256, np.float32)


def suppression(anchors: int, classes: int, share: float) -> Case:
    inputs = {"boxes": boxes(anchors)[None], "scores": RANDOM.random((1, classes, anchors), np.float32)}
    limits = {
        "most": np.array([200]),
        "iou": np.array([0.5], np.float32),
        "score": np.array([1 - share], np.float32),
    }
    model = one_node("NonMaxSuppression", inputs, limits, onnx.TensorProto.INT64)
    return f"NMS, {anchors} boxes, {classes} classes, {share:.1%} pass", model, inputs


def alignment(regions: int, side: int, samples: int) -> Case:
    inputs = {
        "x": RANDOM.random((1, 256, side, side), np.float32),
        "rois": boxes(regions) * side,
        "images": np.zeros(regions, np.int64),
    }
    model = one_node(
        "RoiAlign",
        inputs,
        {},
        onnx.TensorProto.FLOAT,
        output_height=7,
        output_width=7,
        sampling_ratio=samples,
    )
    return f"RoiAlign, {regions} of 256x{side}x{side}, ratio {samples}", model, inputs


def cases() -> Iterator[Case]:
    for classes in (21, 91):
        for share in (0.001, 0.05, 1):
            yield suppression(8732, classes, share)
    yield suppression(87320, 21, 0.05)
    yield alignment(100, 38, 2)
    yield alignment(100, 38, 0)
    yield alignment(1000, 38, 2)
    yield alignment(10, 200, 2)


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench detection", description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="time spent racing, for each row")
    parser.add_argument("--shim", type=Path, default=Path("build/lib/libmodel_shim.so"))
    arguments = parser.parse_args()

    print(f"{'operator':46}{'Weft ms':>9}{'ORT ms':>9}{'ORT / Weft':>20}")
    for name, model, inputs in cases():
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            onnx.save(model, path)
            engines: list[Engine] = [Weft(path, inputs, 1, arguments.shim), OnnxRuntime(path, inputs, 1)]
        engines[1].run()
        expected = engines[1].outputs()
        check(engines[0], expected)
        if expected[0].dtype == np.int64:
            np.testing.assert_array_equal(engines[0].outputs()[0], expected[0])
        seconds = race(engines, arguments.seconds)
        ours, theirs = 1000 * np.median(seconds, axis=0)
        print(
            f"{name:46}{ours:9.2f}{theirs:9.2f}{with_spread(seconds[:, 1] / seconds[:, 0]):>20}", flush=True
        )
    print(f"{cpu_name()}; {engines[1].version}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
