"""A random ONNX model, with the outputs that ONNX Runtime gives."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

MOST_ELEMENTS = 6000

Kind = Callable[[str, list[int]], str]


class RandomModel:
    """Its values have rank 4 and stay near 1. Only the input is compared, so rounding decides nothing."""

    def __init__(self, seed: int) -> None:
        self.dice = np.random.default_rng(seed)
        shape = [self.between(1, 2), self.channels(), self.between(1, 11), self.between(1, 19)]
        self.x = self.dice.uniform(-1, 1, shape).astype(np.float32)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.names = (f"v{number}" for number in itertools.count())
        self.shapes: dict[str, tuple[int, ...]] = {"x": self.x.shape}
        for _ in range(self.between(2, 8)):
            self.grow()
        names = list(self.shapes)
        self.outputs = list(dict.fromkeys([names[-1], self.pick(names[1:] or names)]))
        if self.between(0, 3) == 0:
            self.outputs.append(self.chosen_by_data())
        if self.between(0, 2) == 0:
            self.outputs.append(self.in_integers())

    def between(self, low: int, high: int) -> int:
        return int(self.dice.integers(low, high + 1))

    def pick(self, choices: list[Any]) -> Any:
        return choices[self.between(0, len(choices) - 1)]

    def channels(self) -> int:
        return int(self.pick([1, 2, 3, 4, 7, 8, 16, 17, 33]))

    def constant(self, values: Any, dtype: Any = np.int64) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(values, dtype), f"c{len(self.constants)}"))
        return str(self.constants[-1].name)

    def weights(self, shape: list[int], terms: int = 1, low: float = -1) -> str:
        return self.constant(self.dice.uniform(low, 1, shape) / terms**0.5, np.float32)

    def node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op_type, inputs, [next(self.names)], **attributes))
        return str(self.nodes[-1].output[0])

    def declared_shape(self) -> list[int | str]:
        return list(self.x.shape)

    def proto(self, outputs: list[str]) -> onnx.ModelProto:
        x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, self.declared_shape())
        declared = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "random", [x], declared, self.constants)
        return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])

    def run(self, outputs: list[str], x: Any = None) -> list[Any]:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        session = onnxruntime.InferenceSession(self.proto(outputs).SerializeToString(), options)
        return list(session.run(None, {"x": self.x if x is None else x}))

    def kinds(self) -> list[Kind]:
        kinds: list[Kind] = [self.convolved, self.convolved, self.mapped, self.combined, self.pooled]
        return [*kinds, self.multiplied, self.normalized, self.reduced, self.moved, self.moved]

    def grow(self) -> None:
        names = list(self.shapes)
        x = self.pick(names) if self.between(0, 3) == 0 else names[-1]
        y = self.pick([*self.kinds(), self.branched, self.looped])(x, list(self.shapes[x]))
        [value] = self.run([y])
        if value.size <= MOST_ELEMENTS:
            self.shapes[y] = value.shape

    def convolved(self, x: str, shape: list[int]) -> str:
        size, stride, outputs = self.pick([1, 2, 3, 3, 3, 5]), self.pick([1, 1, 2]), self.channels()
        if self.between(0, 5) == 0:
            w = self.weights([shape[1], outputs, size, size], shape[1] * size * size)
            return self.node("ConvTranspose", x, w, strides=[stride, stride])
        groups = self.pick([1, 1, shape[1]])
        outputs = outputs if groups == 1 else groups
        w = self.weights([outputs, shape[1] // groups, size, size], shape[1] // groups * size * size)
        dilation = self.pick([1, 1, 1, 2])
        window = {"pads": [size // 2 * dilation] * 4, "strides": [stride] * 2, "dilations": [dilation] * 2}
        return self.node("Conv", x, w, self.weights([outputs]), group=groups, **window)

    def mapped(self, x: str, shape: list[int]) -> str:
        return self.node(
            self.pick(["Relu", "Tanh", "Neg", "Abs", "Erf", "LeakyRelu", "HardSwish", "Softplus"]), x
        )

    def combined(self, x: str, shape: list[int]) -> str:
        twins = [name for name, other in self.shapes.items() if list(other) == shape and name != x]
        spread = [self.pick([1, extent]) for extent in shape[self.between(0, 4) :]]
        other = self.pick(twins) if twins and self.between(0, 1) else self.weights(spread)
        return self.node(self.pick(["Add", "Sub", "Mul", "Max"]), x, other)

    def pooled(self, x: str, shape: list[int]) -> str:
        window = {
            "kernel_shape": [self.between(2, 3), 3],
            "pads": [1] * 4,
            "strides": [self.between(1, 2)] * 2,
        }
        return self.node(self.pick(["MaxPool", "AveragePool"]), x, **window)

    def multiplied(self, x: str, shape: list[int]) -> str:
        if self.between(0, 2) == 0:
            return self.node("Tanh", self.node("MatMul", x, self.node("Transpose", x, perm=[0, 1, 3, 2])))
        return self.node("MatMul", x, self.weights([shape[3], self.channels()], shape[3]))

    def normalized(self, x: str, shape: list[int]) -> str:
        kind = self.between(0, 2)
        if kind == 0:
            return self.node("Softmax", x, axis=self.between(0, 3))
        if kind == 1:
            return self.node(
                "LayerNormalization", x, self.weights(shape[3:]), self.weights(shape[3:]), epsilon=0.1
            )
        statistics = [self.weights([shape[1]], low=low) for low in (-1, -1, -1, 0.5)]
        return self.node("BatchNormalization", x, *statistics)

    def reduced(self, x: str, shape: list[int]) -> str:
        axes = self.dice.choice(4, self.between(1, 2), replace=False)
        return self.node(self.pick(["ReduceMean", "ReduceMax", "ReduceMin"]), x, self.constant(axes))

    def moved(self, x: str, shape: list[int]) -> str:
        axis, kind = self.between(0, 3), self.between(0, 6)
        if kind == 0:
            return self.node("Transpose", x, perm=self.dice.permutation(4).tolist())
        if kind == 1:
            return self.node("Reshape", x, self.constant(self.dice.permutation(shape)))
        if kind == 2:
            return self.node("Concat", self.node("Abs", x), x, axis=axis)
        if kind == 3:
            # A division under the padding's mask has lanes of 0 / 0.
            if self.between(0, 1):
                x = self.node("Div", x, self.weights(shape[2:], low=0.5))
            pads = [0, 0, self.between(0, 2), self.between(0, 2), 0, 0, 1, self.between(0, 2)]
            return self.node("Pad", x, self.constant(pads), mode=self.pick(["constant", "edge"]))
        if kind == 4:
            start, end, step = self.pick([(-1, -9999, -2), (0, 9999, 3), (shape[axis] // 2, 9999, 1)])
            return self.node("Slice", x, *(self.constant([number]) for number in (start, end, axis, step)))
        if kind == 5:
            places = self.dice.integers(-shape[axis], shape[axis], self.between(1, 9))
            return self.node("Gather", x, self.constant(places), axis=axis)
        scales = self.constant([1, 1, 2, 2], np.float32)
        return self.node("Resize", x, "", scales, mode=self.pick(["nearest", "linear"]))

    def subgraph(self, inputs: list[onnx.ValueInfoProto], fill: Callable[[], list[str]]) -> onnx.GraphProto:
        start = len(self.nodes)
        outputs = [helper.make_empty_tensor_value_info(self.node("Identity", each)) for each in fill()]
        inner, self.nodes = self.nodes[start:], self.nodes[:start]
        return helper.make_graph(inner, "inner", inputs, outputs)

    def count_from_data(self, below: int) -> str:
        chosen = self.node("Greater", "x", self.constant(self.dice.uniform(-1, 1), np.float32))
        count = self.node("ReduceSum", self.node("Cast", chosen, to=onnx.TensorProto.INT64), keepdims=0)
        return self.node("Mod", count, self.constant(below))

    def branched(self, x: str, shape: list[int]) -> str:
        """The branches may differ in any extent, and hold branches and loops themselves."""
        condition = self.node("Equal", self.count_from_data(2), self.constant(0))

        def arm() -> onnx.GraphProto:
            return self.subgraph(
                [], lambda: [self.pick([*self.kinds(), self.branched, self.looped])(x, shape)]
            )

        return self.node("If", condition, then_branch=arm(), else_branch=arm())

    def looped(self, x: str, shape: list[int]) -> str:
        """Data or the loop's own condition ends it. It gives what it carries, which may grow, or stacks."""
        kind = self.between(0, 2)
        number, _, carried, last, stack = names = list(itertools.islice(self.names, 5))
        types = (onnx.TensorProto.INT64, onnx.TensorProto.BOOL, onnx.TensorProto.FLOAT)
        inputs = list(map(helper.make_tensor_value_info, names, types, ([], [], None)))

        def body() -> list[str]:
            goes_on = self.node("Less", number, self.constant(self.between(0, 4)))
            if kind == 0:
                longer = self.node(
                    "Concat", self.pick([carried, self.mapped(carried, shape)]), x, axis=self.between(0, 3)
                )
                return [goes_on, longer, x]
            y = self.node("Tanh", self.pick([self.combined, self.normalized])(carried, shape))
            return [goes_on, y, self.mapped(y, shape)]

        trips = self.node("Add", self.count_from_data(4), self.constant(int(kind == 2)))
        operands = [trips, self.constant(True, np.bool_), x]
        graph = self.subgraph(inputs, body)
        self.nodes.append(helper.make_node("Loop", operands, [last, stack], body=graph))
        return self.node("ReduceMax", stack, self.constant([0]), keepdims=0) if kind == 2 else last

    def chosen_by_data(self) -> str:
        limit = self.constant(self.pick([-2, 0, 0.9, 2]), np.float32)
        places = self.node("Transpose", self.node("NonZero", self.node("Greater", "x", limit)))
        return self.node("Tanh", self.node("GatherND", "x", places))

    def in_integers(self) -> str:
        """Weights of 7, 8 or 9 bits, of the input's type: ONNX Runtime's sums of mixed types can saturate."""
        shape = self.x.shape
        dtype, middle = self.pick([(np.uint8, 128), (np.int8, 0)])
        zero = self.constant(middle + self.between(-3, 3), dtype)
        x = self.node("QuantizeLinear", "x", self.constant(1 / 128, np.float32), zero)
        low, high, center = self.pick([(-64, 64, 0), (-128, 127, 0), (-128, 127, -8)])

        def product(op_type: str, weights: list[int], **attributes: Any) -> str:
            w = self.constant(middle + self.dice.integers(low, high + 1, weights), dtype)
            return self.node(op_type, x, w, zero, self.constant(middle + center, dtype), **attributes)

        if self.between(0, 2) == 0:
            return product("MatMulInteger", [shape[3], self.channels()])
        size, stride, groups = self.pick([1, 3]), self.between(1, 2), self.pick([1, 1, shape[1]])
        weights = [self.channels() if groups == 1 else groups, shape[1] // groups, size, size]
        return product("ConvInteger", weights, group=groups, pads=[size // 2] * 4, strides=[stride] * 2)

    def data_sets(self) -> list[tuple[Any, list[Any]]]:
        return [(self.x, self.run(self.outputs))]

    def write(self, folder: Path) -> None:
        for number, (x, outputs) in enumerate(self.data_sets()):
            data = folder / f"test_data_set_{number}"
            data.mkdir(parents=True)
            onnx.save_tensor(numpy_helper.from_array(x), data / "input_0.pb")
            for position, value in enumerate(outputs):
                onnx.save_tensor(numpy_helper.from_array(value), data / f"output_{position}.pb")
        onnx.save(self.proto(self.outputs), folder / "model.onnx")
