"""The command line of a benchmark that has several parts."""

import argparse
from collections.abc import Callable, Mapping
from pathlib import Path

from bench.models import cpu_name


def run_part(
    name: str,
    description: str | None,
    parts: Mapping[str, Callable[[argparse.Namespace], None]],
    names_help: str,
    seconds: float,
) -> None:
    """The first part is the default."""
    parser = argparse.ArgumentParser(
        prog=f"./dev bench {name}",
        description=description,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("part", nargs="?", choices=parts, default=next(iter(parts)))
    parser.add_argument("names", nargs="*", help=names_help)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=seconds, help="time spent on each race")
    parser.add_argument("--shim", type=Path, default=Path("build/lib/libmodel_shim.so"))
    arguments = parser.parse_args()
    parts[arguments.part](arguments)
    print(cpu_name())
