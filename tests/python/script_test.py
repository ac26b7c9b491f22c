"""`@weft.script`, against the C++ forms in project/operators.cpp and against Python itself."""

import math
import random
import unittest

import numpy as np
import weft
from numpy.testing import assert_allclose, assert_array_equal
from support import built, noise
from weft import Operator, f32, i32

WEIGHTS = (2, 0, 5)


@weft.script
def outer_product(a, b):
    c = weft.output(f32, (len(a), len(b)))
    for i in range(len(a)):
        for j in range(b.shape[0]):
            c[i, j] = a[i] * b[j]
    return c


@weft.script
def fanout(a):
    """The mean of each three."""
    taps = 3
    b = weft.output(a.dtype, (len(a) - taps,))
    for i in range(len(a) - taps):
        total = 0.0
        for j in range(taps):
            total += a[i + j]
        total = total / taps
        b[i] = total
    return b


@weft.script
def looptype(a):
    b, c, d = weft.output(i32, (16,)), weft.output(i32, (16,)), weft.output(i32, (16,))
    for i in range(16).parallel():
        b[i] = a[i]
    for j in range(16).vectorize():
        c[j] = a[j] + 1
    for k in weft.range(16).unroll():
        d[k] = a[k] * 2
    return b, c, d


@weft.script
def if_then_else(a):
    b = weft.output(i32, (10,))
    for i in range(10):
        if i % 2 == 0:
            b[i] = a[i]
        elif 2 <= i < 6 and a[i] > 0:
            b[i] = -1
        else:
            b[i] = 0 if a[i] < 0 else a[i]
    return b


@weft.script
def non_zero(a):
    b = weft.output(f32, (32,))
    for i in range(2, 32):
        for j in range(i, 32):
            b[i] += a[i - 2, j]
    return b


@weft.script
def const_range(a):
    b = weft.output(f32, (3, 4))
    for row in weft.const_range(3):
        for j in range(4):
            if WEIGHTS[row] == 0:
                b[row, j] = a[row, j]
            else:
                b[row, j] = a[row, j] * WEIGHTS[row]
    return b


@weft.script
def smooth(value, floor):
    return max(math.tanh(value), floor)


@weft.script
def everything(x, limit):
    y, steps = weft.output(f32, (len(x),)), weft.output(i32, (len(x),))
    total, a, b = 0, 0, 1
    for i in reversed(range(len(x))):
        if i + 1 < len(x) and x[i + 1] > 1.5:
            continue
        if x[i] < -1:
            sign = 0
        elif not x[i] < 0:
            sign = x[i]
        else:
            sign = -1
        total += smooth(x[i], -0.5) * sign
        a, b = b, a + b
        n = int(abs(x[i]) * 20)
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps[i] += 1
            if steps[i] in (7, 11):
                break
        limit -= 1
        if limit == 0:
            return y, steps
        y[i] = total + float(a) + sum([x[k] for k in range(2)])
    return y, steps


def operator_of(function, *inputs):
    return Operator(function.__name__, list(inputs), function(*inputs))


class Scripts(unittest.TestCase):
    def test_they_print_as_their_cpp_forms_do(self):
        plugin = weft.load_plugin(built() / "liboperators.so")
        for function in (outer_product, fanout, looptype, if_then_else, non_zero, const_range):
            in_cpp = plugin.operator(function.__name__)
            self.assertEqual(str(operator_of(function, *in_cpp.inputs)), str(in_cpp))

    def test_they_compute_what_python_does(self):
        class Plain:
            @staticmethod
            def output(dtype, shape):
                return np.zeros(shape, np.float32 if dtype == f32 else np.int32)

        names = {**globals(), "weft": Plain, "smooth": smooth.function}
        in_python = type(everything.function)(everything.function.__code__, names)
        x, data = weft.input("x", f32, ["n"]), noise(25)
        for limit in (9, 100):
            got = weft.jit(Operator("f", x, everything(x, limit)))(data)
            wanted = in_python(data, limit)
            assert_allclose(got[0], wanted[0], 1e-5, 1e-5)
            assert_array_equal(got[1], wanted[1])

    def test_a_failed_assertion_has_its_values_and_its_line(self):
        @weft.script
        def positive(x):
            y = weft.output(i32, ())
            for i in range(len(x)):
                assert x[i] > 0, f"{{element}} {i} is {x[i]}"
            return y

        line = positive.function.__code__.co_firstlineno + 4
        with self.assertRaisesRegex(weft.Error, rf"script_test.py:{line}: \{{element\}} 1 is -4"):
            weft.jit(operator_of(positive, weft.input("x", i32, ["n"])))(np.array([3, -4], np.int32))

    def test_what_cannot_be_translated_is_refused_at_its_line(self):
        seen = []

        def prints(x):
            print(x)

        def draws(x):
            return random.random()

        def appends(x):
            seen.append(x)

        def stores_to_an_input(x):
            x[0] = 1

        def stores_to_a_list(x):
            seen[0] = 1

        def opens(x):
            with open(x):
                pass

        def leaks(x):
            return [last for _ in (1,)]  # noqa: F821
            last = 0  # noqa: F841

        def indexes_a_list(x):
            return WEIGHTS[int(x[0])]

        def gives_an_input(x):
            return x

        for function, message in {
            prints: "cannot call 'print'",
            draws: "cannot call 'random'",
            appends: "cannot call 'append'",
            stores_to_an_input: "only to its outputs",
            stores_to_a_list: "only to its outputs",
            opens: "cannot have `with`",
            leaks: "'last' has no value here",
            indexes_a_list: "use weft.pick",
            gives_an_input: "must return the arrays",
        }.items():
            with self.assertRaisesRegex(
                weft.Error, f"script_test.py:{function.__code__.co_firstlineno + 1}: .*{message}"
            ):
                weft.script(function)(weft.input("x", f32, [3]))
        self.assertEqual(seen, [])
