"""Writes small ONNX test folders: for the file format, the rarer converters and the plugin tutorial."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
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


def with_reference(name: str, text: str, inputs: dict[str, list[int]], **weights: list[int]) -> None:
    """Inputs and weights are given by their shapes."""
    random = np.random.default_rng(0)
    model = parser.parse_model('<ir_version: 10, opset_import: ["" : 21]>' + text)
    for key, shape in weights.items():
        model.graph.initializer.append(
            numpy_helper.from_array(random.standard_normal(shape, np.float32), key)
        )
    feed = {key: random.standard_normal(shape, np.float32) for key, shape in inputs.items()}
    outputs = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    write(ROOT / "tests/models" / name, model, list(feed.values()), list(outputs))


CONTROL_FLOW = """
main (float[steps, 1, 3] x) => (float[count, 2] y, float[steps, 2] sums)
<int64[2] rows = {-1, 2}, int64 most = {9}, float limit = {0.1}, float[2] start = {0, 1}, bool yes = {1}> {
  a = LSTM<hidden_size = 2, direction = "reverse", clip = 3.0>(x, lstm_w, lstm_r)
  b = GRU<hidden_size = 2, activations = ["HardSigmoid", "Tanh"]>(x, gru_w, gru_r)
  both = Add(a, b)
  flat = Reshape(both, rows)
  last, sums = Scan(start, flat) <num_scan_inputs = 1,
      body = scan (float[2] s, float[2] e) => (float[2] t, float[2] o) {
    t = Add(s, e)
    o = Neg(t)
  }>
  none = SequenceEmpty()
  end, parts = Loop(most, yes, flat, none) <body = loop (int64 i, bool c, float[] v, seq(float[]) list)
      => (bool more, float[] u, seq(float[]) longer) {
    top = ReduceMax<keepdims = 0>(v)
    more = Greater(top, limit)
    u = If(more) <then_branch = halved () => (float[] p) { p = Mul(v, v) },
                  else_branch = doubled () => (float[] q) { q = Concat<axis = 0>(v, v) }>
    longer = SequenceInsert(list, u)
  }>
  y = ConcatFromSequence<axis = 0>(parts)
}"""

SIGNALS = """
main (float[1, 2, 4, 4] x) => (float[] spectra, float[] mel, float[] patches, float[] values, float[] loss)
<int64[3] line = {1, 32, 1}, int64 step = {3}, int64 eight = {8}, int64 rate = {800}, float low = {20},
 float high = {400}, int64[2] image = {3, 3}, int64[2] block = {2, 2}, int64[3] columns = {1, 8, 4},
 float[2] off_on = {0, 1}, int64[2] ends = {1, 1}> {
  sampled = GridSample<mode = "cubic", padding_mode = "reflection">(x, grid)
  bent = DeformConv<pads = [0, 0, 1, 1]>(sampled, w, offsets)
  signal = Reshape(bent, line)
  frames = STFT(signal, step, "", eight)
  spectra = DFT<inverse = 1>(frames)
  mel = MelWeightMatrix(step, eight, rate, low, high)
  small, places = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(x)
  large = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(small, places)
  flat = Reshape(large, columns)
  patches = Col2Im(flat, image, block)
  pooled = LpPool<kernel_shape = [2, 2], p = 3>(x)
  turned = ReverseSequence(pooled, ends)
  volumes = Det(turned)
  random = RandomUniformLike<low = 5.0, high = 6.0, seed = 1.0>(volumes)
  clipped = Min(volumes, random, high)
  values = Unique(clipped)
  labels = ArgMax<axis = 1, keepdims = 0>(x)
  hot = OneHot<axis = 1>(labels, step, off_on)
  loss = SoftmaxCrossEntropyLoss<ignore_index = 1>(hot, labels)
}"""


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
    recurrent = {"lstm_w": [1, 8, 3], "lstm_r": [1, 8, 2], "gru_w": [1, 6, 3], "gru_r": [1, 6, 2]}
    with_reference("control_flow", CONTROL_FLOW, {"x": [5, 1, 3]}, **recurrent)
    with_reference(
        "signals", SIGNALS, {"x": [1, 2, 4, 4]}, grid=[1, 4, 4, 2], w=[2, 2, 2, 2], offsets=[1, 8, 4, 4]
    )
