"""torchvision's ConvNeXt-Tiny, with and without one operator in place of five of each block's modules."""

import argparse
import copy
from functools import partial
from typing import Any

import numpy as np
import torch
import torchvision
import weft
import weft.torch
from weft import Axis, compute, f32

from bench.models import race
from bench.sides import Side

TAPS = 7


def mix_and_expand(side: int, channels: int) -> weft.Operator:
    x = weft.input("x", f32, ("batch", side, side, channels))
    w = weft.input("w", f32, (TAPS, TAPS, channels))
    bias, gain, shift = (weft.input(name, f32, [channels]) for name in ("bias", "gain", "shift"))
    n, i, j, c = weft.axes_for(x.shape)
    r, s = Axis("r", TAPS), Axis("s", TAPS)
    row, column = i + r - TAPS // 2, j + s - TAPS // 2
    is_inside = (row >= 0) & (row < side) & (column >= 0) & (column < side)
    sums = compute(
        "sums", (n, i, j, c), weft.sum(weft.select(is_inside, x[n, row, column, c] * w[r, s, c], 0), (r, s))
    )
    mixed = sums[n, i, j, c] + bias[c]
    gap = mixed - compute("total", (n, i, j), weft.sum(mixed, c))[n, i, j] / channels
    scale = weft.rsqrt(compute("squares", (n, i, j), weft.sum(gap * gap, c))[n, i, j] / channels + 1e-6)
    normal = compute("normal", (n, i, j, c), gap * scale * gain[c] + shift[c])
    o = Axis("o", 4 * channels)
    matrix, offset = weft.input("matrix", f32, (channels, o.extent)), weft.input("offset", f32, [o.extent])
    wide = (
        compute("wide", (n, i, j, o), weft.sum(normal[n, i, j, c] * matrix[c, o], c))[n, i, j, o] + offset[o]
    )
    y = compute("y", (n, i, j, o), wide * 0.5 * (1 + weft.erf(wide * 0.5**0.5)))
    return weft.Operator("mix_and_expand", [x, w, bias, gain, shift, matrix, offset], y)


class Fused(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, chain: Any, side: int) -> None:
        super().__init__()
        conv, _, norm, linear, _ = chain
        self.op = weft.torch.op(mix_and_expand(side, conv.out_channels).with_sizes({"batch": 1}))
        self.constants = [conv.weight[:, 0].permute(1, 2, 0).contiguous(), conv.bias, norm.weight, norm.bias]
        self.constants += [linear.weight.T.contiguous(), linear.bias]

    def forward(self, x: torch.Tensor) -> Any:
        return self.op(x.permute(0, 2, 3, 1), *self.constants)


def report(name: str, threads: int, functions: list[Any], x: torch.Tensor, seconds: float) -> None:
    """The first function has Weft's operator."""
    for function in functions:
        torch.testing.assert_close(function(x), functions[1](x), rtol=1e-3, atol=1e-4)
    times = race([Side("", partial(function, x), []) for function in functions], seconds)
    ratios = "".join(f"{ratio:15.2f}" for ratio in np.median(times[:, 1:] / times[:, :1], axis=0))
    print(f"{name:<22}{threads:7}{np.median(times[:, 0]) * 1e3:10.3f}{ratios}", flush=True)


@torch.no_grad()  # type: ignore[untyped-decorator, unused-ignore]
def run(arguments: argparse.Namespace) -> None:
    """Images have their channels last, as PyTorch prefers on a CPU."""
    torch.manual_seed(0)
    plain = torchvision.models.convnext_tiny(layer_scale=0.1).eval().to(memory_format=torch.channels_last)
    changed = copy.deepcopy(plain)
    stages = list(zip((56, 28, 14, 7), plain.features[1::2], changed.features[1::2], strict=True))
    for side, _, stage in stages:
        for each in stage:
            each.block = torch.nn.Sequential(Fused(each.block[:5], side), *each.block[5:])
    print(f"{'':<22}{'threads':>7}{'Weft ms':>10}{'eager':>15}{'torch.compile':>15}")
    for threads in arguments.threads:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        for side, before, after in stages:
            chain = before[0].block[:5]
            x = torch.randn(1, side, side, chain[0].in_channels).permute(0, 3, 1, 2)
            functions = [after[0].block[0], chain, torch.compile(chain, dynamic=False)]
            report(f"chain at {side}x{side}x{x.shape[1]}", threads, functions, x, arguments.seconds)
        image = torch.randn(1, 3, 224, 224).contiguous(memory_format=torch.channels_last)
        report("whole model", threads, [changed, plain], image, 2 * arguments.seconds)
