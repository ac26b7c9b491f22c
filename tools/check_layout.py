"""Checks that layers include only what lies below, that folders stay small, and that files say their job."""

import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MOST_FILES_IN_A_FOLDER = 22
SOURCE_ENDINGS = {".c", ".cpp", ".h", ".hpp"}
FROZEN = Path("tests/compatibility")
# It ships with the runtime's sources, and includes them.
C_INTERFACE = Path("runtime/c_api")
OPENING_COMMENT = re.compile(r"(#pragma once\n+)?/[/*]")


@dataclass(frozen=True)
class Layer:
    folder: Path
    uses: list[str]
    sees_installed_headers_only: bool


def read_layers(files: list[Path]) -> dict[str, Layer]:
    layers = {}
    for file in files:
        if file.name == "CMakeLists.txt" and (call := re.search(r"weft_layer\((.*)\)", file.read_text())):
            name, *words = call[1].split("LIBRARIES")[0].split()
            uses = [word for word in words if word.islower()]
            layers[name] = Layer(file.parent, uses, "INSTALLED_HEADERS_ONLY" in words)
    return layers


def visible_folders(name: str, layers: dict[str, Layer]) -> set[Path]:
    return {layers[name].folder}.union(*(visible_folders(lower, layers) for lower in layers[name].uses))


def include_faults(name: str, layers: dict[str, Layer], sources: list[Path]) -> Iterator[str]:
    layer = layers[name]
    kinds = ["include"] if layer.sees_installed_headers_only else ["include", "internal"]
    public = [folder / kind for folder in visible_folders(name, layers) for kind in kinds]
    for source in sources:
        if not source.is_relative_to(layer.folder) or source.is_relative_to(C_INTERFACE):
            continue
        for header in re.findall(r'#include "(.*\.h)"', source.read_text()):
            roots = [*public, layer.folder, source.parent]
            is_c_interface = name == "exporter" and header.startswith("weft/aot/")
            if ".." in header or not (is_c_interface or any((root / header).exists() for root in roots)):
                yield f"{source}: the layer '{name}' may not include {header}"


def faults(files: list[Path]) -> Iterator[str]:
    sources = [file for file in files if file.suffix in SOURCE_ENDINGS]
    layers = read_layers(files)
    for name in layers:
        yield from include_faults(name, layers, sources)
    for folder, size in Counter(file.parent for file in files).items():
        if size > MOST_FILES_IN_A_FOLDER:
            yield f"{folder}: {size} files side by side; give it sub-folders by job"
    for source in sources:
        if not OPENING_COMMENT.match(source.read_text()):
            yield f"{source}: it does not open with a comment on its job"


def main() -> int:
    listing = subprocess.check_output(
        ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"], text=True
    )
    files = [Path(name) for name in listing.split("\0") if name]
    found = list(faults([file for file in files if file.exists() and not file.is_relative_to(FROZEN)]))
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
