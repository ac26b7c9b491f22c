"""Models in ONNX's text format, run by the command and by ONNX Runtime."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from numpy.testing import assert_allclose
from onnx import helper, numpy_helper

WEFT = os.environ["WEFT_COMMAND"]
RANDOM = np.random.default_rng(0)
Array = np.typing.NDArray[Any]
Feed = dict[str, Array]


def noise(*shape: int) -> Array:
    return RANDOM.standard_normal(shape, dtype=np.float32)


def i32(values: Any) -> Array:
    return np.array(values, np.int32)


def i64(values: Any) -> Array:
    return np.array(values, np.int64)


def reference(model: Path, inputs: Feed) -> Any:
    settings = onnxruntime.SessionOptions()
    settings.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    settings.log_severity_level = 3
    return onnxruntime.InferenceSession(model, settings).run(None, inputs)


class Case(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def weft(self, *words: str) -> subprocess.CompletedProcess[str]:
        line = [WEFT, *words, "model.onnx", "--input", *self.files]
        return subprocess.run(line, cwd=self.home, capture_output=True, text=True, timeout=120, check=False)

    def save(
        self,
        body: str,
        inputs: Feed,
        outputs: str = "y",
        opset: int = 21,
        output_type: int | None = None,
        **constants: Any,
    ) -> None:
        """`body` is in ONNX's text format, in which `ms.` stands for ONNX Runtime's domain."""
        header = f'<ir_version: 10, opset_import: ["" : {opset}, "com.microsoft" : 1]>'
        body = body.replace("ms.", "com.microsoft.")
        model = onnx.parser.parse_model(f"{header} main () => (float y) {{ {body} }}")
        graph = model.graph
        for name, value in inputs.items():
            code = helper.np_dtype_to_tensor_dtype(value.dtype)
            graph.input.append(helper.make_tensor_value_info(name, code, value.shape))
            np.save(self.home / f"{name}.npy", value)
        del graph.output[:]
        for name in outputs.split():
            typed = helper.make_tensor_value_info(name, output_type or 0, None)
            graph.output.append(typed if output_type else helper.make_empty_tensor_value_info(name))
        graph.initializer.extend(
            numpy_helper.from_array(np.asarray(each), name) for name, each in constants.items()
        )
        onnx.save(model, self.home / "model.onnx")
        self.files = [f"{name}={name}.npy" for name in inputs]

    def check(self, body: str, inputs: Feed, tolerance: float = 2e-5, **options: Any) -> None:
        self.save(body, inputs, **options)
        expected = reference(self.home / "model.onnx", inputs)
        result = self.weft("run", "--no-cache", "-o", "out")
        self.assertEqual(result.returncode, 0, result.stderr)
        for position, wanted in enumerate(expected):
            bound = tolerance * np.abs(np.nan_to_num(wanted)).max()
            got = np.load(self.home / f"out/output_{position}.npy")
            assert_allclose(got, wanted, 0, bound, strict=True, err_msg=f"output {position} of {body}")

    def graph(self, after: str) -> str:
        result = self.weft("show", "--ir", "graph", "--after", after)
        self.assertEqual(result.returncode, 0, result.stderr)
        return result.stdout

    def operators(self, after: str = "read_heads_in_place") -> list[str]:
        return [each for each in re.findall(r"= (\w+)\(", self.graph(after)) if each != "reshape"]

    def assert_refused(self, message: str, body: str, inputs: Feed, **options: Any) -> None:
        self.save(body, inputs, **options)
        result = self.weft("run", "--no-cache")
        self.assertEqual(result.returncode, 1)
        self.assertIn(message, result.stderr)

    def check_runs(self, body: str, runs: list[Feed], expected: Any = None, **options: Any) -> None:
        """One build with open sizes serves all runs. An extent that differs between them gets a name."""
        self.save(body, runs[0], **options)
        model = onnx.load(self.home / "model.onnx")
        for declared in model.graph.input:
            for axis, extent in enumerate(declared.type.tensor_type.shape.dim):
                seen = [inputs[declared.name].shape[axis] for inputs in runs]
                if len(set(seen)) > 1:
                    extent.dim_param = "n" + "_".join(map(str, seen))
        folder = Path(tempfile.mkdtemp(dir=self.home))
        onnx.save(model, folder / "model.onnx")
        for number, inputs in enumerate(runs):
            outputs = expected(**inputs) if expected else reference(folder / "model.onnx", inputs)
            data = folder / f"test_data_set_{number}"
            data.mkdir()
            for role, values in (("input", inputs.values()), ("output", outputs)):
                for position, value in enumerate(values):
                    onnx.save_tensor(
                        numpy_helper.from_array(np.asarray(value)), data / f"{role}_{position}.pb"
                    )
        line = [WEFT, "check", "--no-cache", str(folder)]
        result = subprocess.run(line, capture_output=True, text=True, timeout=300, check=False)
        self.assertEqual(result.returncode, 0, body + result.stdout + result.stderr)

    def results(self, body: str, inputs: Feed, *flags: str, **options: Any) -> list[Array]:
        self.save(body, inputs, **options)
        result = self.weft("run", "--no-cache", "-o", "out", *flags)
        self.assertEqual(result.returncode, 0, result.stderr)
        count = len(options.get("outputs", "y").split())
        return [np.load(self.home / f"out/output_{position}.npy") for position in range(count)]
