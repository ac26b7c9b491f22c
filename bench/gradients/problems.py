"""Eight operators, written plainly for Weft, and as PyTorch's users would write them."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
import weft
from weft import Axis, Operator, compute, f32

Problem = tuple[Operator, Callable[..., Any]]


def floats(name: str, *axes: Axis) -> weft.Tensor:
    return weft.input(name, f32, [axis.extent for axis in axes])


def product() -> Problem:
    i, j, k = Axis("i", 512), Axis("j", 768), Axis("k", 768)
    a, b = floats("a", i, k), floats("b", k, j)
    return Operator("product", [a, b], compute("c", (i, j), weft.sum(a[i, k] * b[k, j], k))), torch.matmul


def convolution() -> Problem:
    n, o, c, i, j, r, s = map(Axis, "nocijrs", (8, 64, 64, 32, 32, 3, 3))
    x, w = floats("x", n, c, i, j), floats("w", o, c, r, s)
    row, column = i + r - 1, j + s - 1
    pixel = weft.select((row >= 0) & (row < 32) & (column >= 0) & (column < 32), x[n, c, row, column], 0)
    y = compute("y", (n, o, i, j), weft.sum(pixel * w[o, c, r, s], (c, r, s)))
    return Operator("convolution", [x, w], y), lambda x, w: F.conv2d(x, w, padding=1)


def layer_norm() -> Problem:
    i, j = Axis("i", 2048), Axis("j", 768)
    x, gain, shift = floats("x", i, j), floats("gain", j), floats("shift", j)
    gap = x[i, j] - compute("total", i, weft.sum(x[i, j], j))[i] / 768
    scale = compute("scale", i, weft.rsqrt(compute("squares", i, weft.sum(gap * gap, j))[i] / 768 + 1e-5))
    y = compute("y", (i, j), gap * scale[i] * gain[j] + shift[j])
    return Operator("layer_norm", [x, gain, shift], y), lambda x, gain, shift: F.layer_norm(
        x, [768], gain, shift
    )


def attention() -> Problem:
    h, i, j, d = map(Axis, "hijd", (8, 512, 512, 64))
    q, k, v = (floats(name, h, i, d) for name in "qkv")
    dots = compute("dots", (h, i, j), weft.sum(q[h, i, d] * k[h, j, d], d))
    scores = compute("scores", (h, i, j), weft.select(j <= i, dots[h, i, j] * 0.125, weft.lowest(f32)))
    peak = compute("peak", (h, i), weft.max_over(scores[h, i, j], j))
    weights = compute("weights", (h, i, j), weft.exp(scores[h, i, j] - peak[h, i]))
    total = compute("total", (h, i), weft.sum(weights[h, i, j], j))
    mixed = compute("mixed", (h, i, d), weft.sum(weights[h, i, j] * v[h, j, d], j))
    op = Operator("attention", [q, k, v], compute("y", (h, i, d), mixed[h, i, d] / total[h, i]))
    return op, lambda q, k, v: F.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def warp() -> Problem:
    height, width = 256, 448
    c, i, j = Axis("c", 8), Axis("i", height), Axis("j", width)
    x, flow = floats("x", c, i, j), weft.input("flow", f32, (2, height, width))
    across, down = weft.clamp(j + flow[0, i, j], 0, width - 1), weft.clamp(i + flow[1, i, j], 0, height - 1)
    left, top = weft.clamp(weft.i32(across), 0, width - 2), weft.clamp(weft.i32(down), 0, height - 2)
    upper, lower = (
        x[c, row, left] + (x[c, row, left + 1] - x[c, row, left]) * (across - f32(left))
        for row in (top, top + 1)
    )
    op = Operator("warp", [x, flow], compute("y", (c, i, j), upper + (lower - upper) * (down - f32(top))))
    places = torch.stack(torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy"), -1)
    steps = 2 / torch.tensor([width - 1, height - 1])

    def plain(x: torch.Tensor, flow: torch.Tensor) -> Any:
        grid = (places + flow.permute(1, 2, 0)) * steps - 1
        return F.grid_sample(x[None], grid[None], padding_mode="border", align_corners=True)[0]

    return op, plain


@weft.script
def gated_scan(gate: Any, x: Any) -> Any:
    y = weft.output(f32, x.shape)
    for b in range(x.shape[0]):
        for c in range(x.shape[2]):
            state = 0.0
            for t in range(x.shape[1]):
                state = weft.sigmoid(gate[b, t, c]) * state + x[b, t, c]
                y[b, t, c] = state
    return y


def recurrence() -> Problem:
    """It has so few steps because `torch.compile` unrolls them."""
    inputs = [weft.input(name, f32, (16, 32, 1024)) for name in ("gate", "x")]

    def plain(gate: torch.Tensor, x: torch.Tensor) -> Any:
        states = [torch.zeros_like(x[:, 0])]
        for kept, new in zip(gate.sigmoid().unbind(1), x.unbind(1), strict=True):
            states.append(kept * states[-1] + new)
        return torch.stack(states[1:], 1)

    return Operator("recurrence", inputs, gated_scan(*inputs)), plain


def gated_unit() -> Problem:
    i, j = Axis("i", 512), Axis("j", 3072)
    a, b = floats("a", i, j), floats("b", i, j)
    y = compute("y", (i, j), a[i, j] * 0.5 * (1 + weft.erf(a[i, j] * 0.5**0.5)) * b[i, j])
    return Operator("gated_unit", [a, b], y), lambda a, b: F.gelu(a) * b


def distances() -> Problem:
    i, j, k = Axis("i", 512), Axis("j", 600), Axis("k", 64)
    a, b = floats("a", i, k), floats("b", j, k)
    squares = compute("squares", (i, j), weft.sum((a[i, k] - b[j, k]) ** 2, k))
    return Operator("distances", [a, b], compute("y", (i, j), weft.sqrt(squares[i, j]))), torch.cdist


PROBLEMS = (product, convolution, layer_norm, attention, warp, recurrence, gated_unit, distances)
