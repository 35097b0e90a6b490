"""The benchmark's chart: seconds a note, for each method."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def write_chart(seconds: Mapping[str, float], title: str, path: Path) -> None:
    """The first method is the baseline and the last is ours."""
    baseline = next(iter(seconds.values()))
    figure = Figure(figsize=(8, 2.4), layout="constrained")
    axes = figure.subplots()
    colours = ["#9aa4b2"] * (len(seconds) - 1) + ["#2563eb"]
    bars = axes.barh(list(seconds), list(seconds.values()), color=colours, height=0.6)
    axes.bar_label(bars, [f"{value:.2f} s  ({baseline / value:.1f}x)" for value in seconds.values()], padding=6)
    axes.set_title(title, loc="left", fontsize=11)
    axes.set(xticks=[], xlim=(0, max(seconds.values()) * 1.25))
    axes.invert_yaxis()
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "speech"}):  # small, and alike from run to run
        figure.savefig(path, metadata={"Date": None, "Creator": None})
