"""The chart of docs/performance.md."""

import statistics
from pathlib import Path

import matplotlib
import matplotlib.figure

LANGUAGES = (("C++", "#1f5fa8"), ("Python", "#e08a1e"))


def draw(advantages: dict[str, list[list[float]]], path: Path) -> None:
    """For each measure and each language, there is a ratio to Ray from each round."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "callsign"})
    figure = matplotlib.figure.Figure(figsize=(8, 5.2), layout="constrained")
    axes = figure.subplots()
    for language, (name, colour) in enumerate(LANGUAGES):
        for row, each in enumerate(advantages.values()):
            samples, place = each[language], row + 0.38 * language - 0.19
            median = statistics.median(samples)
            axes.barh(place, median - 1, 0.36, left=1, color=colour, label=None if row else name)
            axes.plot([min(samples), max(samples)], [place, place], color="black", linewidth=0.8)
            label = f"{median:.0f}×" if median >= 10 else f"{median:.1f}×"
            axes.text(1.08 * max(*samples, 1), place, label, verticalalignment="center", size=9)
    axes.set_yticks(range(len(advantages)), [label.replace("`", "") for label in advantages])
    axes.invert_yaxis()
    axes.set_xscale("log")
    axes.set_xlim(right=1.5 * axes.get_xlim()[1])
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_xlabel("Times better than Ray: median, and range of the rounds")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 0.3))
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
