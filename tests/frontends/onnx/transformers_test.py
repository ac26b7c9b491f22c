"""The operators and the spellings of transformers, against ONNX Runtime."""

import unittest

import numpy as np
import onnx
import onnx.parser
from cases import RANDOM, Case, i32, i64, noise
from onnx import helper

LEAST = np.finfo(np.float32).min


def some_bytes(*shape):
    return RANDOM.integers(0, 256, shape, dtype=np.uint8)


def nibbles(is_signed, *shape):
    dtype = helper.tensor_dtype_to_np_dtype(onnx.TensorProto.INT4 if is_signed else onnx.TensorProto.UINT4)
    return (RANDOM.integers(0, 16, shape) - 8 * is_signed).astype(dtype)


class Blocks(Case):
    def test_matmul_n_bits(self):
        for bits, block, level, zeros in [
            (4, 32, 0, None),
            (4, 16, 4, "u8"),
            (8, 64, 4, None),
            (4, 128, 1, "f32"),
            (2, 32, 0, "u8"),
        ]:
            blocks = -(-200 // block)
            constants = {
                "w": some_bytes(21, blocks, block * bits // 8),
                "s": noise(21 * blocks),
                "b": noise(21),
            }
            if zeros:
                constants["z"] = (
                    noise(21, blocks) + 8 if zeros == "f32" else some_bytes(21, -(-blocks * bits // 8))
                )
            attributes = f"K = 200, N = 21, bits = {bits}, block_size = {block}, accuracy_level = {level}"
            points = "z" if zeros else '""'
            body = f'y = ms.MatMulNBits<{attributes}>(x, w, s, {points}, "", b)'
            self.check(body, {"x": noise(2, 3, 200)}, **constants)

    def test_gather_block_quantized(self):
        inputs = {"i": i64([[3, -1], [0, 3]])}
        node = "y = ms.GatherBlockQuantized<block_size = 16, {}>(w, i, s{})"
        self.check(
            node.format("bits = 4", ", z"), inputs, w=some_bytes(5, 24), s=noise(5, 3), z=some_bytes(5, 2)
        )
        self.check(
            node.format("bits = 8, quantize_axis = 2", ""), inputs, w=some_bytes(5, 2, 32), s=noise(5, 2, 2)
        )
        self.check(node.format("bits = 4", ""), inputs, w=nibbles(True, 5, 40), s=noise(5, 3))
        constants = {"w": nibbles(False, 32, 5), "s": noise(2, 5), "z": nibbles(False, 2, 5)}
        self.check(node.format("gather_axis = 1, quantize_axis = 0", ", z"), inputs, **constants)

    def test_dequantized_nibbles_stay_four_bits(self):
        for is_signed, zeros in [(True, ""), (False, ""), (True, ", z")]:
            body = f"d = DequantizeLinear<axis = 0, block_size = 32>(w, s{zeros}) y = MatMul(x, d)"
            constants = {"w": nibbles(is_signed, 70, 9), "s": noise(3, 9), "z": nibbles(is_signed, 3, 9)}
            self.check(body, {"x": noise(4, 70)}, **constants)
            self.assertIn("block_dense", self.operators())
            self.assertIn("u8[9, 3, 16]", self.graph("fuse"))

    def test_refusals(self):
        x = {"x": noise(1, 32)}
        node = "y = ms.MatMulNBits<K = 32, N = 2, bits = {}, block_size = 32>(x, w, s)"
        self.assert_refused(
            "codes have 2, 4 or 8 bits, not 3", node.format(3), x, w=some_bytes(2, 1, 12), s=noise(2)
        )
        self.assert_refused(
            "its scales must have the elements of [2, 1]",
            node.format(4),
            x,
            w=some_bytes(2, 1, 16),
            s=noise(3),
        )
        self.assert_refused(
            "int4 is supported only as weights",
            "y = QuantizeLinear(x, s, z)",
            x,
            s=noise(),
            z=nibbles(True, 1),
        )


class Halves(Case):
    def test_weights_inputs_and_outputs_stay_half(self):
        body = "e = Gather(t, i) h = Add(e, x) w = Transpose(t) y = MatMul(h, w)"
        inputs = {"i": i64([3, 1]), "x": noise(2, 16).astype(np.float16)}
        self.check(
            body, inputs, 2e-3, output_type=onnx.TensorProto.FLOAT16, t=noise(50, 16).astype(np.float16)
        )
        self.assertNotRegex(self.graph("fuse"), r"f32\[(50, 16|16, 50)\]")


class Contributed(Case):
    def test_group_query_attention(self):
        caches = {"cos": noise(40, 8), "sin": noise(40, 8)}
        for count, past, last_keys, total, attributes in [
            (9, 0, [8, 8], 9, "do_rotary = 1, local_window_size = 3"),
            (1, 9, [9, 4], 10, "do_rotary = 1, rotary_interleaved = 1, softcap = 2.0"),
            (6, 30, [10], 11, "scale = 0.5, smooth_softmax = 1"),
        ]:
            batch = len(last_keys)
            inputs = {
                "x": noise(batch, count, 8 * 32),
                "k": noise(batch, 2, past, 32),
                "v": noise(batch, 2, past, 32),
                "l": i32(last_keys),
            }
            body = f"y, pk, pv = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, {attributes}>"
            body += '(x, "", "", k, v, l, t, cos, sin)'
            self.check(body, inputs, outputs="y pk pv", t=i32(total), **caches)

    def test_group_query_attention_with_positions_bias_and_sinks(self):
        for count, past in [(5, 0), (5, 3)]:
            inputs = {
                "q": noise(1, count, 64),
                "k": noise(1, count, 32),
                "v": noise(1, count, 32),
                "p": i64([[7, 2, 3, 0, 1]]),
            }
            inputs |= {
                "pk": noise(1, 2, past, 16),
                "pv": noise(1, 2, past, 16),
                "b": noise(1, 4, count, count + past),
            }
            body = "y, ok, ov = ms.GroupQueryAttention<num_heads = 4, kv_num_heads = 2, do_rotary = 1>"
            body += "(q, k, v, pk, pv, l, t, cos, sin, p, b, sinks)"
            lengths = {"l": i32([count + past - 1]), "t": i32(count + past)}
            self.check(
                body, inputs, outputs="y ok", cos=noise(12, 8), sin=noise(12, 8), sinks=noise(4), **lengths
            )

    def test_multi_head_attention(self):
        inputs = {
            "q": noise(2, 5, 16),
            "k": noise(2, 5, 16),
            "v": noise(2, 5, 16),
            "pk": noise(2, 2, 3, 8),
            "pv": noise(2, 2, 3, 8),
        }
        body = (
            "y, ok, ov = ms.MultiHeadAttention<num_heads = 2, unidirectional = 1>(q, k, v, b, m, a, pk, pv)"
        )
        self.check(
            body, inputs, outputs="y ok ov", b=noise(48), m=i32([[1] * 8, [1, 0] * 4]), a=noise(1, 2, 5, 8)
        )
        inputs = {"q": noise(2, 5, 16), "k": noise(2, 2, 7, 8), "v": noise(2, 2, 7, 8)}
        self.check(
            "y = ms.MultiHeadAttention<num_heads = 2, scale = 0.3>(q, k, v, b, m)",
            inputs,
            b=noise(48),
            m=i32([7, 2]),
        )

    def test_attention(self):
        body = "y = ms.Attention<num_heads = 2, qkv_hidden_sizes = [8, 8, 12]>(x, w, b, m)"
        for mask in [
            [6, 2],
            [6, 4, 1, 0],
            [[1] * 6, [0] * 6],
            RANDOM.integers(0, 2, (2, 6, 6)) | np.eye(6, dtype=int),
        ]:
            # A wholly masked row keeps only the digits that survive beside -10000.
            self.check(body, {"x": noise(2, 6, 10) / 3, "m": i32(mask)}, 1e-3, w=noise(10, 28), b=noise(28))
        body = 'y, p = ms.Attention<num_heads = 2, unidirectional = 1>(x, w, b, "", past)'
        self.check(
            body,
            {"x": noise(1, 3, 10), "past": noise(2, 1, 2, 4, 4)},
            outputs="y p",
            w=noise(10, 24),
            b=noise(24),
        )
        body = 'y = ms.Attention<num_heads = 2>(x, w, b, "", "", a)'
        self.check(body, {"x": noise(1, 3, 10)}, w=noise(10, 24), b=noise(24), a=noise(1, 2, 3, 3))

    def test_rotary_embedding(self):
        node = "y = ms.RotaryEmbedding<{}>(x, p, cos, sin)"
        caches = {"cos": noise(9, 4), "sin": noise(9, 4)}
        self.check(node.format("interleaved = 1"), {"x": noise(2, 3, 16), "p": i64([4])}, **caches)
        positions = i64([[0, 1, 2], [8, 3, 3]])
        self.check(
            node.format("num_heads = 2, rotary_embedding_dim = 8"),
            {"x": noise(2, 2, 3, 12), "p": positions},
            **caches,
        )

    def test_norms(self):
        inputs, weights = (
            {"x": noise(2, 3, 10), "s": noise(2, 3, 10)},
            {"g": noise(10), "b": noise(10), "c": noise(10)},
        )
        self.check(
            'y, "", "", t = ms.SkipLayerNormalization(x, s, g, b, c)', inputs, outputs="y t", **weights
        )
        self.check(
            'y, "", "", t = ms.SkipSimplifiedLayerNormalization<epsilon = 0.1>(x, s, g, c)',
            inputs,
            outputs="y t",
            **weights,
        )
        self.check(
            "y = SimplifiedLayerNormalization<axis = 1, stash_type = 1>(x, g)",
            {"x": noise(2, 3, 10)},
            g=noise(3, 10),
        )

    def test_embed_layer_normalization(self):
        inputs = {
            "i": i32([[3, 1, 6], [0, 0, 2]]),
            "s": i32([[0, 1, 1], [0, 0, 1]]),
            "m": i32([[1, 1, 1], [1, 0, 0]]),
        }
        tables = {"w": noise(7, 8), "p": noise(5, 8), "t": noise(2, 8), "g": noise(8), "b": noise(8)}
        self.check(
            "y, n, e = ms.EmbedLayerNormalization(i, s, w, p, t, g, b, m)", inputs, outputs="y n e", **tables
        )
        self.check(
            'y, n = ms.EmbedLayerNormalization(i, "", w, p, "", g, b, "", o)',
            {"i": inputs["i"]},
            outputs="y n",
            o=i32([[4, 0, 2]]),
            **tables,
        )

    def test_activations_and_products(self):
        body = "y = ms.BiasGelu(x, b) f = ms.FastGelu(x, b) g = ms.Gelu(x) q = ms.QuickGelu(x)"
        self.check(body, {"x": noise(3, 10)}, outputs="y f g q", b=noise(10))
        self.check(
            "y = ms.FusedMatMul<transA = 1, transB = 1, alpha = 0.5>(a, b)",
            {"a": noise(2, 4, 3), "b": noise(5, 4)},
        )
        body = "y = ms.FusedMatMul<transBatchA = 1, transBatchB = 1, transB = 1>(a, b)"
        self.check(body, {"a": noise(3, 2, 6, 4), "b": noise(5, 2, 6, 4)})


class Spellings(Case):
    PLAIN = "t = Transpose<perm = [0, 1, 3, 2]>(k) d = MatMul(q, t) {} w = Softmax(s) y = MatMul(w, v)"

    def heads(self):
        return {"q": noise(2, 3, 9, 8), "k": noise(2, 3, 11, 8), "v": noise(2, 3, 11, 8)}

    def test_masks_and_caps(self):
        shown = RANDOM.random((2, 1, 9, 11)) < 0.6
        shown[0, 0, 4] = False
        for scores, fill in [
            ("e = Div(d, c) b = Where(m, zero, f) s = Add(b, e)", LEAST),
            ("s = Where(m, d, f)", -np.inf),
            ("n = Not(m) e = Mul(c, d) s = Where(n, f, e)", -1e4),
            ("e = Div(d, c) h = Tanh(e) g = Mul(h, c) o = Where(m, g, f) s = Add(o, a)", LEAST),
        ]:
            constants = {
                "c": np.float32(3),
                "zero": np.float32(0),
                "f": np.float32(fill),
                "a": noise(3, 1, 11),
            }
            self.check(self.PLAIN.format(scores), self.heads() | {"m": shown}, **constants)
            self.assertEqual(self.operators()[-1], "attention")
            self.assertNotIn("matmul", self.operators())

    def test_weights_that_are_returned_stay_as_written(self):
        self.check(self.PLAIN.format("s = Identity(d)"), self.heads(), outputs="y w")
        self.assertNotIn("attention", self.operators())

    def test_einsums_with_the_keys_first(self):
        body = """
            e = Mul(q, c) s = Einsum<equation = "aecd,abcd->acbe">(k, e)
            w = Softmax(s) y = Einsum<equation = "acbe,aecd->abcd">(w, v)
        """
        self.check(
            body,
            {"q": noise(2, 9, 3, 8), "k": noise(2, 11, 3, 8), "v": noise(2, 11, 3, 4)},
            c=np.float32(0.4),
        )
        self.assertEqual(self.operators(), ["attention"])

    def test_a_decoder_layer_has_one_product_and_copies_no_heads(self):
        def heads(name):
            split = f"{name}0 = MatMul(n, w{name}) {name}1 = Reshape({name}0, split)"
            return f"{split} {name}2 = Transpose<perm = [0, 2, 1, 3]>({name}1)"

        def turned(x):
            halves = f"{x}a, {x}b = Split<axis = 3, num_outputs = 2>({x}2)"
            halves += f" {x}c = Neg({x}b) {x}d = Concat<axis = 3>({x}c, {x}a)"
            return f"{halves} {x}e = Mul({x}2, cos) {x}f = Mul({x}d, sin) {x}3 = Add({x}e, {x}f)"

        def repeated(x):
            return f"{x}u = Unsqueeze({x}, two) {x}x = Expand({x}u, groups) {x}r = Reshape({x}x, all)"

        body = f"""
            p = Pow(x, square) m = ReduceMean(p, two) a = Add(m, small) r = Sqrt(a)
            i = Reciprocal(r) n = Mul(x, i)
            {heads("q")} {heads("k")} {heads("v")} {turned("q")} {turned("k")}
            {repeated("k3")} {repeated("v2")}
            t = Transpose<perm = [0, 1, 3, 2]>(k3r) u = Mul(t, small) s = MatMul(q3, u) w = Softmax(s)
            h = IsNaN(w) g = Where(h, zero, w) o = MatMul(g, v2r) y = Transpose<perm = [0, 2, 1, 3]>(o)
        """
        numbers = {"square": np.float32(2), "small": np.float32(0.01), "zero": np.float32(0)}
        shapes = {
            "two": i64([2]),
            "split": i64([2, 7, -1, 8]),
            "groups": i64([2, 2, 3, 7, 8]),
            "all": i64([2, 6, 7, 8]),
        }
        weights = {
            "wq": noise(20, 48),
            "wk": noise(20, 16),
            "wv": noise(20, 16),
            "cos": noise(7, 8),
            "sin": noise(7, 8),
        }
        self.check(body, {"x": noise(2, 7, 20)}, **numbers, **shapes, **weights)
        turning = ["slice", "transpose", "rotary"]
        self.assertEqual(self.operators(), ["rms_norm", "concat", "dense", *turning, *turning, "attention"])


if __name__ == "__main__":
    unittest.main()
