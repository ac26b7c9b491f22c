"""Draws the results of the model benchmark."""

from pathlib import Path

import numpy as np

from bench.engines import Array


def draw(ratios: dict[tuple[str, int], Array], caption: str, path: Path) -> None:
    """`ratios` has the rounds of each network and thread count. Whiskers are interquartile ranges."""
    import matplotlib
    from matplotlib.figure import Figure

    models = list(dict.fromkeys(model for model, _ in ratios))
    counts = sorted({threads for _, threads in ratios})
    figure = Figure(figsize=(7.5, 1.4 + 0.25 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    height = 0.8 / len(counts)
    for position, threads in enumerate(counts):
        measured = [model for model in models if (model, threads) in ratios]
        low, median, high = np.array(
            [np.quantile(ratios[each, threads], [0.25, 0.5, 0.75]) for each in measured]
        ).T
        places = [models.index(model) - 0.4 + (position + 0.5) * height for model in measured]
        label = "1 thread" if threads == 1 else f"{threads} threads"
        bars = axes.barh(places, median, height, xerr=[median - low, high - median], label=label)
        axes.bar_label(bars, fmt="%.2f", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.set_yticks(range(len(models)), models)
    axes.invert_yaxis()
    axes.margins(x=0.12)
    axes.set_xlabel("The faster peer's time over Weft's")
    axes.set_title(caption, fontsize="small")
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weft"}):
        figure.savefig(path, format="svg", metadata={"Date": None})
