"""The command on a disk that fills, short of memory, and killed. Every path has a space and an accent."""

import os
import resource
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.parser

WEFT = os.environ["WEFT_COMMAND"]
# Above any kernel's code, and below the large file of each test.
ROOM = 100_000

TWO_OUTPUTS = """
<ir_version: 8, opset_import: ["" : 17]>
two (float[1] x) => (float[1] small, float[n] large) <int64[1] shape = {%d}> {
  small = Neg(x)
  large = Expand(x, shape)
}
"""

WEIGHTED = """
<ir_version: 8, opset_import: ["" : 17]>
weighted (float[n] x) => (float[n] y) { y = %s(x, w) }
"""


class Faults(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="weft fäult ")))
        self.model = self.home / "a modèl.onnx"
        self.input = self.home / "an ínput.npy"
        self.out = self.home / "the 出力"
        self.cache = self.home / "a cäche"

    def start(
        self, *words: str | Path, room: int | None = None, killed: bool = False
    ) -> subprocess.Popen[str]:
        """No file can grow past `room`. The write that tries fails, or else the process dies in it."""

        def restrict() -> None:
            signal.signal(signal.SIGXFSZ, signal.SIG_DFL if killed else signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            if room is not None:
                resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

        settings = os.environ | {"XDG_CACHE_HOME": str(self.cache)}
        return subprocess.Popen(
            [WEFT, *words],
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=settings,
            preexec_fn=restrict,
        )

    def ends(self, process: subprocess.Popen[str], status: int, message: str = "") -> None:
        said = process.communicate(timeout=300)[0]
        self.assertEqual(process.returncode, status, said)
        self.assertIn(message, said)

    def files(self) -> dict[Path, bytes]:
        return {path: path.read_bytes() for path in self.out.rglob("*") if path.is_file()}

    def keeps_its_files_without_room(self, words: list[str | Path], large_file: str) -> None:
        before = self.files()
        self.ends(self.start(*words, room=ROOM), 1, f"cannot write '{self.out / large_file}': File too large")
        self.assertTrue(self.files() == before)
        self.ends(self.start(*words, room=ROOM, killed=True), -signal.SIGXFSZ)
        # Only a file system that has no unnamed files is left with a draft, which is hidden.
        self.assertTrue(
            {path: data for path, data in self.files().items() if path.suffix != ".tmp"} == before
        )
        self.ends(self.start(*words), 0)
        self.assertFalse(self.files() == before)

    def first_run(self) -> list[str | Path]:
        onnx.save(onnx.parser.parse_model(TWO_OUTPUTS % ROOM), self.model)
        np.save(self.input, np.ones(1, np.float32))
        words: list[str | Path] = [
            "run",
            self.model,
            "--input",
            self.input,
            "--output-dir",
            self.out,
            "--threads",
            "1",
        ]
        self.ends(self.start(*words), 0)
        self.assertEqual(np.load(self.out / "output_0.npy"), -1)
        return words

    def test_run_replaces_all_outputs_or_none(self) -> None:
        words = self.first_run()
        np.save(self.input, np.zeros(1, np.float32))
        self.keeps_its_files_without_room(words, "output_1.npy")

    def test_compile_replaces_all_files_or_none(self) -> None:
        def write_model(operator: str, weight: float) -> None:
            model = onnx.parser.parse_model(WEIGHTED % operator)
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.full(ROOM, weight, np.float32), "w")
            )
            onnx.save(model, self.model)

        words: list[str | Path] = ["compile", self.model, "--name", "m", "--no-archive", "-o", self.out]
        write_model("Add", 1)
        self.ends(self.start(*words), 0)
        write_model("Mul", 2)
        self.keeps_its_files_without_room(words, "m.weights")

    def test_a_run_without_the_memory_says_so_and_keeps_earlier_outputs(self) -> None:
        words = self.first_run()
        before = self.files()
        onnx.save(onnx.parser.parse_model(TWO_OUTPUTS % 2**30), self.model)
        # A sanitizer cannot start under a cap, so that comes once the command waits for its input.
        array = self.input.read_bytes()
        self.input.unlink()
        os.mkfifo(self.input)
        process = self.start(*words)
        with self.input.open("wb") as pipe:
            cap = (
                int(Path(f"/proc/{process.pid}/statm").read_text().split()[0]) * resource.getpagesize()
                + 2**31
            )
            resource.prlimit(process.pid, resource.RLIMIT_AS, (cap, cap))
            pipe.write(array)
        self.ends(process, 1, "out of memory")
        self.assertTrue(self.files() == before)


if __name__ == "__main__":
    unittest.main()
