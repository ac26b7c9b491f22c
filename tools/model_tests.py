"""Exports real networks as their users would, and checks Weft against ONNX Runtime on each.

Float outputs must agree within 1e-4 of the largest, and all others exactly.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tools import zoo

TOLERANCE = 1e-4


@dataclass(frozen=True)
class TorchModel:
    """A module of one input, written by PyTorch's default exporter or by its TorchScript one."""

    build: Callable[[], Any]
    shape: tuple[int, ...] = (1, 3, 224, 224)
    tokens: bool = False
    torchscript: bool = False

    def inputs(self) -> zoo.Inputs:
        random = np.random.default_rng(0)
        if self.tokens:
            return {"x": random.integers(100, 30000, self.shape, dtype=np.int64)}
        return {"x": random.random(self.shape, dtype=np.float32)}

    def export(self, path: Path) -> None:
        import torch

        torch.manual_seed(0)
        example = (torch.from_numpy(self.inputs()["x"]),)
        with torch.no_grad():
            torch.onnx.export(
                self.build().eval(),
                example,
                path,
                input_names=["x"],
                dynamo=not self.torchscript,
                verbose=False,
            )


@dataclass(frozen=True)
class AudioModel(TorchModel):
    """Takes normal noise, or the log-mel spectrogram that Whisper's front end makes of a warbling tone."""

    tone: bool = False

    def inputs(self) -> zoo.Inputs:
        import transformers

        if not self.tone:
            return {"x": np.random.default_rng(0).standard_normal((1, 80, 3000), dtype=np.float32)}
        seconds = np.arange(30 * 16000) / 16000
        sound = 0.3 * np.sin(2 * np.pi * (300 * seconds + 10 * np.sin(6 * seconds)))
        sound += 0.01 * np.random.default_rng(0).standard_normal(sound.shape)
        features = transformers.WhisperFeatureExtractor()(sound, sampling_rate=16000, return_tensors="np")
        return {"x": features["input_features"].astype(np.float32)}


def first_output(model: Any, **options: Any) -> Any:
    """A module that gives one tensor, from one that gives a tuple or a dictionary."""
    import torch

    wrapper: Any = type("FirstOutput", (torch.nn.Module,), {})()
    wrapper.model = model

    def forward(x: Any) -> Any:
        outputs = model(x, **options)
        return next(iter(outputs.values())) if isinstance(outputs, dict) else outputs[0]

    wrapper.forward = forward
    return wrapper


def transformer(kind: str, repository: str, part: str = "", **options: Any) -> Callable[[], Any]:
    def build() -> Any:
        import transformers

        model = getattr(transformers, kind).from_pretrained(repository)
        return first_output(getattr(model, part) if part else model, **options)

    return build


def ssdlite() -> Any:
    """With its post-processing. Random weights, with batch norm fitted so that scores and boxes vary."""
    import torch
    import torchvision

    model = torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
            torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
            layer.momentum = None
    with torch.no_grad():
        model.head.train()(list(model.backbone.train()(torch.rand(8, 3, 320, 320) * 2 - 1).values()))
    return model


def segmenter() -> Any:
    import torchvision

    return first_output(torchvision.models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None))


def generator() -> Any:
    """DCGAN's."""
    from torch import nn

    layers: list[Any] = [nn.ConvTranspose2d(100, 512, 4), nn.ReLU()]
    for channels in (512, 256, 128):
        layers += [
            nn.ConvTranspose2d(channels, channels // 2, 4, 2, 1),
            nn.GroupNorm(8, channels // 2),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers, nn.ConvTranspose2d(64, 3, 4, 2, 1), nn.Tanh())


EXPORTED: dict[str, TorchModel] = {
    "vit_base": TorchModel(transformer("AutoModelForImageClassification", "google/vit-base-patch16-224")),
    "distilgpt2": TorchModel(
        transformer("AutoModelForCausalLM", "distilbert/distilgpt2", use_cache=False), (1, 64), tokens=True
    ),
    "whisper_encoder": AudioModel(transformer("AutoModel", "openai/whisper-tiny", "encoder")),
    "convnext_tiny": TorchModel(zoo.untrained("torchvision/convnext_tiny")),
    "densenet121": TorchModel(zoo.untrained("torchvision/densenet121")),
    "shufflenet_v2": TorchModel(zoo.untrained("torchvision/shufflenet_v2_x1_0")),
    "lraspp": TorchModel(segmenter),
    "dcgan": TorchModel(generator, (1, 100, 1, 1)),
}
MODELS: dict[str, zoo.Exportable] = {
    **{
        name: zoo.MODELS[name]
        for name in ("resnet18", "resnet50", "vgg16", "mobilenet_v2", "efficientnet_b4", "minilm")
    },
    "minilm_37_tokens": zoo.TextModel("Xenova/all-MiniLM-L6-v2", tokens=37),
    **EXPORTED,
    # The TorchScript exporter cannot write the attention mask of this version of GPT-2.
    **{
        f"{name}_torchscript": replace(model, torchscript=True)
        for name, model in EXPORTED.items()
        if name != "distilgpt2"
    },
    "swin_t_torchscript": TorchModel(zoo.untrained("torchvision/swin_t"), torchscript=True),
    "vgg16_torchscript": TorchModel(zoo.untrained("torchvision/vgg16"), torchscript=True),
    "mobilenet_v2_torchscript": TorchModel(zoo.untrained("torchvision/mobilenet_v2"), torchscript=True),
    "efficientnet_b4_torchscript": TorchModel(
        zoo.untrained("timm/tf_efficientnet_b4"), (1, 3, 380, 380), torchscript=True
    ),
    # The default exporter cannot trace its post-processing.
    "ssdlite_torchscript": TorchModel(ssdlite, (1, 3, 320, 320), torchscript=True),
}
# On this input ONNX Runtime is itself further than the tolerance from the float64 result.
ON_REQUEST = {"whisper_encoder_tone": AudioModel(EXPORTED["whisper_encoder"].build, tone=True)}
ALL = {**MODELS, **ON_REQUEST}


def error_of(actual: Any, expected: Any) -> float:
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        return float("inf")
    if np.array_equal(actual, expected):
        return 0.0
    if expected.dtype.kind != "f":
        return float("inf")
    return float(np.abs(actual - expected).max() / np.abs(expected).max())


def check(weft: Path, folder: Path) -> bool:
    """One `weft run` with no kernel cache, so its time and memory are those of a cold compile."""
    data = folder / "test_data_set_0"
    with tempfile.TemporaryDirectory() as scratch:
        start = time.monotonic()
        process = subprocess.Popen(
            [
                weft,
                "run",
                folder / "model.onnx",
                "--output-dir",
                scratch,
                "--input",
                *sorted(data.glob("input_*")),
            ],
            stdout=subprocess.DEVNULL,
            env={**os.environ, "XDG_CACHE_HOME": scratch},
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        errors = [
            error_of(
                np.load(Path(scratch) / f"{file.stem}.npy"),
                onnx.numpy_helper.to_array(onnx.load_tensor(file)),
            )
            if status == 0
            else float("inf")
            for file in data.glob("output_*")
        ]
    passed = all(error <= TOLERANCE for error in errors)
    weights = sum(file.stat().st_size for file in folder.glob("model.onnx*"))
    print(
        f"{'PASS' if passed else 'FAIL'} {folder.name:<28} error {max(errors):7.1e}  {seconds:5.1f} s"
        f"  peak {usage.ru_maxrss / 1024:5.0f} MiB  weights {weights / 2**20:4.0f} MiB",
        flush=True,
    )
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weft", type=Path, help="the weft command")
    parser.add_argument("names", nargs="*", default=list(MODELS), help=f"any of: {', '.join(ALL)}")
    parser.add_argument("--export", action="store_true", help="only export")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in ALL]:
        parser.error(f"there is no model {unknown[0]}; choose from: {', '.join(ALL)}")

    failed = 0
    for name in arguments.names:
        if arguments.export:
            zoo.fetch(name, ALL[name])
            continue
        # In a process of its own, since a child's peak memory starts from its parent's.
        if not (zoo.ZOO / name).exists():
            subprocess.run(
                [sys.executable, "-m", "tools.model_tests", arguments.weft, name, "--export"], check=True
            )
        failed += not check(arguments.weft, zoo.ZOO / name)
    if not arguments.export:
        print(f"{len(arguments.names) - failed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
