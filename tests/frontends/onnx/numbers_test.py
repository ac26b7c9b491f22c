"""Models on which a shortcut would change the answer, against NumPy or ONNX Runtime."""

import itertools
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.testing import assert_allclose, assert_array_equal
from onnx import helper, numpy_helper

WEFT = os.environ["WEFT_COMMAND"]
LARGEST = np.finfo(np.float32).max
CONVOLUTION = "Conv<pads = [1, 1, 1, 1]>(x, w)"


def f32(values):
    return np.asarray(values, np.float32)


def noise(*shape, seed=0):
    return f32(np.random.default_rng(seed).standard_normal(shape))


def model_of(body, x, opset=19, outputs="y", **constants):
    """`body` is in ONNX's text format. It reads x and the constants."""
    header = f'<ir_version: 9, opset_import: ["" : {opset}]>'
    model = onnx.parser.parse_model(f"{header} main (float x) => (float y) {{ {body} }}")
    graph = model.graph
    graph.input[0].CopyFrom(
        helper.make_tensor_value_info("x", helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
    )
    del graph.output[:]
    graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs.split())
    graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()
    )
    return model


def convolved(x, w):
    padded = np.pad(x.astype(np.float64), [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return f32(np.einsum("nchwij,ocij->nohw", windows, w.astype(np.float64)))


class ModelTest(unittest.TestCase):
    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def command(self, model, x, *words):
        onnx.save(model, self.home / "model.onnx")
        np.save(self.home / "x.npy", x)
        line = [WEFT, *words, "model.onnx", "--no-cache", "--input", "x.npy"]
        return subprocess.run(line, cwd=self.home, capture_output=True, text=True, timeout=120, check=False)

    def outputs(self, model, x, *flags):
        result = self.command(model, x, "run", "-o", "out", *flags)
        self.assertEqual(result.returncode, 0, result.stderr)
        return [np.load(self.home / f"out/output_{k}.npy") for k in range(len(model.graph.output))]

    def result(self, body, x, **options):
        return self.outputs(model_of(body, x, **options), x)[0]


class Rounding(ModelTest):
    def test_padding_beside_a_division_is_zero(self):
        for width in [2, 4, 8]:
            x, k = 1 + noise(15, width) ** 2, 1 + noise(15, width, seed=1) ** 2
            y = self.result("q = Div(x, k) y = Pad(q, p)", x, k=k, p=[0, 0, 1, 1])
            assert_array_equal(y, np.pad(x / k, [(0, 1), (0, 1)]))

    def test_every_reader_of_a_product_sees_one_value(self):
        x = f32([[-1e30] * 20, [-LARGEST] * 20])
        assert_allclose(self.result("p = Mul(x, s) y = Softmax(p)", x, s=f32(0.0883883)), 0.05, rtol=1e-6)
        x = np.abs(noise(16, 20))
        y = self.result("p = Mul(x, s) least = ReduceMin(p, a) y = Sub(p, least)", x, s=f32(255), a=[1])
        assert_array_equal(y, x * f32(255) - (x * f32(255)).min(1, keepdims=True))

    def test_a_cast_through_half_precision_rounds_and_overflows(self):
        x = np.concatenate([f32([2049, 2051, 65519, 65520, -7e4, 1e-8, 3e-8, 1e-6, np.nan]), noise(99)])
        with np.errstate(over="ignore"):
            assert_array_equal(
                self.result("h = Cast<to = 10>(x) y = Cast<to = 1>(h)", x), f32(x.astype(np.float16))
            )
        x = f32([257, 259, LARGEST, 1 + 2**-8, np.nan])
        assert_array_equal(
            self.result("h = Cast<to = 16>(x) y = Cast<to = 1>(h)", x), [256, 260, np.inf, 1, np.nan]
        )

    def test_shifts_are_not_merged(self):
        big = f32([1.5 * 2**23] * 2)
        body = "p = MatMul(x, w) q = Add(p, up) y = Add(q, down)"
        assert_array_equal(
            self.result(body, f32([[1.3, 2.7]]), w=f32(np.eye(2)), up=big, down=-big), [[1, 3]]
        )

    def test_a_scale_does_not_push_weights_out_of_range(self):
        for x, w, s in [(1e-30, 1e30, 1e20), (1e30, 1e-30, 1e-20)]:
            y = self.result(
                "p = MatMul(x, w) y = Mul(p, s)", f32([[x, x]]), w=f32(np.eye(2) * w), s=f32([s, s])
            )
            assert_allclose(y, [[s, s]], rtol=1e-6)

    def test_batch_norm_subtracts_a_large_mean_first(self):
        x, one = f32(1e6 + np.arange(8).reshape(1, 1, 8) / 16), f32([1])
        body = "y = BatchNormalization<epsilon = 0.0>(x, s, b, m, v)"
        y = self.result(body, x, s=one / 3, b=0 * one, m=1e6 * one, v=one)
        assert_allclose(y, (x - f32(1e6)) / 3, atol=1e-6)

    def test_smooth_activations_keep_their_relative_accuracy(self):
        x = -f32(np.geomspace(1e-6, 60, 500))
        exact = x.astype(np.float64)
        softplus = np.log1p(np.exp(exact))
        for name, wanted in [
            ("Softplus", softplus),
            ("Mish", exact * np.tanh(softplus)),
            ("Elu", np.expm1(exact)),
        ]:
            assert_allclose(self.result(f"y = {name}(x)", x), wanted, rtol=1e-5, err_msg=name)


class Convolutions(ModelTest):
    w = noise(64, 64, 3, 3, seed=1) / f32(24)

    def uses_winograd(self, body, x, *flags, **constants):
        return (
            "winograd"
            in self.command(model_of(body, x, **constants), x, "show", "--ir", "loops", *flags).stdout
        )

    def test_winograd_serves_learned_filters_but_not_level_0(self):
        x = noise(1, 64, 28, 28)
        self.assertTrue(self.uses_winograd(f"y = {CONVOLUTION}", x, w=self.w))
        self.assertFalse(self.uses_winograd(f"y = {CONVOLUTION}", x, "--opt-level", "0", w=self.w))
        self.assertFalse(self.uses_winograd(f"c = {CONVOLUTION} y = Sqrt(c)", x, w=self.w))

    def test_a_filter_that_counts_is_exact(self):
        x, w = f32(noise(1, 64, 28, 28) > 0), np.ones((64, 64, 3, 3), np.float32)
        assert_array_equal(self.result(f"y = {CONVOLUTION}", x, w=w), convolved(x, w))

    def test_a_window_of_zeros_gives_zero(self):
        x = noise(1, 64, 28, 28)
        x[:, :, 9:22, 10:23] = 0
        y = self.result(f"y = {CONVOLUTION}", x, w=self.w)
        assert_array_equal(y[:, :, 10:21, 11:22], 0)
        assert_allclose(y, convolved(x, self.w), atol=1e-4)

    def test_one_wild_pixel_reaches_only_its_windows(self):
        for value, place, threads in [(np.nan, (8, 8), "1"), (np.inf, (0, 27), "2"), (1e12, (13, 6), "3")]:
            x = noise(1, 64, 28, 28)
            x[0, 5, *place] = value
            [y] = self.outputs(model_of(f"y = {CONVOLUTION}", x, w=self.w), x, "--threads", threads)
            assert_allclose(y, convolved(x, self.w), rtol=1e-3, atol=1e-4)

    def test_a_strided_transpose_spreads_no_infinity(self):
        x = noise(1, 2, 4, 5)
        x[0, 1, 2, 2] = np.inf
        for kernel, stride in [(1, 2), (3, 2), (2, 3), (4, 2), (5, 3)]:
            w = noise(2, 3, kernel, kernel)
            wanted = np.zeros((1, 3, 3 * stride + kernel, 4 * stride + kernel))
            for c, i, j in np.ndindex(2, 4, 5):
                wanted[0, :, i * stride : i * stride + kernel, j * stride : j * stride + kernel] += (
                    x[0, c, i, j] * w[c]
                )
            y = self.result(f"y = ConvTranspose<strides = [{stride}, {stride}]>(x, w)", x, w=w)
            assert_allclose(y, wanted, atol=1e-5)


class Definitions(ModelTest):
    def test_nearest_takes_the_pixels_that_onnx_runtime_takes(self):
        x = f32(np.arange(60)).reshape(1, 1, 1, 60)
        ways = [
            '"asymmetric", nearest_mode = "floor"',
            '"half_pixel", nearest_mode = "round_prefer_ceil"',
            '"half_pixel"',
        ]
        scales = {
            f"s{k}": f32([1, 1, 1, scale])
            for k, scale in enumerate([1 / 3, 1 / 6, 0.1, 0.3, 0.6, 0.7, 1.1, 5 / 3])
        }
        sizes = {f"n{size}": [1, 1, 1, size] for size in [7, 18, 20, 22, 44, 46, 82]}
        operands = [f"x, , {name}" for name in scales] + [f"x, , , {name}" for name in sizes]
        nodes = [
            f'y{k} = Resize<mode = "nearest", coordinate_transformation_mode = {way}>({inputs})'
            for k, (way, inputs) in enumerate(itertools.product(ways, operands))
        ]
        model = model_of(
            " ".join(nodes), x, outputs=" ".join(node.split()[0] for node in nodes), **scales, **sizes
        )
        wanted = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
        assert_array_equal(wanted[0], x[..., ::3])
        for node, ours, theirs in zip(nodes, self.outputs(model, x), wanted, strict=True):
            assert_array_equal(ours, theirs, node)

    def test_a_bound_that_clip_lacks_is_the_greatest_float(self):
        x = f32([np.inf, -1, -np.inf])
        assert_array_equal(self.result("y = Clip<min = 0.0>(x)", x, opset=9), [LARGEST, 0, 0])
        assert_array_equal(self.result("y = Clip(x, , top)", x, top=f32(2)), [2, -1, -LARGEST])

    def test_before_opset_7_operands_run_along_an_axis(self):
        x, k = -np.ones((1, 3, 3, 3), np.float32), f32([1, 2, 3])
        for body in ["y = PRelu(x, k)", "y = Mul<broadcast = 1, axis = 1>(x, k)"]:
            assert_array_equal(self.result(body, x, opset=6, k=k), x * k[:, None, None])

    def test_a_sparse_initializer_is_its_dense_tensor(self):
        x = f32([[1, 2], [3, 4]])
        for places in [[1, 2], [[0, 1], [1, 0]]]:
            model = model_of("y = Add(x, w)", x)
            parts = numpy_helper.from_array(f32([10, 20]), "w"), numpy_helper.from_array(np.array(places))
            model.graph.sparse_initializer.append(helper.make_sparse_tensor(*parts, [2, 2]))
            assert_array_equal(self.outputs(model, x)[0], [[1, 12], [23, 4]])

    def test_a_misspelt_or_mistyped_attribute_is_refused(self):
        x = f32([-1, 1])
        for attribute, message in [
            ("alpah = 0.5", "takes no attribute 'alpah' in opset 19. Did you mean 'alpha'?"),
            ('alpha = "0.5"', "attribute 'alpha' must be a number, not the text"),
            ("alpha = float {0.5}", "attribute 'alpha' must be a number, but is a tensor"),
        ]:
            result = self.command(model_of(f"y = LeakyRelu<{attribute}>(x)", x), x, "run")
            self.assertEqual(result.returncode, 1)
            self.assertIn(message, result.stderr)

    def test_thousands_of_inputs_are_joined_in_order(self):
        x = noise(2, 3)
        order = np.random.default_rng(0).integers(0, 2, 2100)
        body = f"n = Neg(x) y = Concat<axis = 1>({', '.join('xn'[k] for k in order)})"
        assert_array_equal(self.result(body, x), np.hstack([(x, -x)[k] for k in order]))


if __name__ == "__main__":
    unittest.main()
