"""Operators in PyTorch and ONNX Runtime: compiled on their first call, and built by CMake."""

import os
import sys
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import torch
import weft
import weft.torch
from support import HERE, built, matmul, noise, run
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

TUTORIALS = HERE.parents[1] / "docs/tutorials"
HEADERS = f"-DCMAKE_PREFIX_PATH={os.environ['ONNXRUNTIME_PREFIX']}"


def project():
    return built(HERE / "project", "-DHOSTS=torch;onnxruntime", HEADERS)


def in_plugin(name, **parameters):
    return weft.torch.op(weft.load_plugin(project() / "liboperators.so").operator(name, **parameters))


def threads_now():
    return len(os.listdir("/proc/self/task"))


class JustInTime(unittest.TestCase):
    def test_opcheck(self):
        x = torch.randn(7, 7)
        torch.library.opcheck(weft.torch.op(matmul()), (x.T, x.clone().requires_grad_()))
        torch.library.opcheck(in_plugin("fanout"), (x[:, 0],))
        torch.library.opcheck(in_plugin("decay", rate=0.5), (x[:, 0],))

    def test_a_negated_view_keeps_its_sign(self):
        x = torch.tensor([[1 + 2j]]).conj().imag
        self.assertEqual(weft.jit(matmul())(x, torch.ones(1, 1)).item(), -2)

    def test_a_dispatch_mode_sees_the_operator(self):
        product, x = weft.torch.op(matmul()), torch.randn(7, 7)
        self.assertIn(product, [node.target for node in make_fx(lambda a: product(a, a))(x).graph.nodes])

    def test_one_compiled_graph_serves_every_size(self):
        product, mean = weft.torch.op(matmul()), in_plugin("fanout")
        compiled = torch.compile(lambda a, b: mean(product(a, b).sum(1)) * 2, fullgraph=True, dynamic=True)
        with torch._dynamo.config.patch(error_on_recompile=True):
            for rows in (9, 30):
                a, b = torch.randn(rows, 5, requires_grad=True), torch.randn(5, 6)
                got, wanted = compiled(a, b), (a @ b).sum(1).unfold(0, 3, 1)[:-1].mean(1) * 2
                assert_close(got, wanted)
                assert_close(
                    *(torch.autograd.grad(each.square().sum(), a) for each in (got, wanted)),
                    rtol=1e-4,
                    atol=1e-4,
                )

    def test_it_starts_no_threads_of_its_own(self):
        product, x = weft.torch.op(matmul()), torch.randn(300, 300)
        torch.set_num_threads(2)
        wanted = (x @ x).clone()
        product(x[:2], x)
        before = threads_now()
        assert_close(product(x, x), wanted, rtol=1e-4, atol=1e-3)
        self.assertEqual(threads_now(), before)

    def test_an_update_changes_the_tensor_and_its_version(self):
        x = torch.ones(4, 2)
        self.assertIsNone(in_plugin("decay", rate=0.5)(x[:, 1]))
        self.assertEqual((x.sum(0).tolist(), x._version > 0), ([4, 2], True))
        with self.assertRaisesRegex(weft.Error, "in place, so it has no gradient"):
            in_plugin("decay", rate=0.5)(torch.ones(2, requires_grad=True))

    def test_refusals(self):
        x = torch.ones(2, 2)
        with self.assertRaisesRegex(weft.Error, r"given f64\[2, 2\]"):
            weft.torch.op(matmul())(x, x.double())
        with self.assertRaisesRegex(weft.Error, "'b' is on another device"):
            weft.jit(matmul())(x, x.to("meta"))


WITHOUT_WEFT = """
import importlib.util, torch, unittest
import decay_torch, fanout_backward_torch, fanout_torch, lookup_torch
assert importlib.util.find_spec("halide") is None and importlib.util.find_spec("weft") is None
table, places = torch.randn(9, 64), torch.tensor([8, 0, 3] * 9000)
assert torch.equal(lookup_torch.op(table, places), table[places])
torch.library.opcheck(lookup_torch.op, (table, places[:5]))
for op in (fanout_torch.op, decay_torch.op):
    torch.library.opcheck(op, (table[:, 1],))
x = torch.ones(4, 2)
decay_torch.op(x[:, 1])
assert x.sum(0).tolist() == [4, 2] and x._version > 0
assert fanout_backward_torch.op(torch.ones(5), torch.full([2], 3.0)).tolist() == [1, 2, 2, 1, 0]
with unittest.TestCase().assertRaisesRegex(RuntimeError, "index 11 .*table"):
    lookup_torch.op(table, torch.tensor([11]))
with unittest.TestCase().assertRaisesRegex(RuntimeError, "f32.*f64"):
    fanout_torch.op(torch.ones(5).double())
assert "libHalide" not in open("/proc/self/maps").read()
"""


class AheadOfTime(unittest.TestCase):
    def test_extensions_need_neither_weft_nor_halide(self):
        run(sys.executable, "-c", WITHOUT_WEFT, env=os.environ | {"PYTHONPATH": str(project())})

    def test_two_libraries_in_one_session(self):
        options = onnxruntime.SessionOptions()
        for name in ("lookup", "fanout"):
            options.register_custom_ops_library(str(project() / f"lib{name}_onnxruntime.so"))
        model = onnx.parser.parse_model("""<ir_version: 8,
            opset_import: ["" : 17, "weft.lookup" : 1, "weft.fanout" : 1]>
            m (float[9, 64] table, int64[count] places, float[8] x) => (float[] rows, float[] means) {
              rows = weft.lookup.lookup(table, places)
              means = weft.fanout.fanout(x)
            }""")
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        self.assertEqual([each.shape for each in session.get_outputs()], [["count", 64], [5]])
        feed = {
            "table": noise(9, 64),
            "places": np.array([8, 0, 3] * 9000),
            "x": np.arange(8, dtype=np.float32),
        }
        rows, means = session.run(None, feed)
        np.testing.assert_array_equal(rows, feed["table"][feed["places"]])
        np.testing.assert_allclose(means, [1, 2, 3, 4, 5])
        with self.assertRaisesRegex(Exception, "lookup.*index 11 .*table"):
            session.run(None, feed | {"places": np.array([11])})


class Tutorials(unittest.TestCase):
    def test_hosts(self):
        folder = built(TUTORIALS / "hosts", HEADERS)
        self.assertIn("all agree", run(sys.executable, TUTORIALS / "hosts/everywhere.py", folder))
        check = "import torch, add_norm_torch as m\n"
        check += "torch.library.opcheck(m.op, (torch.randn(3, 8), torch.randn(3, 8), torch.randn(8)))"
        run(sys.executable, "-c", check, env=os.environ | {"PYTHONPATH": str(Path(folder))})

    def test_training(self):
        self.assertIn("the losses agree", run(sys.executable, TUTORIALS / "11_training.py"))
