"""Runs clang-tidy, on all cores, over the checkout's sources that a build folder compiles.

A source that was clean is skipped until it, a header of its or the settings change.
"""

import argparse
import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def fingerprint(command: dict[str, str], settings: bytes) -> str:
    """Of all that a verdict depends on. Comments and macros count too."""
    words = shlex.split(command["command"])
    output = words.index("-o")
    line = [*words[:output], *words[output + 2 :], "-E", "-C", "-dD"]
    text = subprocess.run(line, cwd=command["directory"], capture_output=True).stdout
    return hashlib.sha256(settings + command["command"].encode() + text).hexdigest()


def is_clean(command: dict[str, str], build: Path, settings: bytes) -> bool:
    stamp = build / "tidy" / fingerprint(command, settings)
    if stamp.exists():
        return True
    line = ["clang-tidy", "-p", str(build), "--quiet", command["file"]]
    result = subprocess.run(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path)
    build = parser.parse_args().build.resolve()
    commands = json.loads((build / "compile_commands.json").read_text(encoding="utf-8"))
    by_source = {Path(command["file"]).resolve(): command for command in commands}
    own = [command for source, command in sorted(by_source.items()) if not source.is_relative_to(build)]
    settings = subprocess.check_output(["clang-tidy", "--version"])
    for name in subprocess.check_output(["git", "ls-files", "*.clang-tidy"], text=True).splitlines():
        settings += Path(name).read_bytes()
    (build / "tidy").mkdir(exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        clean = list(pool.map(lambda command: is_clean(command, build, settings), own))
    print(f"clang-tidy: {sum(clean)} of {len(clean)} files are clean")
    return 0 if all(clean) else 1


if __name__ == "__main__":
    sys.exit(main())
