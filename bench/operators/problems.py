"""The operators of definitions.cpp as users of PyTorch and NumPy would write them, with their inputs."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from torch.nn import functional

from bench.engines import Array


@dataclass(frozen=True)
class Input:
    shape: tuple[int, ...]
    low: float = -1
    high: float = 1
    dtype: type = np.float32
    is_weight: bool = False
    """The peers get a weight as a constant, and may pack it ahead. Weft reads it as it is, in each run."""


@dataclass(frozen=True)
class Problem:
    name: str
    inputs: list[Input]
    in_torch: Callable[..., Any]
    """In float64 this gives the expected results. It is also what the engines for ONNX get."""
    in_numpy: Callable[..., Any] | None = None
    in_onnx: Callable[..., onnx.ModelProto] | None = field(default=None, kw_only=True)
    """Where an operator of ONNX Runtime does better than the export."""


def q4_matvec(x: Any, codes: Any, scales: Any) -> Any:
    weights = torch.stack([codes & 15, codes >> 4], -1).reshape(4096, 128, 32).to(x.dtype) - 8
    return (weights * scales[..., None]).reshape(4096, 4096) @ x


def q4_matvec_in_onnx(x: Array, codes: Array, scales: Array) -> onnx.ModelProto:
    node = helper.make_node(
        "MatMulNBits",
        ["x0", "codes", "scales"],
        ["y"],
        domain="com.microsoft",
        K=4096,
        N=4096,
        bits=4,
        block_size=32,
    )
    graph = helper.make_graph(
        [node],
        "q4_matvec",
        [helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, x.shape)],
        [helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, [4096])],
        [
            numpy_helper.from_array(codes.reshape(4096, 128, 16), "codes"),
            numpy_helper.from_array(scales, "scales"),
        ],
    )
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10)


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


def clamped_blur(x: Any) -> Any:
    taps = torch.tensor([1, 4, 6, 4, 1], dtype=x.dtype) / 16
    padded = functional.pad(x[None, None], (2, 2, 2, 2), mode="replicate")
    return functional.conv2d(functional.conv2d(padded, taps.view(1, 1, 1, 5)), taps.view(1, 1, 5, 1))[0, 0]


def bilinear_warp(x: Any, flow: Any) -> Any:
    across = (torch.arange(448) + flow[0]) * (2 / 447) - 1
    down = (torch.arange(256)[:, None] + flow[1]) * (2 / 255) - 1
    grid = torch.stack([across, down], -1)[None]
    return functional.grid_sample(x[None], grid, padding_mode="border", align_corners=True)[0]


def distances(a: Any, b: Any) -> Any:
    """As a matrix product, which is less exact than Weft's sum of squares, and half the arithmetic."""
    return ((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * a @ b.T) ** 0.5


def covariance(x: Any) -> Any:
    centred = x - x.mean(0)
    return centred.T @ centred / 7999


def add_norm(x: Any, residual: Any, gain: Any) -> Any:
    added = x + residual
    return added, functional.rms_norm(added, (2048,), gain, 1e-5)


def n_body(places: Any, masses: Any) -> Any:
    gaps = places.T[:, None, :] - places.T[:, :, None]
    squares = (gaps * gaps).sum(0) + 0.01
    return (gaps * (masses / (squares * squares**0.5))).sum(2).T


def corners(x: Any) -> Any:
    def window(image: Any) -> Any:
        rows = image[:-2] + image[1:-1] + image[2:]
        return rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]

    across, down = x[1:-1, 2:] - x[1:-1, :-2], x[2:, 1:-1] - x[:-2, 1:-1]
    xx, yy, xy = window(across * across), window(down * down), window(across * down)
    return xx * yy - xy * xy - 0.04 * (xx + yy) * (xx + yy)


def nearest_point(a: Any, b: Any) -> Any:
    return ((b * b).sum(1) - 2 * a @ b.T).amin(1) + (a * a).sum(1)


def autocorrelation(x: Any) -> Any:
    spectrum = torch.fft.rfft(x, 1024) * torch.fft.rfft(x[:, :724], 1024).conj()
    return torch.fft.irfft(spectrum)[:, :300]


def autocorrelation_in_numpy(x: Array) -> Array:
    return np.array([np.correlate(frame, frame[:724]) for frame in x])


def mixture_likelihood(x: Any, means: Any, precisions: Any, priors: Any) -> Any:
    """As two matrix products."""
    spread = (x * x) @ precisions.T - x @ (2 * means * precisions).T + (means * means * precisions).sum(1)
    return torch.logsumexp(priors - 0.5 * spread, 1)


def weight(*shape: int) -> Input:
    return Input(shape, is_weight=True)


def floats(*shapes: tuple[int, ...]) -> list[Input]:
    return [Input(shape) for shape in shapes]


PROBLEMS = [
    Problem(
        "q4_matvec",
        [Input((4096,)), Input((4096, 2048), 0, 256, np.uint8, is_weight=True), weight(4096, 128)],
        q4_matvec,
        in_onnx=q4_matvec_in_onnx,
    ),
    Problem("batched_abt", floats(*[(16, 256, 128)] * 2), lambda a, b: a @ b.mT, lambda a, b: a @ b.mT),
    Problem("causal_attention", floats(*[(8, 512, 64)] * 3), causal_attention),
    Problem("clamped_blur", floats((1080, 1920)), clamped_blur),
    Problem("bilinear_warp", [Input((8, 256, 448)), Input((2, 256, 448), -4, 4)], bilinear_warp),
    Problem(
        "conv_transpose_1d",
        [Input((256, 400)), weight(256, 128, 16)],
        lambda x, filters: functional.conv_transpose1d(x[None], filters, stride=8, padding=4)[0],
    ),
    Problem(
        "conv_3d",
        [Input((32, 16, 28, 28)), weight(32, 32, 3, 3, 3)],
        lambda x, filters: functional.conv3d(x[None], filters, padding=1)[0],
    ),
    Problem(
        "fir_filter",
        [Input((480062,)), weight(63)],
        lambda x, taps: functional.conv1d(x[None, None], taps[None, None])[0, 0],
        np.correlate,
    ),
    Problem("distances", floats((1000, 96), (1200, 96)), distances, distances),
    Problem("covariance", floats((8000, 120)), covariance, covariance),
    Problem("add_norm", [*floats((512, 2048), (512, 2048)), weight(2048)], add_norm),
    Problem("n_body", [Input((2000, 3)), Input((2000,), 0, 1)], n_body, n_body),
    Problem("corners", floats((724, 1284)), corners, corners),
    Problem("nearest_point", floats((3000, 3), (2500, 3)), nearest_point),
    Problem("autocorrelation", floats((200, 1023)), autocorrelation, autocorrelation_in_numpy),
    Problem(
        "mixture_likelihood",
        [Input((10000, 39)), weight(48, 39), Input((48, 39), 0.5, 2, is_weight=True), weight(48)],
        mixture_likelihood,
    ),
]
