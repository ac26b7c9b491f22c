"""Times whole networks beside ONNX Runtime and OpenVINO.

All three are loaded in one process, checked against the stored outputs, and then run in turns. A ratio is
a peer's time over Weft's: the median over rounds, with the interquartile range. For a quantized network the
error is the relative distance from the float network: Weft's, and then ONNX Runtime's.
"""

import argparse
import math
import platform
import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from bench import chart
from bench.engines import Array, Engine, Inputs, OnnxRuntime, OpenVino, Weft
from tools import network_zoo, zoo

HEADLINE = ["vgg16", "resnet18", "efficientnet_b4", "mobilenet_v2", "resnet50", "minilm", "deit_small"]
# How many inputs each error is taken over. Where scales depend on the data, one rounding moves all later
# ones, and ONNX Runtime's own error on a single input varies by a tenth with its optimizations.
QUANTIZED = {"resnet50_int8": 1, "mobilenet_v2_int8": 1, "minilm_int8": 4}
TOLERANCE = 1e-4
MOST_DISTANCE_RATIO = 1.1
BURST_SECONDS = 0.05
LEAST_ROUNDS = 5


@dataclass(frozen=True)
class Row:
    model: str
    threads: int
    error: str
    seconds: Array
    """By round, and then Weft, ONNX Runtime, OpenVINO."""

    def ratios(self, peer: int) -> Array:
        return np.asarray(self.seconds[:, peer] / self.seconds[:, 0])

    def ratios_to_faster_peer(self) -> Array:
        return min(self.ratios(1), self.ratios(2), key=lambda ratios: float(np.median(ratios)))


def read_tensors(folder: Path, role: str) -> Inputs:
    paths = sorted(folder.glob(f"test_data_set_0/{role}_*.pb"), key=lambda path: (len(path.name), path.name))
    return {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in map(onnx.load_tensor, paths)}


def check(engine: Engine, expected: list[Array], tolerance: float = TOLERANCE) -> float:
    """The engine's largest error, as a share of the largest output."""
    engine.run()
    errors = []
    for got, wanted in zip(engine.outputs(), expected, strict=True):
        if got.shape != wanted.shape:
            raise RuntimeError(f"{engine.version} gives shape {got.shape}, not {wanted.shape}")
        errors.append(np.abs(got - wanted).max() / np.abs(wanted).max() if wanted.size else 0)
    error = float(np.max(errors))
    if not error <= tolerance:
        raise RuntimeError(f"{engine.version} is off by {error:.1e} of the largest output")
    return error


def flat_outputs(engine: Engine) -> Array:
    engine.run()
    return np.concatenate(engine.outputs(), axis=None)


def check_quantized(name: str, inputs: Inputs, threads: int, shim: Path) -> str:
    """Rounding makes quantized results drift apart, so each side is held against the float network."""
    model = zoo.fetch(name) / "model.onnx"
    original = zoo.fetch(name.removesuffix("_int8")) / "model.onnx"
    random = np.random.default_rng(0)
    results = []
    for _ in range(QUANTIZED[name]):
        engines: list[Engine] = [
            OnnxRuntime(original, inputs, threads),
            Weft(model, inputs, threads, shim),
            OnnxRuntime(model, inputs, threads),
        ]
        results.append([flat_outputs(engine) for engine in engines])
        inputs = {key: random.permuted(value, axis=-1) for key, value in inputs.items()}
    wanted, *sides = np.hstack(results)
    ours, theirs = (np.linalg.norm(side - wanted) / np.linalg.norm(wanted) for side in sides)
    if not ours <= MOST_DISTANCE_RATIO * theirs:
        raise RuntimeError(f"Weft is {ours:.3f} from the float network, and ONNX Runtime {theirs:.3f}")
    return f"{ours:.3f}/{theirs:.3f}"


def wait_for_pools_to_sleep() -> None:
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def time_burst(engine: Engine) -> float:
    """Seconds for one run, after another that warms caches and threads. A long run needs none."""
    wait_for_pools_to_sleep()
    start = time.perf_counter()
    engine.run()
    first = time.perf_counter() - start
    if first > 3 * BURST_SECONDS:
        return first
    runs = math.ceil(BURST_SECONDS / first)
    start = time.perf_counter()
    for _ in range(runs):
        engine.run()
    return (time.perf_counter() - start) / runs


def race(engines: list[Engine], budget: float) -> Array:
    rounds: list[Array] = []
    deadline = time.perf_counter() + budget
    while len(rounds) < LEAST_ROUNDS or time.perf_counter() < deadline:
        seconds = np.zeros(len(engines))
        for turn in np.roll(np.arange(len(engines)), len(rounds)):
            seconds[turn] = time_burst(engines[turn])
        rounds.append(seconds)
    return np.array(rounds)


def cpu_name() -> str:
    text = Path("/proc/cpuinfo").read_text(encoding="utf-8")
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", text, re.MULTILINE))
    if "model name" not in fields:
        return platform.machine()
    return f"{fields['model name']} (family {fields.get('cpu family')}, model {fields.get('model')})"


def with_spread(ratios: Array) -> str:
    low, median, high = np.quantile(ratios, [0.25, 0.5, 0.75])
    return f"{median:.2f} ({low:.2f}-{high:.2f})"


def print_line(cells: list[str]) -> None:
    widths = [7, 9, 9, 11, 18, 18, 18, 13]
    print(cells[0].ljust(26) + "".join(map(str.rjust, cells[1:], widths)), flush=True)


def print_row(row: Row) -> None:
    times = [f"{1000 * seconds:.2f}" for seconds in np.median(row.seconds, axis=0)]
    ratios = map(with_spread, [row.ratios(1), row.ratios(2), row.ratios_to_faster_peer()])
    print_line([row.model, str(row.threads), *times, *ratios, row.error])


def measure(name: str, threads: int, arguments: argparse.Namespace, versions: set[str]) -> Row:
    folder = network_zoo.folder_of(name)
    model = folder / "model.onnx"
    inputs = read_tensors(folder, "input")
    engines: list[Engine] = [
        Weft(model, inputs, threads, arguments.shim),
        OnnxRuntime(model, inputs, threads),
        OpenVino(model, inputs, threads),
    ]
    versions.update(engine.version for engine in engines[1:])
    if name in QUANTIZED:
        error = check_quantized(name, inputs, threads, arguments.shim)
    else:
        errors = [check(engine, list(read_tensors(folder, "output").values())) for engine in engines]
        error = f"{errors[0]:.0e}"
    return Row(folder.name, threads, error, race(engines, arguments.seconds))


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    parser.add_argument(
        "models",
        nargs="*",
        default=[*HEADLINE, *QUANTIZED],
        help=f"ONNX test folders, or any of: {', '.join(network_zoo.ALL)}",
    )
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=6, help="time spent racing, for each row")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the results in")
    parser.add_argument("--shim", type=Path, default=Path("build/lib/libmodel_shim.so"))
    arguments = parser.parse_args()
    for name in arguments.models:
        if name not in network_zoo.ALL and not (Path(name) / "model.onnx").is_file():
            parser.error(
                f"'{name}' is no folder with a model.onnx, and none of: {', '.join(network_zoo.ALL)}"
            )

    status = 0
    ratios = {}
    versions: set[str] = set()
    times = ["Weft ms", "ORT ms", "OV ms"]
    print_line(["network", "threads", *times, "ORT / Weft", "OV / Weft", "faster / Weft", "error"])
    for name in arguments.models:
        for threads in arguments.threads:
            try:
                row = measure(name, threads, arguments, versions)
                print_row(row)
                ratios[row.model, threads] = row.ratios_to_faster_peer()
            except RuntimeError as error:
                print(f"{name}, {threads} thread(s): {error}", flush=True)
                status = 1
    caption = "; ".join([cpu_name(), *sorted(versions)])
    print(caption)
    if arguments.chart and ratios:
        chart.draw(ratios, caption, arguments.chart)
    return status


if __name__ == "__main__":
    sys.exit(main())
