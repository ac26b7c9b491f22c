"""Writes the few small ONNX test folders that exercise the file format, and the plugin tutorial's."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, parser

ROOT = Path(__file__).parent.parent


def write(folder: Path, model: Any, inputs: list[Any], outputs: list[Any], **options: Any) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "test_data_set_0").mkdir(parents=True)
    onnx.save(model, folder / "model.onnx", **options)
    for role, values in (("input", inputs), ("output", outputs)):
        for position, value in enumerate(values):
            tensor = numpy_helper.from_array(np.array(value, np.float32))
            onnx.save_tensor(tensor, folder / "test_data_set_0" / f"{role}_{position}.pb")


def external_data(name: str, extent: str) -> None:
    model = parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        add (float[{extent}] x) => (float[2] y) {{ y = Add(x, w) }}""")
    model.graph.initializer.append(numpy_helper.from_array(np.array([10, 20], np.float32), "w"))
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    write(ROOT / "tests/models" / name, model, [[1, 2]], [[11, 22]], **options)


def half_weights_in_a_function() -> None:
    model = parser.parse_model("""
        <ir_version: 9, opset_import: ["" : 19, "local" : 1]>
        main (float[4] x) => (float[4] y, float[4] z) {
          y = local.Shift<slope = 0.5>(x, half)
          z = local.Shift(x, brain)
        }
        <domain: "local", opset_import: ["" : 19]>
        Shift<slope: float = 0.25>(x, w) => (y) {
          wide = Cast<to = 1>(w)
          sum = Add(x, wide)
          y = LeakyRelu<alpha: float = @slope>(sum)
        }""")
    model.graph.initializer.extend(
        [
            numpy_helper.from_array(np.array([1.5, -6, 2**-20, 1000], np.float16), "half"),
            helper.make_tensor("brain", onnx.TensorProto.BFLOAT16, [4], [1.5, -6, 2**-20, 256]),
        ]
    )
    outputs = [[2.5, -2, 2**-20, 1004], [2.5, -1, 2**-20, 260]]
    write(ROOT / "tests/models/half_weights_in_a_function", model, [[1, 2, 0, 4]], outputs)


def plugin_model() -> None:
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17, "example" : 1]>
        main (float[rows, 3] x) => (float[rows] low, float[rows] high) {
          [magnitude] positive = Abs(x)
          [extremes] low, high = example.MinMax(positive)
        }""")
    write(ROOT / "docs/tutorials/plugin/model", model, [[[1, -5, 3], [-2, 8, -9]]], [[1, 2], [5, 9]])


if __name__ == "__main__":
    external_data("external_data", "2")
    external_data("open_external_data", "n")
    half_weights_in_a_function()
    plugin_model()
