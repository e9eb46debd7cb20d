"""Draws the speedups that `python -m bench --save` kept: `python -m bench.chart SAVED... CHART`."""

import argparse
import json
import random
import statistics
from pathlib import Path

TICKS = (0.25, 0.5, 1, 2, 5, 10, 20, 50, 100, 200)


def draw(suites: dict[str, dict[str, float]], path: Path) -> None:
    """One row per suite: a dot for each query, a bar for the geometric mean, and the worst query by name."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 1 + 0.55 * len(suites)), layout="constrained")
    axes, jitter = figure.subplots(), random.Random(0)
    for row, speedups in enumerate(suites.values()):
        ratios, mean = list(speedups.values()), statistics.geometric_mean(speedups.values())
        heights = [row + jitter.uniform(-0.15, 0.15) for _ in ratios]
        colors = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios]
        axes.scatter(ratios, heights, s=18, c=colors, alpha=0.55, linewidths=0)
        axes.vlines(mean, row - 0.25, row + 0.25, color="black")
        axes.annotate(f"{mean:.1f}x", (mean, row - 0.27), ha="center", va="bottom", weight="bold", size=9)
        worst = min(speedups, key=lambda query: speedups[query])
        axes.annotate(f"{worst} {min(ratios):.1f}x  ", (min(ratios), row), ha="right", va="center", size=8)
    every = [ratio for speedups in suites.values() for ratio in speedups.values()]
    low, high = min(*every, 1) / 2.2, max(every) * 1.2
    axes.axvline(1, color="gray", linewidth=0.8, zorder=0)
    axes.set(xscale="log", xlim=(low, high), ylim=(len(suites) - 0.5, -0.7))
    shown = [tick for tick in TICKS if low <= tick <= high]
    axes.set_xticks(shown, [f"{tick:g}x" for tick in shown])
    axes.set_yticks(range(len(suites)), list(suites))
    axes.minorticks_off()
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Speedup over the fastest peer on each query, and the geometric mean")
    figure.savefig(path, dpi=110)
    print(f"\nThe chart is in {path}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.chart", description=__doc__)
    parser.add_argument("saved", nargs="+", type=Path)
    parser.add_argument("chart", type=Path)
    arguments = parser.parse_args()
    suites = {title: ratios for path in arguments.saved for title, ratios in json.loads(path.read_text()).items()}
    draw(suites, arguments.chart)


if __name__ == "__main__":
    main()
