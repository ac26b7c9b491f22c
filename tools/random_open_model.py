"""A random ONNX model whose batch, height and width are open, with outputs at several sizes."""

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import onnx
from onnxruntime.capi import onnxruntime_pybind11_state as ort

from tools.random_model import Kind, RandomModel

REFUSALS = (ort.Fail, ort.InvalidArgument, ort.RuntimeException)


class RandomOpenModel(RandomModel):
    """A node is kept only if ONNX Runtime takes it at every ordinary size."""

    def declared_shape(self) -> list[int | str]:
        return ["batch", self.x.shape[1], "height", "width"]

    def image(self, batch: int, height: int, width: int) -> Any:
        return self.dice.uniform(-1, 1, (batch, self.x.shape[1], height, width)).astype(np.float32)

    @cached_property
    def ordinary(self) -> list[Any]:
        sides = [(2, 5, 6), (3, self.between(6, 9), self.between(20, 41)), (2, self.between(12, 23), 7)]
        return [self.image(*each) for each in sides]

    def kinds(self) -> list[Kind]:
        return [*super().kinds(), self.by_its_shape, self.by_its_shape, self.same_padded]

    def grow(self) -> None:
        nodes, constants, shapes = list(self.nodes), list(self.constants), dict(self.shapes)
        try:
            super().grow()
            for x in self.ordinary:
                self.run([self.nodes[-1].output[0]], x)
        except REFUSALS:
            self.nodes, self.constants, self.shapes = nodes, constants, shapes

    def extent(self, x: str, axis: int) -> str:
        return self.node("Gather", self.node("Shape", x), self.constant([axis]))

    def by_its_shape(self, x: str, shape: list[int]) -> str:
        """The arithmetic that exporters write."""
        n, c, h, w = (self.extent(x, axis) for axis in range(4))
        one, two, rest = (self.constant([number]) for number in (1, 2, -1))

        def joined(*parts: str) -> str:
            return self.node("Concat", *parts, axis=0)

        kind = self.between(0, 6)
        if kind == 0:
            return self.node(
                "Reshape",
                x,
                self.pick([joined(n, c, rest, one), joined(one, rest, h, w), joined(n, w, rest, h)]),
            )
        if kind == 1:
            half = self.node("Div", self.node("Add", w, one), two)
            return self.node("Slice", x, self.node("Sub", w, half), w, self.constant([3]))
        if kind == 2:
            to_even = self.node("Mod", h, two)
            return self.node("Pad", x, joined(self.constant([0] * 6), to_even, one))
        if kind == 3:
            count = self.node("Squeeze", w, self.constant([0]))
            places = self.node("Range", self.constant(0), count, self.constant(1))
            return self.node("Mul", x, self.node("Cos", self.node("Cast", places, to=onnx.TensorProto.FLOAT)))
        if kind == 4:
            return self.node("Expand", self.node("ReduceMax", x, two), joined(n, one, w, one))
        if kind == 5:
            return self.node("Tile", self.node("ReduceMin", x, self.constant([3])), joined(one, one, one, h))
        real = self.node(
            "Mul", self.node("Cast", w, to=onnx.TensorProto.FLOAT), self.constant([1.5], np.float32)
        )
        wider = self.node("Cast", self.node("Ceil", real), to=onnx.TensorProto.INT64)
        return self.node("Resize", x, "", "", joined(n, c, self.node("Add", h, one), wider), mode="linear")

    def same_padded(self, x: str, shape: list[int]) -> str:
        size = self.between(2, 3)
        window = {"auto_pad": self.pick(["SAME_UPPER", "SAME_LOWER"]), "strides": [self.between(1, 2)] * 2}
        if self.between(0, 2) == 0:
            return self.node("MaxPool", x, kernel_shape=[size, size], **window)
        return self.node(
            "Conv", x, self.weights([self.channels(), shape[1], size, size], shape[1] * size * size), **window
        )

    def in_integers(self) -> str:
        y = super().in_integers()
        # A product's weights would fix the width.
        return y if self.nodes[-1].op_type == "ConvInteger" else self.nodes.pop().input[0]

    def data_sets(self) -> list[tuple[Any, list[Any]]]:
        sets = [(x, self.run(self.outputs, x)) for x in self.ordinary]
        # The maximum of nothing is infinite, and ONNX Runtime's MaxPool and Resize mishandle infinities.
        read = {name for node in self.nodes for name in node.input}
        extremes = [node.output[0] for node in self.nodes if node.op_type in ("ReduceMax", "ReduceMin")]
        read_extremes = [name for name in extremes if name in read]
        for sides in [(1, 1, 1), (1, 9, 1), (2, 1, 18), (0, 5, 6), (2, 0, 6), (1, 7, 0)]:
            x = self.image(*sides)
            with suppress(*REFUSALS):
                if not read_extremes or all(np.isfinite(each).all() for each in self.run(read_extremes, x)):
                    sets.append((x, self.run(self.outputs, x)))
        return sets
