"""Fetches the demo's files: timm's ResNet-18 as an ONNX model, ImageNet's labels and a photograph.

The graph is written here around the published weights, because exporting it would take PyTorch.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path
from typing import Any

import onnx
import skimage.data
from huggingface_hub import hf_hub_download
from onnx import helper, numpy_helper
from safetensors.numpy import load_file


class ResNet18:
    def __init__(self) -> None:
        self.weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))
        self.nodes: list[onnx.NodeProto] = []

    def node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        output = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [output], **attributes))
        return output

    def conv_and_norm(self, x: str, conv: str, norm: str, stride: int = 1) -> str:
        pad = self.weights[f"{conv}.weight"].shape[-1] // 2
        y = self.node("Conv", x, f"{conv}.weight", pads=[pad] * 4, strides=[stride] * 2)
        parts = (f"{norm}.{part}" for part in ["weight", "bias", "running_mean", "running_var"])
        return self.node("BatchNormalization", y, *parts)

    def block(self, x: str, name: str) -> str:
        stride = 2 if f"{name}.downsample.0.weight" in self.weights else 1
        y = self.node("Relu", self.conv_and_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv_and_norm(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = self.conv_and_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.node("Relu", self.node("Add", y, x))

    def model(self) -> onnx.ModelProto:
        x = self.node("Relu", self.conv_and_norm("image", "conv1", "bn1", stride=2))
        x = self.node("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for layer in range(1, 5):
            x = self.block(self.block(x, f"layer{layer}.0"), f"layer{layer}.1")
        x = self.node("Flatten", self.node("GlobalAveragePool", x))
        logits = self.node("Gemm", x, "fc.weight", "fc.bias", transB=1)
        graph = helper.make_graph(
            self.nodes,
            "resnet18",
            [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, 224, 224])],
            [helper.make_tensor_value_info(logits, onnx.TensorProto.FLOAT, [1, 1000])],
            [numpy_helper.from_array(value, name) for name, value in self.weights.items() if value.ndim > 0],
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def labels() -> str:
    config = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())
    return "".join(config["id2label"][str(index)] + "\n" for index in range(1000))


def main() -> None:
    """The folder appears only once it is whole, so an interrupted download is simply done again."""
    folder = Path(sys.argv[1])
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch) / folder.name
        draft.mkdir()
        onnx.save(ResNet18().model(), draft / "resnet18.onnx")
        (draft / "labels.txt").write_text(labels(), encoding="utf-8")
        shutil.copyfile(Path(skimage.data.data_dir) / "chelsea.png", draft / "cat.png")
        draft.rename(folder)


if __name__ == "__main__":
    main()
