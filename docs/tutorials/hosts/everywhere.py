"""Tutorial 10: takes the operator of add_norm.cpp into a PyTorch model, exports that, and runs the export."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import onnxruntime
import torch
import weft
import weft.torch

build = Path(sys.argv[1]).resolve()


def plain_add_norm(x: torch.Tensor, residual: torch.Tensor, gain: torch.Tensor) -> Any:
    added = x + residual
    return added, torch.nn.functional.rms_norm(added, gain.shape, gain, 1e-5)


class Block(torch.nn.Module):  # type: ignore[misc, unused-ignore]
    def __init__(self, add_norm: Callable[..., Any]) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.add_norm = add_norm
        self.first, self.second = torch.nn.Linear(64, 64), torch.nn.Linear(64, 64)
        self.gain = torch.nn.Parameter(torch.rand(64))

    def forward(self, x: torch.Tensor) -> Any:
        added, normed = self.add_norm(self.first(x), x, self.gain)
        return added + self.second(normed)


x = torch.randn(5, 64)

# 1. In PyTorch, compiled on its first call.
definition = weft.load_plugin(build / "libdefinitions.so").operator("add_norm")
model = Block(weft.torch.op(definition)).eval()
results = [model(x)]

# 2. In PyTorch, as the extension that CMake has built.
sys.path.append(str(build))
results.append(Block(importlib.import_module("add_norm_torch").op)(x))

# 3. Exported. The operator becomes a custom node.
exported = build / "block.onnx"
torch.onnx.export(
    model,
    (torch.randn(3, 64),),
    exported,
    input_names=["x"],
    dynamic_shapes=({0: "rows"},),
    custom_translation_table=weft.torch.onnx_table(),
)

# 4. In ONNX Runtime, with the library that CMake has built.
options = onnxruntime.SessionOptions()
options.register_custom_ops_library(str(build / "libadd_norm_onnxruntime.so"))
results += onnxruntime.InferenceSession(exported, options).run(None, {"x": x.numpy()})

# 5. In Weft, which plans the operator together with the rest of the network.
results += weft.Session(exported, operators=[definition]).run(None, {"x": x.numpy()})

for result in results:
    torch.testing.assert_close(torch.as_tensor(result), Block(plain_add_norm)(x))
print(f"{len(results)} ways, and all agree with plain PyTorch")
