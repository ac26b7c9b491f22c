"""Derived gradients against PyTorch's autograd. Inputs are halves of integers, so ties abound."""

import unittest

import torch
import torch.nn.functional as F
import weft
import weft.torch
from torch.testing import assert_close
from weft import Axis, Operator, compute, f64

X, Z = (weft.input(name, f64, ("rows", "columns")) for name in "xz")
i, j, r = Axis("i", "rows"), Axis("j", "columns"), Axis("r", "columns")
x, z = X[i, j], Z[i, j]


def mapped(value):
    return compute("y", (i, j), value)


def along_rows(reduction):
    return compute("y", i, reduction(X[i, j] * Z[i, j], j))


def built_in(name, **attributes):
    return weft.instantiate(weft.Library().operator(name, {"x": (f64, X.shape)}, **attributes), [X])


@weft.script
def recurrence(a, b):
    y = weft.output(f64, a.shape)
    for row in range(a.shape[0]):
        state = 0.0
        for t in range(a.shape[1]):
            state += weft.tanh(a[row, t] * state + b[row, t])
            y[row, t] = state
    return y


def plain_recurrence(a, b):
    states = [torch.zeros(len(a), dtype=a.dtype)]
    for t in range(a.shape[1]):
        states.append(states[-1] + torch.tanh(a[:, t] * states[-1] + b[:, t]))
    return torch.stack(states[1:], 1)


other, before = Axis("other", "rows"), Axis("before", j + 1)
CASES = {
    "maximum": (mapped(weft.max(x, z)), torch.maximum),
    "minimum": (mapped(weft.min(x, z)), torch.minimum),
    "relu": (mapped(weft.max(x, 0) * z), lambda a, b: a.relu() * b),
    "clamp": (mapped(weft.clamp(x, 0, 1) + weft.max(z, 0.5)), lambda a, b: a.clamp(0, 1) + b.clamp(min=0.5)),
    "abs": (mapped(abs(x - z)), lambda a, b: (a - b).abs()),
    "where": (mapped(weft.select(x >= z, x * x, z)), lambda a, b: torch.where(a >= b, a * a, b)),
    "pow": (mapped(weft.pow(abs(x), abs(z) * 2)), lambda a, b: a.abs() ** (b.abs() * 2)),
    "atan2": (mapped(weft.atan2(x, z)), torch.atan2),
    "remainder": (
        mapped(x % (z * z + 1) + weft.trunc_mod(x, 1.5) + weft.floor(z)),
        lambda a, b: a % (b * b + 1) + a.fmod(1.5) + b.floor(),
    ),
    "exponentials": (
        mapped(weft.exp2(x) * weft.expm1(z) + weft.sigmoid(x) * weft.erf(z)),
        lambda a, b: a.exp2() * b.expm1() + a.sigmoid() * b.erf(),
    ),
    "logarithms": (
        mapped(weft.log1p(x * x) * weft.rsqrt(z * z + 1) / weft.log(x + 4)),
        lambda a, b: (a * a).log1p() * (b * b + 1).rsqrt() / (a + 4).log(),
    ),
    "angles": (
        mapped(weft.fma(weft.sin(x), weft.cos(z), weft.atan(x))),
        lambda a, b: a.sin() * b.cos() + a.atan(),
    ),
    "amax": (along_rows(weft.max_over), lambda a, b: (a * b).amax(1)),
    "amin": (along_rows(weft.min_over), lambda a, b: (a * b).amin(1)),
    "product": (compute("y", i, weft.product(x, j)), lambda a, b: a.prod(1)),
    "max_and_place": (compute(["y", "place"], i, weft.argmax(x, j))[0], lambda a, b: a.max(1).values),
    "variance": (compute(["n", "mean", "y"], i, weft.moments(x, j))[2], lambda a, b: a.var(1, correction=0)),
    "gram": (compute("y", (i, other), weft.sum(X[i, r] * Z[other, r], r)), lambda a, b: a @ b.T),
    "broadcast": (mapped(x * Z[0, j] * Z[i, -1]), lambda a, b: a * b[0] * b[:, -1:]),
    "gather": (mapped(X[i, weft.i32(abs(z) * 2)]), lambda a, b: a.gather(1, (b.abs() * 2).long())),
    "prefixes": (compute("y", (i, j), weft.sum(X[i, before], before)), lambda a, b: a.cumsum(1)),
    "softmax": (built_in("softmax"), lambda a, b: a.softmax(1)),
    "layer_norm": (built_in("standardize"), lambda a, b: F.layer_norm(a, a.shape[1:])),
    "sort": (built_in("sort"), lambda a, b: a.sort(stable=True).values),
    "recurrence": (recurrence(X, Z), plain_recurrence),
}


def inputs():
    torch.manual_seed(0)
    return [(torch.randint(-3, 4, (9, 6)).double() / 2).requires_grad_() for _ in range(2)]


class Autograd(unittest.TestCase):
    def test_they_agree(self):
        for name, (outputs, plain) in CASES.items():
            with self.subTest(name):
                given = inputs()
                got, wanted = weft.torch.op(Operator(name, [X, Z], outputs))(*given), plain(*given)
                weights = torch.randn_like(wanted)
                assert_close(got, wanted)
                assert_close(
                    *(
                        torch.autograd.grad(each, given, weights, materialize_grads=True)
                        for each in (got, wanted)
                    )
                )

    def test_second_derivatives_and_a_choice_of_what_to_save(self):
        dots = compute("dots", (i, other), weft.sum(X[i, r] * Z[other, r], r))
        op = Operator("layer", [X, Z], compute("y", (i, other), weft.sin(dots[i, other])))
        self.assertTrue(torch.autograd.gradgradcheck(weft.torch.op(op), inputs(), fast_mode=True))
        self.assertTrue(torch.autograd.gradcheck(weft.torch.op(op, saved=[]), inputs(), fast_mode=True))

    def test_only_the_backward_pass_of_a_while_loop_is_refused(self):
        @weft.script
        def halved(a):
            y = weft.output(a)
            while y[0, 0] > 0.1:
                y[0, 0] /= 2
            return y

        y = weft.torch.op(Operator("halved", X, halved(X)))(inputs()[0])
        with self.assertRaisesRegex(
            weft.Error, f"autograd_test.py:{halved.function.__code__.co_firstlineno + 3}: a while loop"
        ):
            y.sum().backward()
