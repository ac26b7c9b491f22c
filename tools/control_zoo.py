"""Models with branches, loops, recurrences or lengths that data gives, each with the inputs to run it on."""

import io
import shutil
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import numpy.typing as npt

from tools import zoo
from tools.zoo import Inputs

SILERO = "silero-vad==6.3"
# What eSpeak makes of "The quick brown fox jumps over the lazy dog.", as Piper numbers phonemes.
PHONEMES = """41 59 3 23 35 120 74 23 3 15 88 120 14 100 26 3 19 120 51 122 23 31 3 17 108 120 102 25 28 31 3
121 27 100 34 60 3 41 59 3 24 120 18 74 38 21 3 17 120 51 122 66 10"""


def noise(*shape: int, seed: int = 0) -> npt.NDArray[np.float32]:
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def from_hub(repository: str, file: str, folder: Path) -> None:
    from huggingface_hub import hf_hub_download

    shutil.copyfile(hf_hub_download(repository, file), folder / "model.onnx")


def silero(folder: Path) -> None:
    (folder / "model.onnx").write_bytes(
        zoo.from_wheel(SILERO, "silero_vad/data/silero_vad_16k_sequence.onnx")
    )


def recurrent(kind: str, folder: Path) -> None:
    """Two layers of 256 in both directions."""
    import torch

    torch.manual_seed(0)
    layer = getattr(torch.nn, kind)(128, 256, num_layers=2, bidirectional=True).eval()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            layer,
            (torch.zeros(5, 1, 128),),
            folder / "model.onnx",
            input_names=["x"],
            dynamic_axes={"x": {0: "steps", 1: "batch"}},
            dynamo=False,
        )


def mask_rcnn(folder: Path) -> None:
    """Its random weights are scaled so that a noisy image has a few detections, and a plain one none."""
    import torch
    import torchvision

    torch.manual_seed(0)
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, num_classes=5, min_size=320, max_size=480, box_score_thresh=0.5
    )
    example = torch.from_numpy(picture(True)["image"])
    with torch.no_grad():
        for layer in model.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                torch.nn.init.uniform_(layer.weight, 0.5, 1.0)
                torch.nn.init.uniform_(layer.bias, 0.0, 1.0)
                layer.momentum = None
        model.backbone.train()(model.eval().transform([example])[0].tensors)
        scores = model.roi_heads.box_predictor.cls_score
        seen: list[torch.Tensor] = []
        hook = scores.register_forward_hook(lambda _, features, __: seen.append(features[0]))
        for has_objects in (True, False):
            model.eval()([torch.from_numpy(picture(has_objects)["image"])])
        hook.remove()
        # Each class looks for one of the regions that are least like any in the plain image.
        regions, plain = seen
        looks = regions[torch.cdist(regions, plain).amin(1).topk(4).indices]
        looks -= plain[torch.cdist(looks, plain).argmin(1)]
        high, low = ((each @ looks.T).amax(0) for each in seen)
        gain = 8 / (high - low)
        scores.weight.zero_()[1:] = looks * gain[:, None]
        scores.bias.zero_()[1:] = -1 - low * gain
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        written = io.BytesIO()
        torch.onnx.export(
            model,
            ([example],),
            written,
            input_names=["image"],
            output_names=["boxes", "labels", "scores", "masks"],
            opset_version=17,
            dynamo=False,
        )
    (folder / "model.onnx").write_bytes(written.getvalue())


def picture(has_objects: bool) -> Inputs:
    random = np.random.default_rng(0)
    image = 0.5 + 0.05 * random.standard_normal((3, 320, 416))
    for _ in range(12 if has_objects else 0):
        top, left, height, width = random.integers((0, 0, 20, 20), (260, 350, 120, 120))
        image[:, top : top + height, left : left + width] += random.uniform(-0.4, 0.4, (3, 1, 1))
    return {"image": image.clip(0, 1).astype(np.float32)}


def piper_inputs() -> Inputs:
    """Piper puts a pad after each phoneme. The first and last scales are those of its noise."""
    ids = [1, 0, *(each for phoneme in PHONEMES.split() for each in (int(phoneme), 0)), 2]
    return {
        "input": np.array([ids]),
        "input_lengths": np.array([len(ids)]),
        "scales": np.array([0, 1, 0], np.float32),
    }


def kokoro_inputs() -> Inputs:
    ids = [0, *np.random.default_rng(0).integers(43, 69, 24), 0]
    return {"input_ids": np.array([ids]), "style": 0.1 * noise(1, 256), "speed": np.ones(1, np.float32)}


def silero_inputs() -> Inputs:
    """Ten seconds of a tone that comes and goes, in noise."""
    time = np.arange(312 * 576) / 16000
    sound = np.sin(2 * np.pi * 180 * time) * np.sin(np.pi * time) ** 4 * 0.3 + 0.02 * noise(len(time))
    state = np.zeros((1, 1, 128), np.float32)
    return {"input": sound.astype(np.float32).reshape(-1, 576), "h": state, "c": state}


def whisper_inputs(past: int) -> Inputs:
    """A prompt if there is no past, and otherwise the next token."""
    inputs: Inputs = {
        "input_ids": np.array([[1002]] if past else [[50258, 50259, 50359, 50363]]),
        "encoder_hidden_states": noise(1, 1500, 384),
    }
    for layer in range(4):
        for part, length in (("decoder", past), ("encoder", 1500 if past else 0)):
            for role in ("key", "value"):
                inputs[f"past_key_values.{layer}.{part}.{role}"] = noise(1, 6, length, 64, seed=len(inputs))
    return inputs | {"use_cache_branch": np.array([past > 0])}


EXPORTS: dict[str, Callable[[Path], None]] = {
    "piper": partial(from_hub, "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"),
    "silero": silero,
    "whisper_decoder": partial(from_hub, "Xenova/whisper-tiny", "onnx/decoder_model_merged.onnx"),
    "lstm": partial(recurrent, "LSTM"),
    "gru": partial(recurrent, "GRU"),
    "mask_rcnn": mask_rcnn,
    "kokoro": partial(from_hub, "onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"),
}


@dataclass(frozen=True)
class Case:
    export: str
    inputs: Callable[[], Inputs]

    def model(self) -> Path:
        return zoo.made_once(self.export, EXPORTS[self.export])


CASES = {
    "piper": Case("piper", piper_inputs),
    "silero": Case("silero", silero_inputs),
    "whisper_prompt": Case("whisper_decoder", partial(whisper_inputs, 0)),
    "whisper_token": Case("whisper_decoder", partial(whisper_inputs, 20)),
    "lstm": Case("lstm", lambda: {"x": noise(100, 1, 128)}),
    "gru": Case("gru", lambda: {"x": noise(100, 1, 128)}),
    "mask_rcnn": Case("mask_rcnn", partial(picture, True)),
    "mask_rcnn_empty": Case("mask_rcnn", partial(picture, False)),
    "kokoro": Case("kokoro", kokoro_inputs),
}
