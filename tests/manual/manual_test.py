"""Compiles the manual's snippets and runs its commands, in a folder laid out as its pages suppose."""

import ast
import functools
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from PIL import Image

from tests.manual.pages import Block, anchors_of, blocks_of, prose_of, source_of

BUILD = Path(os.environ["WEFT_BUILD"])
CHECKOUT = Path(__file__).resolve().parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").rglob("*.md"))]
BLOCKS = [block for page in PAGES for block in blocks_of(page)]
ON_X86 = platform.machine() == "x86_64"

# Stands in for the networks that the pages name, which would have to be downloaded.
CLASSIFIER = """
<ir_version: 8, opset_import: ["" : 17]>
classifier (float[batch, 3, 224, 224] image) => (float[batch, 1000] logits) {
  mean = ReduceMean<axes = [2, 3], keepdims = 0>(image)
  logits = MatMul(mean, w)
}
"""

ATTENTION = """
<ir_version: 8, opset_import: ["" : 17, "mine" : 1]>
attention (float[tokens, 64] x) => (float[tokens, 64] y) {
  turned = mine.Rotary<base = 500.0>(x)
  y = Relu(turned)
}
"""

# A search ends after one trial, however long the page lets it run.
PRELUDE = """
set -euo pipefail
weft() {
  if [[ $1 == tune && $* != *--trials* ]]; then command weft "$@" --trials 1; else command weft "$@"; fi
}
"""

PROJECT = """
cmake_minimum_required(VERSION 3.22)
project(manual LANGUAGES C CXX)
add_executable(app app.c)
{blocks}
add_library(snippets OBJECT snippets.cpp)
target_link_libraries(snippets PRIVATE weft::weft product)
target_include_directories(snippets SYSTEM PRIVATE "{halide}")
target_compile_options(app PRIVATE -Werror=implicit-function-declaration -Werror=incompatible-pointer-types)
"""


def blocks(language: str, *markers: str) -> list[Block]:
    return [block for block in BLOCKS if block.language == language and block.marker in markers]


@functools.cache
def help_of(*command: str | Path) -> str:
    return subprocess.run([*command, "--help"], capture_output=True, text=True, check=True).stdout


def flags_in(text: str) -> set[str]:
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def check_spelling(line: str) -> None:
    """Refuses a `weft` or `./dev` command whose subcommand or flags do not exist."""
    words = line.split("#")[0].split()
    while words and re.match(r"[A-Z_]+=", words[0]):
        words.pop(0)
    if len(words) < 2 or words[0] not in ("weft", "./dev"):
        return
    if words[0] == "weft":
        subcommand = [] if words[1].startswith("-") else [words[1]]
        known = help_of(BUILD / "bin/weft", *subcommand)
        if subcommand and f"Usage: weft {subcommand[0]}" not in known:
            raise ValueError(f"`{line}`: weft has no subcommand {subcommand[0]}")
    else:
        has_part = words[1] in ("bench", "onnx") and len(words) > 2 and words[2].isalpha()
        name = " ".join(words[1 : 3 if has_part else 2])
        if not re.search(f"^  {re.escape(name)} ", help_of(CHECKOUT / "dev"), re.MULTILINE):
            raise ValueError(f"`{line}`: ./dev has no command {name}")
        # These flags belong to programs that need downloads, so they are looked for in the sources.
        sources = [path for top in ("bench", "tools") for path in (CHECKOUT / top).rglob("*.*")]
        known = " ".join(
            path.read_text(encoding="utf-8") for path in sources if path.suffix in (".py", ".cpp")
        )
        if words[1] == "test":
            known = help_of("ctest")
    if unknown := flags_in(" ".join(words)) - flags_in(known):
        raise ValueError(f"`{line}`: there is no flag {min(unknown)}")


class Reading(unittest.TestCase):
    def test_commands_in_prose_and_those_that_are_not_run_exist(self) -> None:
        for page in PAGES:
            for span in re.findall(r"`([^`]+)`", prose_of(page)):
                with self.subTest(page=page.name):
                    check_spelling(span)
        for block in blocks("sh", "not run"):
            for line in re.split(r"\n|&&", block.code.replace("\\\n", " ")):
                with self.subTest(block=str(block)):
                    check_spelling(line)

    def test_python_parses(self) -> None:
        for block in blocks("python", "not run"):
            ast.parse(block.code, str(block))

    def test_each_saved_file_is_used(self) -> None:
        uses = "".join(block.code for block in blocks("sh", "") + blocks("cmake", ""))
        for block in BLOCKS:
            if block.marker == "file":
                self.assertIn(f" {block.value}", uses, block)

    def test_cmake_that_is_not_run_parses(self) -> None:
        for block in blocks("cmake", "not run"):
            with tempfile.NamedTemporaryFile("w") as script:
                Path(script.name).write_text(f"if(FALSE)\n{block.code}endif()\n", encoding="utf-8")
                subprocess.run(["cmake", "-P", script.name], check=True)

    def test_links_lead_somewhere(self) -> None:
        for page in PAGES:
            for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose_of(page)):
                with self.subTest(page=page.name, link=f"{file}#{anchor}"):
                    target = page.parent / file if file else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors_of(target))

    def test_the_readme_links_every_page(self) -> None:
        for page in PAGES[1:]:
            self.assertIn(f"({page.relative_to(CHECKOUT)})", prose_of(PAGES[0]))

    def test_what_is_not_covered_is_refused(self) -> None:
        for text, message in {
            "```\nweft ops\n```\n": "the language must be",
            "<!-- not run: slow -->\n```cpp\nint x;\n```\n": "the marker must be",
            "```python\nx = 1\n```\n": "the marker must be",
            "Run:\n\n    weft ops\n": "not a whole fenced block",
        }.items():
            with tempfile.NamedTemporaryFile("w") as page, self.assertRaisesRegex(ValueError, message):
                Path(page.name).write_text(text)
                blocks_of(Path(page.name))
        for line, message in {
            "weft runn model.onnx": "no subcommand runn",
            "weft run model.onnx --seconds 3": "no flag --seconds",
            "./dev bench everything": "no command bench everything",
        }.items():
            with self.assertRaisesRegex(ValueError, message):
                check_spelling(line)


class Running(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory())) / "a réader"
        self.home.mkdir()
        self.environment = os.environ | {
            "HOME": str(self.home),
            "XDG_CACHE_HOME": str(self.home / "cache"),
            "PATH": f"{self.home}/.local/bin:{os.environ['PATH']}",
            "CMAKE_BUILD_PARALLEL_LEVEL": "2",
            "CMAKE_EXPORT_COMPILE_COMMANDS": "ON",
        }

    def shell(self, script: str, what: object = "") -> str:
        result = subprocess.run(
            ["bash", "-c", PRELUDE + script],
            cwd=self.home,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        self.assertEqual(result.returncode, 0, f"{what}\n{script}\n{result.stdout}")
        return result.stdout

    def write_inputs(self) -> None:
        model = onnx.parser.parse_model(CLASSIFIER)
        weights = np.random.default_rng(1).standard_normal((3, 1000), dtype=np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
        for name in ("model", "resnet"):
            onnx.save(model, self.home / f"{name}.onnx")
        onnx.save(onnx.parser.parse_model(ATTENTION), self.home / "attention.onnx")
        for name, shape in {"image": (1, 3, 224, 224), "tokens": (5, 64), "x": (5, 7), "w": (7, 16)}.items():
            np.save(self.home / f"{name}.npy", np.ones(shape, np.float32))
        Image.new("L", (300, 260)).save(self.home / "cat.png")
        (self.home / "labels.txt").write_text("".join(f"class {i}\n" for i in range(1000)))
        shutil.copy(BUILD / "lib/libclosest_plugin.so", self.home / "libmine.so")
        (self.home / "build").symlink_to(BUILD)
        (self.home / "tests").symlink_to(CHECKOUT / "tests")
        for block in BLOCKS:
            if block.marker == "file":
                (self.home / block.value).write_text(block.code, encoding="utf-8")

    def build_snippets(self) -> None:
        cpp = "#include <weft/weft.h>\n" + source_of(blocks("cpp", "", "in"))
        (self.home / "snippets.cpp").write_text(cpp, encoding="utf-8")
        c = "#include <stdlib.h>\nint complain(const char* message) { return *message; }\nint main(void) {}\n"
        (self.home / "app.c").write_text(c + source_of(blocks("c", "in")), encoding="utf-8")
        # find_package comes before the functions that it defines.
        calls = sorted(
            (block.code for block in blocks("cmake", "")), key=lambda code: "find_package" not in code
        )
        project = PROJECT.format(blocks="".join(calls), halide=os.environ["HALIDE_INCLUDE_DIR"])
        (self.home / "CMakeLists.txt").write_text(project, encoding="utf-8")
        self.shell('cmake -B project -GNinja -DCMAKE_PREFIX_PATH="$HOME/.local"; cmake --build project')
        for plugin in (self.home / "project").glob("lib*.so"):
            shutil.copy(plugin, self.home)

    @unittest.skipUnless(ON_X86, "the pages name x86 targets")
    def test_snippets_compile_and_commands_run(self) -> None:
        self.write_inputs()
        self.shell(f"cmake --install {shlex.quote(str(BUILD))} --prefix ~/.local")
        self.build_snippets()
        for block in blocks("sh", ""):
            with self.subTest(block=str(block)):
                printed = self.shell(block.code, block)
                for expected in re.findall(r"# prints: (.*)", block.code):
                    self.assertIn(expected, printed)
        self.check_the_example()

    def check_the_example(self) -> None:
        """It is built once, and needs no compiler to run."""
        self.assertNotIn("Generating", self.shell("cmake --build app/build"))
        self.assertNotIn(" -W", (self.home / "app/build/compile_commands.json").read_text())
        self.assertNotRegex(self.shell("ldd app/build/app"), "libweft|Halide|protobuf")


if __name__ == "__main__":
    unittest.main()
