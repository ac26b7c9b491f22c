"""Uses Weft as a user would: from the unpacked archive, moved to a path with a space and an accent."""

import os
import platform
import re
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx.reference import ReferenceEvaluator

BUILD = Path(os.environ["WEFT_BUILD"])
HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parents[1]
ON_X86 = platform.machine() == "x86_64"

scratch = tempfile.TemporaryDirectory()
HOME = Path(scratch.name) / "a usér"
PREFIX = HOME / "moved"
WEFT = PREFIX / "bin" / "weft"
TOOLCHAIN = PREFIX / "share" / "weft" / "examples" / "aarch64.cmake"
ARM = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]

NETWORK = """
<ir_version: 8, opset_import: ["" : 17]>
network (float[batch, 3, height, width] image) => (float[batch, 10] classes) {
  stem = Conv<pads = [1, 1, 1, 1]>(image, w1)
  active = Relu(stem)
  deeper = Conv<pads = [1, 1, 1, 1]>(active, w2)
  residual = Add(deeper, active)
  smaller = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(residual)
  mean = GlobalAveragePool(smaller)
  flat = Flatten(mean)
  logits = MatMul(flat, w3)
  classes = Softmax(logits)
}
"""

DIFFERENCE = """
<ir_version: 8, opset_import: ["" : 17]>
difference (float[2] "x:0", float[2] "x-0") => (float[2] y, int64[1, count] where) {
  y = Sub("x:0", "x-0")
  where = NonZero(y)
}
"""

DECODER = """
<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
decoder (float16[1, count, 64] x, int32[1] last, int32[1] total,
         float[1, 1, past, 16] old_k, float[1, 1, past, 16] old_v)
    => (float16[1, count, 32] y, float[1, 1, all, 16] new_k, float[1, 1, all, 16] new_v) {
  wide = Cast<to = 1>(x)
  heads = com.microsoft.MatMulNBits<K = 64, N = 64, block_size = 32, accuracy_level = 4>(wide, w64, s64)
  mixed, new_k, new_v = com.microsoft.GroupQueryAttention<num_heads = 2, kv_num_heads = 1>(
    heads, "", "", old_k, old_v, last, total)
  result = com.microsoft.MatMulNBits<K = 32, N = 32, block_size = 32>(mixed, w32, s32)
  y = Cast<to = 10>(result)
}
"""

INTEGERS = """
<ir_version: 10, opset_import: ["" : 21]>
integers (uint8[1, 6, 5, 5] x) => (int32[1, 19, 5, 5] sums, int8[1, 19, 5, 5] quantized)
<uint8 x_zero = {3}, int8 zero = {-5}, float small = {0.125}, float large = {16}> {
  sums = ConvInteger<pads = [1, 1, 1, 1]>(x, w, x_zero)
  real_x = DequantizeLinear(x, small, x_zero)
  real_w = DequantizeLinear(w, small)
  real_y = Conv<pads = [1, 1, 1, 1]>(real_x, real_w)
  quantized = QuantizeLinear(real_y, large, zero)
}
"""


def run(*command: str | Path, cwd: Path = HOME, status: int = 0) -> str:
    """What the command printed, with CMake's line breaks undone."""
    result = subprocess.run(command, cwd=cwd, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != status:
        raise AssertionError(f"{command} ended with {result.returncode}:\n{result.stdout}")
    return " ".join(result.stdout.split())


def configure(source: Path, *flags: str, name: str = "build", status: int = 0) -> str:
    where = f"-DCMAKE_PREFIX_PATH={PREFIX}"
    return run("cmake", "-S", source, "-B", source / name, where, *flags, status=status)


def build(folder: Path, status: int = 0) -> str:
    return run("cmake", "--build", folder, "--parallel", "2", status=status)


def write_models(source: Path, *builds: Path) -> None:
    random = np.random.default_rng(1)
    network = onnx.parser.parse_model(NETWORK)
    for name, shape in {"w1": (32, 3, 3, 3), "w2": (32, 32, 3, 3), "w3": (32, 10)}.items():
        weights = 0.1 * random.standard_normal(shape, dtype=np.float32)
        network.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    onnx.save(network, source / "network.onnx")
    onnx.save(onnx.parser.parse_model(DIFFERENCE), source / "difference.onnx")
    image = random.standard_normal((2, 3, 16, 16), dtype=np.float32)
    session = onnxruntime.InferenceSession(source / "network.onnx")
    [classes] = session.run(None, {"image": image})
    others = [np.resize(image, shape) for shape in [(1, 3, 2, 3), (2, 3, 16, 16), (3, 3, 7, 21)]]
    any_size = np.concatenate([session.run(None, {"image": other})[0] for other in others])
    for folder in builds:
        folder.mkdir()
        image.tofile(folder / "image.raw")
        classes.tofile(folder / "classes.raw")
        any_size.tofile(folder / "any_size.raw")
    write_quantized_model(source, *builds)
    write_decoder(source, *builds)


def write_decoder(source: Path, *builds: Path) -> None:
    random = np.random.default_rng(1)
    model = onnx.parser.parse_model(DECODER)
    for size in (32, 64):
        codes = random.integers(0, 256, (size, size // 32, 16), np.uint8)
        scales = 0.03 * random.random((size, size // 32), np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(codes, f"w{size}"))
        model.graph.initializer.append(onnx.numpy_helper.from_array(scales, f"s{size}"))
    onnx.save(model, source / "decoder.onnx")
    x = random.standard_normal((1, 12, 64)).astype(np.float16)
    inputs = {"x": x, "last": np.array([11], np.int32), "total": np.array([12], np.int32)}
    inputs |= {name: np.zeros((1, 1, 0, 16), np.float32) for name in ("old_k", "old_v")}
    [y] = onnxruntime.InferenceSession(source / "decoder.onnx").run(["y"], inputs)
    for folder in builds:
        x.tofile(folder / "decoder_x.raw")
        y.astype(np.float32).tofile(folder / "decoder_y.raw")


def write_quantized_model(source: Path, *builds: Path) -> None:
    """ONNX Runtime's integer sums may saturate, so the reference is ONNX's own."""
    random = np.random.default_rng(1)
    model = onnx.parser.parse_model(INTEGERS)
    weights = random.choice(np.array([-128, 127, 5], np.int8), (19, 6, 3, 3))
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    onnx.save(model, source / "integers.onnx")
    x = random.choice(np.array([0, 255, 77], np.uint8), (1, 6, 5, 5))
    sums, quantized = ReferenceEvaluator(model).run(None, {"x": x})
    for folder in builds:
        for name, array in {"x": x, "sums": sums, "quantized": quantized}.items():
            np.asarray(array).tofile(folder / f"integers_{name}.raw")


def setUpModule() -> None:
    HOME.mkdir()
    os.environ["XDG_CACHE_HOME"] = str(HOME / "cache")
    os.environ.pop("WEFT_CACHE_MB", None)
    run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", HOME / "packed")
    [archive] = (HOME / "packed").glob("*.tar.gz")
    run("cmake", "-E", "tar", "xf", archive)
    (HOME / archive.name.removesuffix(".tar.gz")).rename(PREFIX)
    shutil.rmtree(HOME / "packed")


def tearDownModule() -> None:
    scratch.cleanup()


class Archive(unittest.TestCase):
    def test_refers_to_nothing_of_the_checkout(self) -> None:
        self.assertNotIn(str(CHECKOUT), run("ldd", WEFT))
        for path in (PREFIX / "lib" / "cmake").rglob("*.cmake"):
            self.assertNotIn(str(CHECKOUT), path.read_text())

    def test_has_the_licence_and_each_text_that_the_notice_names(self) -> None:
        folder = PREFIX / "share" / "doc" / "weft"
        self.assertIn("Apache License", (folder / "LICENSE").read_text())
        named = set(re.findall(r"licenses/(\S+)", (folder / "NOTICE").read_text()))
        self.assertIn("Halide.txt", named)
        self.assertEqual(named, {path.name for path in (folder / "licenses").iterdir()})

    def test_the_package_has_the_commands_version(self) -> None:
        version = run(WEFT, "--version").removeprefix("weft ")
        package = (PREFIX / "lib" / "cmake" / "weft" / "weftConfigVersion.cmake").read_text()
        self.assertIn(f'set(PACKAGE_VERSION "{version}")', package)

    def test_compile_gives_a_library_that_plain_cc_links(self) -> None:
        app = PREFIX / "share" / "weft" / "examples" / "app"
        run(WEFT, "compile", app / "edges.onnx", "--shape", "image=1x1x3x3", "-o", "out")
        (HOME / "main.c").write_text("""
            #include "edges.h"
            int main(void) {
              float pixels[9] = {0, 0, 5}, edge;
              weft_tensor image = {pixels, WEFT_F32, 4, {1, 1, 3, 3}}, out = {&edge, WEFT_F32, 2, {1, 1}};
              weft_model* model;
              weft_workspace* workspace;
              if (edges_load("out/edges.weights", &model)) return 1;
              if (weft_workspace_create(model, 1, &workspace)) return 1;
              return edges_run(workspace, &image, &out) ? 1 : (int)edge;
            }
        """)
        run("cc", "-s", "main.c", "-Iout", "out/libedges.a", "-lstdc++", "-lm", "-o", "main")
        run(HOME / "main", status=5)
        self.assertLess((HOME / "main").stat().st_size, 300_000)

    def test_branches_and_loops_run_ahead_of_time(self) -> None:
        folder = CHECKOUT / "tests/models/control_flow"
        x, y = (
            onnx.numpy_helper.to_array(onnx.load_tensor(folder / f"test_data_set_0/{role}_0.pb"))
            for role in ("input", "output")
        )
        run(WEFT, "compile", folder / "model.onnx", "--name", "flow", "-o", "flow")
        (HOME / "flow.c").write_text(f"""
            #include <stdio.h>
            #include "flow.h"
            int main(void) {{
              float steps[] = {{{", ".join(map(str, x.flat))}}}, stack[10];
              weft_tensor x = {{steps, WEFT_F32, 3, {{5, 1, 3}}}}, sums = {{stack, WEFT_F32, 2, {{5, 2}}}}, y;
              weft_model* model;
              weft_workspace* workspace;
              if (flow_load("flow/flow.weights", &model) || weft_workspace_create(model, 1, &workspace) ||
                  flow_run(workspace, &x, NULL, &sums) || weft_workspace_output(workspace, 0, &y))
                return puts(weft_last_error()), 1;
              for (int i = 0; i < y.shape[0] * y.shape[1]; ++i) printf("%g ", ((float*)y.data)[i]);
              return 0;
            }}
        """)
        run("cc", "flow.c", "-Iflow", "flow/libflow.a", "-lstdc++", "-lm", "-o", "run_flow")
        np.testing.assert_allclose(np.array(run(HOME / "run_flow").split(), float), y.ravel(), 1e-3, 1e-6)

    def test_the_command_keeps_kernels_unless_told_not_to(self) -> None:
        np.save(HOME / "image.npy", np.array([[[[0, 0, 5], [0, 0, 0], [0, 0, 0]]]], np.float32))
        model = PREFIX / "share" / "weft" / "examples" / "app" / "edges.onnx"

        def kernels_after_run(*flags: str, megabytes: str = "") -> int:
            command: list[str | Path] = [WEFT, "run", model, "--input", "image.npy", "--output-dir", "ran"]
            run("env", f"WEFT_CACHE_MB={megabytes}", *command, *flags)
            self.assertEqual(np.load(HOME / "ran" / "output_0.npy"), 5)
            return len(list((HOME / "cache" / "weft").glob("*")))

        self.assertEqual(kernels_after_run("--no-cache"), 0)
        self.assertEqual(kernels_after_run(megabytes="0"), 0)
        count = kernels_after_run()
        self.assertGreater(count, 0)
        self.assertEqual(kernels_after_run(), count)
        self.assertIn(f": {count} kernels", run(WEFT, "cache"))
        self.assertIn(": 0 kernels", run(WEFT, "cache", "--clear"))
        self.assertIn("not '1G'", run("env", "WEFT_CACHE_MB=1G", WEFT, "cache", status=2))

    def test_built_in_operators_take_named_sizes(self) -> None:
        for shape, listed in {"x=maxlen,": "f32[maxlen]", "x=max_rows,8:f64": "f64[max_rows, 8]"}.items():
            run(WEFT, "compile", "--op", "softmax", "--shape", shape, "--no-archive", "-o", "named")
            self.assertIn(listed, (HOME / "named" / "softmax.h").read_text())
        said = run(WEFT, "compile", "--op", "softmax", "--shape", "x=maxlenx4", "-o", "named", status=2)
        self.assertIn("one named size or several", said)

    @unittest.skipUnless(ON_X86, "cross-compiles from x86")
    def test_the_caches_loader_links_aarch64_code(self) -> None:
        sources = [HERE / "load_object.cpp", CHECKOUT / "generators/jit/object_loader.cpp"]
        includes = [f"-I{CHECKOUT}/generators", f"-I{CHECKOUT}/runtime/include"]
        run("aarch64-linux-gnu-g++", "-std=c++20", "-rdynamic", *includes, *sources, "-o", "load")
        for name in ["sin", "softmax"]:
            run(
                WEFT,
                "compile",
                "--op",
                name,
                "--shape",
                "x=8",
                "--target",
                "neon",
                "--no-archive",
                "-o",
                "neon",
            )
        x = np.arange(8)
        for name, wanted in {"sin": np.sin(x), "softmax": np.exp(x) / np.exp(x).sum()}.items():
            printed = run(*ARM, "./load", f"neon/{name}.neon.o", f"weft_code_64_{name}_main")
            np.testing.assert_allclose(np.array(printed.split(), float), wanted, atol=1e-6)

    def test_mistakes_list_the_choices(self) -> None:
        source = HOME / "mistaken"
        source.mkdir()

        def write(call: str) -> None:
            start = "cmake_minimum_required(VERSION 3.22)\nproject(p)\nfind_package(weft REQUIRED)\n"
            (source / "CMakeLists.txt").write_text(start + call)

        for call in ["OPERATR relu", "OPERATOR relu SHAPES x=4 TARGET avx2"]:
            write(f"weft_add_kernel(k {call})")
            self.assertRegex(configure(source, "-GNinja", status=1), "is not a keyword.*OPERATOR.*TARGETS")
        write("weft_add_kernel(k OPERATOR mine PLUGINS libmine.so)")
        self.assertIn("'libmine.so' is not a target", configure(source, "-GNinja", status=1))
        if ON_X86:
            (source / "mine.cpp").touch()
            write("weft_add_plugin(mine SOURCES mine.cpp)\nweft_add_kernel(k OPERATOR mine PLUGINS mine)")
            refusal = configure(source, "--toolchain", str(TOOLCHAIN), name="arm", status=1)
            self.assertIn("not built for the host. Give its SOURCES", refusal)
        for call, message in {
            "OPERATOR relo": "no operator 'relo'.*'relu'.*'softmax'",
            "OPERATOR relu SHAPES x=4 TARGETS avx3": "avx3.*avx2.*neon",
            "OPERATOR relu SHAPES x=4 TARGETS avx2 neon": "different processors",
            "OPERATOR relu SHAPES x=4 SCHEDULE fast": "no schedule 'fast'.*'default'",
        }.items():
            write(f"weft_add_kernel(k {call})")
            configure(source, "-GNinja")
            # Ninja ends as the command did, and an unknown target is bad usage.
            self.assertRegex(build(source / "build", status=2 if "avx3" in call else 1), message)


class Project(unittest.TestCase):
    source = HOME / "project"
    native = source / "build"
    arm = source / "arm"

    @classmethod
    def setUpClass(cls) -> None:
        shutil.copytree(HERE / "project", cls.source)
        shutil.copytree(
            Path(os.environ["DLPACK_INCLUDE_DIR"]) / "dlpack", cls.source / "dlpack_headers/dlpack"
        )
        write_models(cls.source, cls.native, cls.arm)
        configure(cls.source, "-GNinja")
        build(cls.native)

    def test_plugins_are_not_optimized(self) -> None:
        configure(self.source, "-GNinja", "-DCMAKE_BUILD_TYPE=Release", name="release")
        commands = run("ninja", "-C", self.source / "release", "-t", "commands", "keep")
        self.assertRegex(commands, r"-O3 (?:(?!-c ).)*-O0 (?:(?!-c ).)*operators\.cpp\.o")

    def test_runs_here(self) -> None:
        self.assertRegex(run("env", "CHECK_FORK=1", "./check", cwd=self.native), "^(sse|avx|neon)")

    @unittest.skipUnless(ON_X86, "emulates older x86 processors")
    def test_picks_the_best_target_that_a_cpu_has(self) -> None:
        for cpu, target in {"Nehalem": "sse4.1", "Haswell,-bmi2": "sse4.1", "Haswell": "avx2"}.items():
            printed = run("qemu-x86_64", "-cpu", cpu, "./check", cwd=self.native)
            self.assertRegex(printed, f"{target} {target} {target} none$")

    @unittest.skipUnless(ON_X86, "cross-compiles from x86")
    def test_cross_compiles_for_aarch64(self) -> None:
        configure(self.source, "-GNinja", "--toolchain", str(TOOLCHAIN), name="arm")
        build(self.arm)
        self.assertEqual(run(*ARM, "-cpu", "cortex-a53", "./check", cwd=self.arm), "neon neon neon none")
        self.assertEqual(run(*ARM, "-cpu", "max", "./check", cwd=self.arm), " ".join(4 * ["neon-dot"]))

    def test_a_change_rebuilds_only_what_depends_on_it(self) -> None:
        self.assertIn("no work to do", build(self.native))
        schedule = self.source / "lookup.json"
        schedule.write_text(schedule.read_text().replace("[2]", "[3]"))
        steps = build(self.native)
        self.assertRegex(steps, "Generating lookup.*liblookup.a.*executable check")
        self.assertNotRegex(steps, "Building|Generating (?!lookup)")
        (self.source / "operators.cpp").touch()
        steps = build(self.native)
        self.assertIn("Generating keep", steps)
        self.assertNotRegex(steps, "Generating (conv|network)|executable check")

    def test_output_is_the_same_from_another_folder(self) -> None:
        other = shutil.copytree(
            self.source, HOME / "other", ignore=shutil.ignore_patterns("build", "arm", "release")
        )
        configure(other, "-GNinja")
        run("cmake", "--build", other / "build", "--target", "keep", "lookup", "network")
        files = list((other / "build").glob("*.weft/*.*"))
        self.assertGreater(len(files), 15)
        for path in files:
            self.assertTrue(
                path.read_bytes() == (self.native / path.relative_to(other / "build")).read_bytes(), path
            )


if __name__ == "__main__":
    unittest.main()
