"""Recurrences, transforms, sampling and random numbers, against ONNX Runtime and NumPy."""

import itertools
import unittest

import numpy as np
from cases import RANDOM, Case, i32, i64, noise
from numpy.testing import assert_allclose, assert_array_equal


def pairs(numbers):
    return np.stack([numbers.real, numbers.imag], -1).astype(np.float32)


class Recurrences(Case):
    def recur(self, kind, attributes, directions=2):
        gates = {"RNN": 1, "GRU": 3, "LSTM": 4}[kind]
        w, r, b = (
            0.5 * noise(directions, *shape)
            for shape in ((gates * 19, 5), (gates * 19, 19), (2 * gates * 19,))
        )
        is_lstm = kind == "LSTM"
        outputs, more = ("y, last, memory", ", c, p") if is_lstm else ("y, last", "")
        runs = [
            {
                "x": noise(steps, len(ends), 5),
                "ends": i32(ends),
                "h": noise(directions, len(ends), 19),
                "c": noise(directions, len(ends), 19),
            }
            for steps, ends in ((6, [6, 2, 0]), (3, [3]))
        ]
        body = f"{outputs} = {kind}<hidden_size = 19, {attributes}>(x, w, r, b, ends, h{more})"
        self.check_runs(
            body, runs, outputs=outputs.replace(",", ""), w=w, r=0.5 * r, b=b, p=noise(directions, 57)
        )

    def test_every_attribute(self):
        both = 'direction = "bidirectional"'
        self.recur("LSTM", both)
        self.recur("LSTM", 'direction = "reverse", clip = 0.7, input_forget = 1', 1)
        listed = 'activations = ["HardSigmoid", "Affine", "Softsign", "Sigmoid", "ScaledTanh", "Elu"]'
        self.recur(
            "LSTM",
            f"{both}, {listed}, activation_alpha = [0.3, 0.6, 1.5, 0.8], activation_beta = [0.4, 0.1, 0.7]",
        )
        self.recur("GRU", f"{both}, linear_before_reset = 1, clip = 1.5")
        self.recur("GRU", both)
        self.recur("RNN", 'direction = "reverse", activations = ["Relu"]', 1)

    def test_batch_first_is_time_first_transposed(self):
        body = 'y, h = GRU<hidden_size = 4, direction = "bidirectional", layout = {}>(x, w, r, "", "", first)'
        x, first, constants = (
            noise(5, 3, 2),
            noise(2, 3, 4),
            {"w": noise(2, 12, 2), "r": noise(2, 12, 4), "outputs": "y h"},
        )
        y, h = self.results(body.format(0), {"x": x, "first": first}, **constants)
        got = self.results(
            body.format(1), {"x": x.swapaxes(0, 1), "first": first.swapaxes(0, 1)}, **constants
        )
        assert_allclose(got[0], y.transpose(2, 0, 1, 3), atol=1e-6)
        assert_allclose(got[1], h.swapaxes(0, 1), atol=1e-6)

    def test_quantized_lstm(self):
        body = 'y, h = ms.DynamicQuantizeLSTM<hidden_size = 8, direction = "bidirectional">'
        body += '(x, w, r, b, "", "", "", "", s, z, s, z)'
        for shape in ((2,), (2, 32)):
            w, r = (RANDOM.integers(-60, 60, (2, depth, 32), dtype=np.int8) for depth in (6, 8))
            scales = RANDOM.uniform(0.005, 0.01, shape).astype(np.float32)
            self.check(
                body,
                {"x": noise(4, 1, 6)},
                outputs="y h",
                w=w,
                r=r,
                b=noise(2, 64),
                s=scales,
                z=np.zeros(shape, np.int8),
            )

    def test_refusals(self):
        weights = {"w": noise(1, 4, 2), "r": noise(1, 4, 4)}
        inputs = {"x": noise(3, 1, 2), "ends": i32([4])}
        self.assert_refused(
            "at most 3 cannot have the length 4",
            'y = RNN<hidden_size = 4>(x, w, r, "", ends)',
            inputs,
            **weights,
        )
        self.assert_refused(
            "do not suit 3 gates of 4 units", "y = GRU<hidden_size = 4>(x, w, r)", inputs, **weights
        )
        self.assert_refused(
            "there is no activation 'Sine'", 'y = RNN<activations = ["Sine"]>(x, w, r)', inputs, **weights
        )


class Transforms(Case):
    def test_constant_lengths(self):
        for n in (1, 61, 400, 4096, 1009):
            x = noise(2, n, 2)
            self.check_runs(
                "y = DFT(x)", [{"x": x}], lambda x: [pairs(np.fft.fft(x[..., 0] + 1j * x[..., 1]))]
            )

    def test_open_lengths_there_and_back(self):
        body = "y = DFT<onesided = 1>(x) shape = Shape(x) n = Gather(shape, one) "
        body += "z = DFT<onesided = 1, inverse = 1>(y, n)"
        runs = [{"x": noise(3, n, 1)} for n in (2, 1, 97, 100_003)]
        self.check_runs(body, runs, lambda x: [pairs(np.fft.rfft(x[..., 0])), x], outputs="y z", one=i64(1))

    def test_a_length_from_data_cuts_or_fills(self):
        runs = [{"x": noise(20, 3, 1), "length": np.float32(n)} for n in (7, 33)]

        def expected(x, length):
            return [pairs(np.fft.ifft(x[..., 0], int(length), axis=0))]

        self.check_runs(
            "n = Cast<to = 7>(length) y = DFT<inverse = 1>(x, n, axis)", runs, expected, axis=i64(0)
        )

    def test_frames_of_an_open_signal(self):
        runs = [{"x": noise(2, n, 1)} for n in (400, 3000)]
        window = noise(400)

        def expected(x):
            frames = np.lib.stride_tricks.sliding_window_view(x[..., 0], 400, axis=1)[:, ::160]
            return [pairs(np.fft.rfft(frames.astype(np.float64) * window))]

        self.check_runs("y = STFT(x, step, window)", runs, expected, step=i64(160), window=window)
        self.assert_refused(
            "fit its signal",
            "y = STFT(x, step, window)",
            {"x": noise(1, 9, 1)},
            step=i64(1),
            window=noise(10),
        )


class Sampling(Case):
    def test_grid_sample(self):
        for mode, border, corners in itertools.product(
            ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
        ):
            body = f'y = GridSample<mode = "{mode}", padding_mode = "{border}", '
            body += f"align_corners = {corners}>(x, grid)"
            with self.subTest(body):
                self.check(body, {"x": noise(2, 3, 5, 6), "grid": 2 * noise(2, 4, 7, 2)})

    def test_deformed_convolution_in_groups(self):
        body = "y = DeformConv<group = 2, offset_group = 3, strides = [2, 1], pads = [1, 0, 1, 2], "
        body += "dilations = [1, 2]>(x, w, offsets, b, mask)"
        runs = [
            {"x": noise(n, 6, 7, 5), "offsets": 2 * noise(n, 36, 4, 5), "mask": noise(n, 18, 4, 5)}
            for n in (2, 3)
        ]
        self.check_runs(body, runs, w=noise(4, 3, 3, 2), b=noise(4))

    def test_patches_add_up(self):
        body = "y = Col2Im<strides = [2, 1], pads = [1, 0, 1, 2], dilations = [1, 2]>(x, image, block)"
        self.check(body, {"x": noise(2, 12, 20)}, image=i64([7, 5]), block=i64([3, 2]))


class Others(Case):
    def test_inverse_and_hyperbolic_functions_at_the_ends_of_their_ranges(self):
        magnitudes = np.array(
            [0, 1e-30, 1e-5, 0.3, 0.99999, 1, 1.00001, 7, 41, 89, 1e20, np.inf, np.nan], np.float32
        )
        x = np.concatenate([magnitudes, -magnitudes])
        names = ["Asin", "Acos", "Atan", "Sinh", "Cosh", "Asinh", "Acosh", "Atanh"]
        results = self.results(
            " ".join(f"{name}_x = {name}(x)" for name in names),
            {"x": x},
            outputs=" ".join(f"{name}_x" for name in names),
        )
        for name, got in zip(names, results, strict=True):
            with np.errstate(all="ignore"):
                wanted = getattr(np, name.replace("A", "arc").lower())(x.astype(np.float64)).astype(
                    np.float32
                )
            assert_allclose(got, wanted, rtol=1e-6, err_msg=name)

    def test_a_confident_prediction_keeps_its_small_loss(self):
        x = np.array([[0, -20, -25], [3, 3, -30]], np.float32)
        wanted = x - np.logaddexp.reduce(x.astype(np.float64), 1, keepdims=True)
        assert_allclose(self.results("y = LogSoftmax(x)", {"x": x})[0], wanted, rtol=1e-6)

    def test_unique_rows_and_elements(self):
        runs = [{"x": RANDOM.integers(-1, 2, (n, 3)).astype(np.float32)} for n in (200, 1)]
        for attributes in ("sorted = 0", "axis = 0", "axis = 0, sorted = 0"):
            self.check_runs(f"y, i, j, n = Unique<{attributes}>(x)", runs, outputs="y i j n")

    def test_determinants(self):
        x = noise(3, 9, 9)
        x[1, :, 4] = x[2, 0, 0] = 0
        self.check_runs("y = Det(x)", [{"x": x}, {"x": noise(3, 1, 1)}], lambda x: [np.linalg.det(x)])


class RandomNumbers(Case):
    COUNT = 200_000

    def drawn(self, node, x, *flags):
        return self.results(f"y = {node}", {"x": x}, *flags)[0]

    def assert_share(self, hits, chance):
        self.assertAlmostEqual(hits.mean(), chance, delta=5 * np.sqrt(chance * (1 - chance) / hits.size))

    def test_distributions(self):
        like = np.zeros((self.COUNT // 100, 100), np.float32)
        for code, dtype in ((1, np.float32), (11, np.float64)):
            uniform = self.drawn(f"RandomUniformLike<low = -1.0, high = 3.0, dtype = {code}>(x)", like)
            normal = self.drawn(
                f"RandomNormal<mean = 2.0, scale = 3.0, shape = [2000, 100], dtype = {code}>()", like
            )
            self.assertEqual(
                {(each.shape, each.dtype.type) for each in (uniform, normal)}, {(like.shape, dtype)}
            )
            for hits, chance in (
                (uniform < -1, 0),
                (uniform < 0, 0.25),
                (uniform < 2.9, 0.975),
                (uniform <= 3, 1),
            ):
                self.assert_share(hits, chance)
            for hits, chance in ((normal < 2, 0.5), (normal < 5, 0.841345), (normal < -7, 0.00135)):
                self.assert_share(hits, chance)
            self.assert_share(uniform[:, ::2] < uniform[:, 1::2], 0.5)
        self.assert_share(self.drawn("Bernoulli(x)", like + 0.2), 0.2)
        logits = np.array([[np.log(0.1), -np.inf, np.log(0.6), np.log(0.3)]], np.float32) + 500
        classes = self.drawn(f"Multinomial<sample_size = {self.COUNT}>(x)", logits)
        for label, chance in enumerate((0.1, 0, 0.6, 0.3)):
            self.assert_share(classes == label, chance)

    def test_the_seed_decides_and_the_threads_do_not(self):
        like = np.zeros(self.COUNT, np.float32)
        one, two, other = (
            self.drawn(f"RandomNormalLike<seed = {seed}>(x)", like, "--threads", n)
            for seed, n in ((1.0, "1"), (1.0, "2"), (2.0, "1"))
        )
        assert_array_equal(one, two)
        self.assert_share(one < other, 0.5)

    def test_nodes_and_iterations_draw_anew(self):
        body = """a, b = Loop(n, "") <body = g (int64 i, bool c) => (bool more, float[] p, float[] q) {
                  more = Identity(c) p = RandomUniform<shape = [5]>() q = RandomUniform<shape = [5]>() }>"""
        self.assertEqual(len(np.unique(self.results(body, {"n": i64(4)}, outputs="a b"))), 40)


if __name__ == "__main__":
    unittest.main()
