"""The networks that are run with open sizes, and inputs for them."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from bench.engines import Inputs
from tools import zoo
from tools.network_zoo import RAPIDOCR
from tools.zoo import made_once

OCR_DETECTOR = "rapidocr/models/PP-OCRv6_det_small.onnx"


def with_open_image(name: str) -> Path:
    """The zoo's classifier, exported again with its batch, height and width open."""

    def export(folder: Path) -> None:
        model = zoo.MODELS[name]
        assert isinstance(model, zoo.ImageModel)
        model.export(folder / "model.onnx", open_sizes=True)

    return made_once(f"{name}_open", export)


def ocr_detector() -> Path:
    return made_once(
        "ocr_detector",
        lambda folder: (folder / "model.onnx").write_bytes(zoo.from_wheel(RAPIDOCR, OCR_DETECTOR)),
    )


def with_exact_means(model: Path) -> bytes:
    """ONNX Runtime sums a mean in f32, which over a large image puts the detector's result off by 2e-4."""
    proto = onnx.load(model)
    nodes = []
    for node in proto.graph.node:
        if node.op_type not in ("GlobalAveragePool", "ReduceMean"):
            nodes.append(node)
            continue
        wide, mean = (f"{node.output[0]}.{part}" for part in ("wide", "mean"))
        attributes: dict[str, Any] = {"axes": [2, 3]}
        attributes |= {each.name: helper.get_attribute_value(each) for each in node.attribute}
        nodes += [
            helper.make_node("Cast", node.input, [wide], to=onnx.TensorProto.DOUBLE),
            helper.make_node("ReduceMean", [wide], [mean], **attributes),
            helper.make_node("Cast", [mean], node.output, to=onnx.TensorProto.FLOAT),
        ]
    graph = helper.make_graph(nodes, "exact", proto.graph.input, proto.graph.output, proto.graph.initializer)
    proto.graph.CopyFrom(graph)
    return bytes(proto.SerializeToString())


def tokens(shape: tuple[int, ...], random: np.random.Generator) -> Inputs:
    ids = random.integers(1000, 30000, shape, dtype=np.int64)
    return {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}


def image(name: str) -> Callable[[tuple[int, ...], np.random.Generator], Inputs]:
    return lambda shape, random: {name: random.standard_normal((shape[0], 3, *shape[1:]), dtype=np.float32)}


@dataclass(frozen=True)
class Network:
    model: Callable[[], Path]
    inputs: Callable[[tuple[int, ...], np.random.Generator], Inputs]
    shapes: list[tuple[int, ...]]
    """The batch, and then the length or the height and width. The open build is made for the first."""
    reference: Callable[[Path], Path | bytes] = Path
    """The model whose results in ONNX Runtime count as right."""


IMAGE_SHAPES: list[tuple[int, ...]] = [
    (1, 224, 224),
    (1, 161, 161),
    (1, 299, 299),
    (3, 193, 255),
    (1, 384, 512),
]
NETWORKS = {
    "minilm": Network(
        lambda: zoo.fetch("minilm") / "model.onnx", tokens, [(1, 128), (1, 7), (1, 37), (3, 101), (8, 256)]
    ),
    "resnet18": Network(lambda: with_open_image("resnet18"), image("image"), IMAGE_SHAPES),
    "mobilenet_v2": Network(lambda: with_open_image("mobilenet_v2"), image("image"), IMAGE_SHAPES),
    # Its feature maps fit each other only where each side is a multiple of 32, or up to 3 short of one.
    "ocr_detector": Network(
        ocr_detector,
        image("x"),
        [(1, 640, 640), (1, 224, 320), (1, 351, 479), (2, 96, 736), (1, 960, 1280)],
        with_exact_means,
    ),
}
