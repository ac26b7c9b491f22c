"""Branches, loops, lists and lengths that data gives, against ONNX Runtime."""

import unittest

import numpy as np
from cases import Case, i64, noise

FOUND = "places = NonZero(x) at = Squeeze(places, first) v = Gather(x, at) "
NUMBERS = {"first": i64([0]), "zero": i64(0), "one": i64(1), "yes": np.array(True)}


def f32(values):
    return np.array(values, np.float32)


def with_x(*vectors, **others):
    return [{"x": f32(each), **others} for each in vectors]


def choice(condition, then, otherwise, outputs="y", kind="float[]"):
    """The branches give `a` and `b`."""
    return f"""{outputs} = If({condition}) <then_branch = t () => ({kind} a) {{ {then} }},
                                            else_branch = e () => ({kind} b) {{ {otherwise} }}> """


def loop(outputs, operands, carried, given, body):
    signature = f"(int64 i, bool c, {carried}) => (bool more, {given})"
    return f"{outputs} = Loop({operands}) <body = g {signature} {{ {body} }}> "


class Branches(Case):
    def test_if_guards_an_empty_list(self):
        body = (
            FOUND
            + "n = Size(v) some = Greater(n, zero) "
            + choice("some", "a = Gather(v, zero)", "b = Identity(none)")
        )
        self.check_runs(body, with_x([0, 0, 0], [0, 5, 6]), none=f32(-1), **NUMBERS)

    def test_if_on_a_flag_input(self):
        runs = [
            {"use": np.array([use]), "x": noise(1, 1, 4), "past": noise(1, n, 4)}
            for use, n in ((True, 3), (False, 0))
        ]
        self.check_runs(choice("use", "a = Concat<axis = 1>(past, x)", "b = Identity(x)"), runs)

    def test_branches_may_differ_in_rank(self):
        body = choice("use", "a = Unsqueeze(x, first)", "b = ReduceMax<keepdims = 0>(x)", "z")
        runs = [{"use": np.array(use), "x": noise(2, 3)} for use in (True, False)]
        self.check_runs(body + "y = Relu(z) shape = Shape(y)", runs, outputs="y shape", **NUMBERS)

    def test_a_branch_that_cannot_run_fails_only_when_taken(self):
        body = choice("use", "a = Reshape(x, four)", "b = Neg(x)")
        self.check_runs(body, with_x([1, 2, 3], use=np.array(False)), four=i64([4]))
        self.assert_refused("(Reshape)", body, with_x([1, 2, 3], use=np.array(True))[0], four=i64([4]))

    def test_the_profile_has_only_the_branch_taken(self):
        self.save(choice("use", "a = Exp(x)", "b = Sin(x)"), with_x([1, 2], use=np.array(False))[0])
        profile = self.weft("bench", "--no-cache", "--profile", "--runs", "2").stdout
        self.assertIn("_sin", profile)
        self.assertNotIn("_exp", profile)


class Loops(Case):
    def test_loop_that_the_data_ends(self):
        steps = "u = Mul(v, half) top = ReduceMax<keepdims = 0>(u) more = GreaterOrEqual(top, limit)"
        body = loop("y", "most, yes, x", "float[] v", "float[] u", steps)
        self.check_runs(body, with_x(range(300), [3]), most=i64(100), half=f32(0.5), limit=f32(1), **NUMBERS)

    def test_carried_values_grow_and_outputs_stack(self):
        for axis in (0, 1):
            steps = f"more = Identity(c) s = Sin(x) u = Concat<axis = {axis}>(v, s) top = ReduceSum(u)"
            body = loop("y, tops", "n, yes, x", "float[] v", "float[] u, float[1, 1] top", steps)
            runs = [{"x": noise(2, 3), "n": i64(n)} for n in (3, 0, 700)]
            self.check_runs(body, runs, outputs="y tops", **NUMBERS)

    def test_carried_values_may_trade_places(self):
        steps = "more = Identity(c) p = Identity(b) q = Identity(a)"
        body = loop("y, z", "n, yes, x, w", "float[] a, float[] b", "float[] p, float[] q", steps)
        runs = [{"x": noise(2), "w": noise(5), "n": i64(n)} for n in (1, 2)]
        self.check_runs(body, runs, outputs="y z", **NUMBERS)

    def test_the_graph_does_not_grow_with_the_trips(self):
        body = loop("y", "n, yes, x", "float[] v", "float[] u", "more = Identity(c) u = Cos(v)")
        self.check(body, {"x": noise(4)}, n=i64(100_000), **NUMBERS)
        self.assertEqual(self.graph("fuse").count("= cos("), 1)

    def test_an_endless_loop_fails_at_the_limit(self):
        body = loop("y", '"", yes, x', "float[] v", "float[] u", "more = Identity(c) u = Neg(v)")
        self.assert_refused("at most 16777216 iterations", body, {"x": noise(1)}, **NUMBERS)

    def test_a_stack_refuses_parts_of_different_shapes(self):
        steps = "more = Identity(c) u = Concat<axis = 0>(v, x) part = Neg(u)"
        body = loop("last, y", "n, yes, x", "float[] v", "float[] u, float[] part", steps)
        self.assert_refused("differs between iterations", body, {"x": noise(2)}, n=i64(3), **NUMBERS)

    def test_scan_along_any_axis_in_either_direction(self):
        body = """last, y = Scan(start, x, x) <num_scan_inputs = 2, scan_input_axes = [1, 1],
            scan_input_directions = [0, 1], scan_output_axes = [-1], scan_output_directions = [1],
            body = g (float[] s, float[] a, float[] b) => (float[] t, float[] o) {
                m = Mul(s, a) t = Add(m, b) o = Neg(t) }>"""
        self.check_runs(body, [{"x": noise(3, n), "start": noise(3)} for n in (5, 1)], outputs="last y")


class Lists(Case):
    def test_a_list_grows_in_a_loop(self):
        steps = "more = Identity(c) end = Unsqueeze(i, first) part = Slice(x, first, end) "
        steps += "t = SequenceInsert(s, part, zero)"
        body = "empty = SequenceEmpty() " + loop(
            "all", "n, yes, empty", "seq(float[]) s", "seq(float[]) t", steps
        )
        body += """y = ConcatFromSequence<axis = 0>(all) fewer = SequenceErase(all, one)
                   item = SequenceAt(fewer, at) count = SequenceLength(fewer)"""
        runs = [{"x": noise(9, 2), "n": i64(n), "at": i64(at)} for n, at in ((4, 1), (7, -2))]
        self.check_runs(body, runs, outputs="y item count", **NUMBERS)

    def test_a_split_of_open_length_stacks_again(self):
        body = "rows = SplitToSequence<keepdims = 0>(x) y = ConcatFromSequence<axis = 1, new_axis = 1>(rows)"
        self.check_runs(body, [{"x": noise(n, 3)} for n in (2, 90)])

    def test_an_optional_that_a_branch_fills(self):
        body = choice("use", "a = Optional(x)", "b = Optional<type = float[3]>()", "o", "optional(float[3])")
        body += "has = OptionalHasElement(o) "
        body += "y = If(has) <then_branch = t () => (float[] p) { p = OptionalGetElement(o) }, "
        body += "else_branch = e () => (float[] q) { q = Neg(x) }>"
        self.check_runs(body, [{"use": np.array(use), "x": noise(3)} for use in (True, False)])


class LengthsFromData(Case):
    def test_count_of_one_broadcasts(self):
        self.check_runs(FOUND + "y = Add(v, w)", with_x([0, 2, 0], [4, 5, 6], w=f32([1, 2, 3])), **NUMBERS)
        self.assert_refused(
            "does not broadcast", FOUND + "y = Add(v, w)", with_x([0, 2, 1], w=noise(3))[0], **NUMBERS
        )

    def test_conv_on_the_survivors(self):
        body = "places = NonZero(score) at = Squeeze(places, first) kept = Gather(x, at) "
        body += "y = Conv<pads = [1, 1, 1, 1]>(kept, w)"
        runs = [{"x": noise(300, 2, 4, 4), "score": np.isin(np.arange(300), some)} for some in ([7, 90], [])]
        self.check_runs(body, runs, w=noise(3, 2, 3, 3), **NUMBERS)

    def test_data_picks_the_channels_and_the_columns(self):
        body = "places = NonZero(score) at = Squeeze(places, first) kept = Gather<axis = 1>(x, at) "
        runs = [{"x": noise(1, 9, 4, 4), "score": np.isin(np.arange(9), some)} for some in ([1, 7], [0, 8])]
        for kind in ("Conv", "ConvTranspose"):
            self.check_runs(body + f"y = {kind}(kept, w)", runs, w=noise(2, 2, 3, 3), **NUMBERS)
            self.assert_refused(
                "its weights are for 3 channels",
                body + f"y = {kind}(kept, w)",
                runs[0],
                w=noise(3, 3, 3, 3),
                **NUMBERS,
            )
        body = body.replace("axis = 1", "axis = 3")
        body += "y = AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(kept)"
        runs = [{"x": noise(2, 1, 22, 9), "score": np.arange(9) < count} for count in (9, 4)]
        self.check_runs(body, runs, **NUMBERS)

    def test_a_sum_of_durations_feeds_any_operator(self):
        body = """total = ReduceSum<keepdims = 0>(x) r = Range(start, total, step) s = Sin(r)
                  line = Reshape(s, shape) up = ConvTranspose<strides = [3]>(line, w)
                  pooled = MaxPool<kernel_shape = [2]>(up) y = Softmax(pooled)"""
        constants = {"start": f32(0), "step": f32(1), "shape": i64([1, 1, -1]), "w": noise(1, 2, 5)}
        self.check_runs(body, with_x([1, 2], [4000, 300], [1, 0]), **constants)

    def test_a_count_of_one_squeezes(self):
        self.check_runs(FOUND + "y = Squeeze(v)", with_x([1, 0, 2], [0, 3, 0], [0, 0, 0]), **NUMBERS)

    def test_zero_and_minus_one_in_a_shape_from_data(self):
        runs = [{"x": noise(4, 6), "wanted": f32(each)} for each in ([0, -1], [-1, 3], [2, 12], [0, 0])]
        self.check_runs("shape = Cast<to = 7>(wanted) y = Reshape(x, shape)", runs)


class Strays(Case):
    def test_nodes_out_of_order(self):
        self.check("y = Neg(s) s = Sin(x)", {"x": noise(3)})

    def test_an_empty_axis_is_resized_to_an_empty_one(self):
        runs = [{"x": noise(1, 2, 3, width)} for width in (4, 0)]
        for mode in ("nearest", "linear"):
            body = f'y = Resize<mode = "{mode}">(x, "", scales)'
            self.check_runs(body, runs, scales=f32([1, 1, 2, 2]))
            self.check_runs(body, runs[1:], scales=f32([1, 1, 2, 2]))
        body = 'y = Resize(x, "", "", sizes)'
        self.assert_refused("cannot be resized, since it is empty", body, runs[1], sizes=i64([1, 2, 3, 4]))

    def test_an_output_shape_with_batch_and_channels(self):
        body = "y = ConvTranspose<strides = [2, 2], output_shape = {}>(x, w)"
        inputs, w = {"x": noise(1, 2, 3, 3)}, noise(2, 4, 3, 3)
        self.check(body.format([6, 7]), inputs, w=w)
        np.testing.assert_array_equal(
            *(self.results(body.format(each), inputs, w=w) for each in ([1, 4, 6, 7], [6, 7]))
        )


if __name__ == "__main__":
    unittest.main()
