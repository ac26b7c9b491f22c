"""Kernels, sessions and plugins, called from Python."""

import multiprocessing
import os
import signal
import threading
import time
import unittest
from pathlib import Path

import numpy as np
import onnx.parser
import weft
from numpy.testing import assert_allclose, assert_array_equal
from support import HOME, built, matmul, noise, run
from weft import Axis, Operator, Schedule, compute, f32

PRODUCT = weft.jit(matmul())


def square(x):
    return PRODUCT(x, x)


class Language(unittest.TestCase):
    def test_functions_have_numpys_meaning(self):
        x, k = weft.input("x", f32, ["n"]), weft.input("k", weft.i32, ["n"])
        i = Axis("i", "n")
        a, b = np.abs(noise(20)) + 0.1, np.arange(-10, 10, dtype=np.int32)
        pairs = [
            (weft.exp(x[i]) / (1 + x[i] ** 2) - np.float32(2) * x[-1], np.exp(a) / (1 + a**2) - 2 * a[-1]),
            (
                weft.select((k[i] > -3) & ~(k[i] > 4), k[i] // 3, k[i] % 4 << 1),
                np.where((b > -3) & ~(b > 4), b // 3, b % 4 << 1),
            ),
            (f32(k[i]) * weft.clamp(x[i] // 0.25, 1, 3), b * np.clip(a // 0.25, 1, 3)),
            (weft.pick(i % 2, [x[i], -x[i]]), a * (-1) ** np.arange(20)),
        ]
        op = Operator("many", [x, k], [compute(f"y{n}", i, value) for n, (value, _) in enumerate(pairs)])
        for results in (weft.interpret(op, [a, b]), weft.jit(op)(a, b)):
            for got, (_, wanted) in zip(results, pairs, strict=True):
                assert_allclose(got, wanted, 1e-5, 1e-6)

    def test_reductions_with_several_results(self):
        x, i, r = weft.input("x", f32, (4, 9)), Axis("i", 4), Axis("r", 9)
        span = weft.Reducer(
            "span",
            [weft.highest(f32), weft.lowest(f32)],
            lambda a, b: [weft.min(a[0], b[0]), weft.max(a[1], b[1])],
            weft.Order.any,
        )
        outputs = [
            *compute(["best", "place"], i, weft.argmax(x[i, r], r)),
            *compute(["low", "high"], i, span([x[i, r]] * 2, r)),
        ]
        a = noise(4, 9)
        assert_array_equal(
            weft.jit(Operator("f", x, outputs))(a), [a.max(1), a.argmax(1), a.min(1), a.max(1)]
        )

    def test_a_schedule_is_applied_and_shown(self):
        schedule = Schedule().reorder("c", ["r", "j"]).vectorize("c", "j", 8)
        self.assertIn(
            "vectorized for j.inner in range(8)", weft.show(matmul(), Schedule.from_json(schedule.to_json()))
        )
        x = noise(9, 9)
        assert_allclose(weft.jit(matmul(), schedule)(x, x), x @ x, atol=1e-5)

    def test_mistakes_name_the_python_line(self):
        x, i = weft.input("x", f32, [3]), Axis("i", 3)
        for message, mistake in {
            "cast": lambda: x[i] + weft.constant(weft.i64, 1),
            "has no value": lambda: 1 if x[i] > 0 else 0,
            "use //": lambda: i / 2,
            "an integer for each axis": lambda: x[1:],
            "no loop 'q'": lambda: weft.jit(matmul(), Schedule().unroll("c", "q")),
        }.items():
            with self.assertRaisesRegex(
                weft.Error, f"(?s)calls_test.py:{mistake.__code__.co_firstlineno}: .*{message}"
            ):
                mistake()


class Arrays(unittest.TestCase):
    def test_strided_and_misaligned_arrays(self):
        x = noise(12, 12)
        misaligned = np.frombuffer(b"_" + x.tobytes(), np.float32, offset=1).reshape(x.shape)
        for a in (x.T, x[::-1], x[::2, 3:9], np.broadcast_to(x[0], x.shape), misaligned, x[:0, :0]):
            assert_allclose(square(a), a @ a, atol=1e-5)
        out = np.zeros((12, 24), np.float32)
        PRODUCT(x, x, out=out[:, ::2])
        assert_allclose(out[:, ::2], x @ x, atol=1e-5)
        self.assertFalse(out[:, 1::2].any())

    def test_an_update_happens_in_the_callers_memory(self):
        x = np.ones(20, np.float32)
        self.assertIs(weft.load_plugin(built() / "liboperators.so").jit("decay", rate=0.25)(x, out=x), x)
        assert_array_equal(x, 0.25)

    def test_refusals(self):
        class OnAGpu:
            def __dlpack_device__(self):
                return (2, 0)

        x = noise(2, 2)
        frozen = np.frombuffer(bytes(16), np.float32).reshape(2, 2)
        for message, arguments, out in [
            (r"wants the input b: f32\[k, n\].*given f64\[2, 2\]", (x, x.astype(float)), None),
            (r"k = 2.*given f32\[3, 2\]", (x, noise(3, 2)), None),
            ("has 2 inputs", (x,), None),
            ("'a' is on another device", (OnAGpu(), x), None),
            ("'a' must be an array.*list", ([[1.0]], x), None),
            ("'b' holds complex64", (x, x.astype(np.complex64)), None),
            ("'b' holds >f4", (x, x.astype(">f4")), None),
            ("output 'c' is read-only", (x, x), frozen),
            ("overlaps", (x, x), x),
            (r"writes the output c: f32\[2, 2\]", (x, x), noise(2, 3)),
        ]:
            with self.assertRaisesRegex(weft.Error, message):
                PRODUCT(*arguments, out=out)


class Concurrency(unittest.TestCase):
    def test_python_goes_on_while_a_kernel_compiles_and_runs(self):
        x = noise(1200, 1200)
        for work in (lambda: weft.jit(matmul()), lambda: square(x)):
            started, turns = threading.Event(), 0
            thread = threading.Thread(target=lambda started=started, work=work: (started.set(), work()))
            thread.start()
            started.wait()
            while thread.is_alive():
                turns += 1
                time.sleep(0)
            self.assertGreater(turns, 10)

    def test_processes(self):
        x = noise(200, 200)
        wanted = square(x)
        for method in ("fork", "spawn"):
            with multiprocessing.get_context(method).Pool(1) as pool:
                assert_array_equal(pool.apply_async(square, [x]).get(60), wanted)

    def test_tuning_gives_a_schedule_and_stops_at_an_interrupt(self):
        # A job in the background starts with the signal ignored.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        op, x = matmul().with_sizes({"m": 32, "n": 32, "k": 32}), noise(32, 32)
        assert_allclose(weft.jit(op, weft.tune(op, [x, x], trials=2).schedule)(x, x), x @ x, atol=1e-4)
        threading.Timer(0.5, os.kill, [os.getpid(), signal.SIGINT]).start()
        database = Path(HOME.name) / "interrupted.jsonl"
        with self.assertRaises(KeyboardInterrupt):
            weft.tune(op, [x, x], seconds=None, trials=200, database=database)
        self.assertLess(len(database.read_text().splitlines()) if database.exists() else 0, 100)


class Sessions(unittest.TestCase):
    def test_it_is_called_as_onnx_runtimes_is(self):
        path = Path(HOME.name) / "model.onnx"
        text = """<ir_version: 8, opset_import: ["" : 17, "weft.matmul" : 1, "weft.decay" : 1]>
            m (float[n, n] x) => (float[n, n] y, float[k] z) <int64[1] flat = {-1}> {
              y = weft.matmul.matmul(x, x)
              all = Reshape(x, flat)
              z = weft.decay.decay<rate = 0.5>(all)
            }"""
        onnx.save(onnx.parser.parse_model(text), path)
        session = weft.Session(path, operators=[matmul()], plugins=[built() / "liboperators.so"])
        self.assertEqual([(each.name, each.shape) for each in session.get_inputs()], [("x", ["n", "n"])])
        x = noise(5, 5).T
        y, z = session.run(None, {"x": x})
        assert_allclose(y, x @ x, atol=1e-5)
        assert_array_equal([z, *session.run(["z"], {"x": x})], [x.ravel() / 2] * 2)
        with self.assertRaisesRegex(weft.Error, "no output 'w'"):
            session.run(["w"], {"x": x})

    def test_the_librarys_operators_and_the_command(self):
        x = noise(3, 4)
        assert_array_equal(weft.Library().jit("relu", {"x": (f32, ["n", 4])})(x), np.maximum(x, 0))
        self.assertEqual(run("weft", "--version").split(), ["weft", weft.__version__])
        self.assertIn("def jit(", Path(weft.__file__).with_name("_core.pyi").read_text())
