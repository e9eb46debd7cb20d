"""Prints and plots what was measured."""

import statistics
from pathlib import Path

from bench.measure import Measurement, Outcome

NAME_WIDTH = 17
PROBLEM_CHARACTERS = 160


def print_cells(name: str, cells: list[str], engines: list[str]) -> None:
    widths = [max(len(engine), 9) + 2 for engine in [*engines, "speedup"]]
    print(name.ljust(NAME_WIDTH) + "".join(c.rjust(width) for c, width in zip(cells, widths, strict=True)), flush=True)


def print_heading(title: str, engines: list[str]) -> None:
    print(f"\n{title}: median milliseconds, and miter's speedup over the fastest peer")
    print_cells("query", [*engines, "speedup"], engines)


def ratio_text(ratio: float | None) -> str:
    return f"{ratio:.2f}x" if ratio else "-"


def time_text(outcome: Outcome) -> str:
    if outcome.median is None:
        return "wrong" if outcome.is_wrong else "failed"
    return f"{outcome.median * 1000:.1f}"


def print_row(measured: Measurement) -> None:
    engines, outcomes = list(measured.outcomes), measured.outcomes.values()
    print_cells(measured.query, [*map(time_text, outcomes), ratio_text(measured.speedup())], engines)
    if any(outcome.written_bytes for outcome in outcomes):
        print_cells("  MB written", [*(f"{outcome.written_bytes / 1e6:.1f}" for outcome in outcomes), ""], engines)


def speedups(suite: list[Measurement], over: str | None = None) -> dict[str, float]:
    return {measured.query: ratio for measured in suite if (ratio := measured.speedup(over))}


def print_summary(suite: list[Measurement]) -> None:
    peers = [name for name in suite[0].outcomes if name != "miter"]
    for peer in [*peers, None] if len(peers) > 1 else peers:
        if ratios := speedups(suite, peer):
            worst = min(ratios, key=lambda query: ratios[query])
            print(
                f"over {peer or 'the fastest peer'}: {ratio_text(statistics.geometric_mean(ratios.values()))}"
                f" (geometric mean of {len(ratios)}), worst {ratio_text(ratios[worst])} on {worst}"
            )
    for measured in suite:
        for name, outcome in measured.outcomes.items():
            if outcome.problem:
                print(f"{name} on {measured.query}: {' '.join(outcome.problem.split())[:PROBLEM_CHARACTERS]}")


def plot(suites: dict[str, list[Measurement]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3 * len(suites)), layout="constrained")
    for axes, (title, suite) in zip(figure.subplots(len(suites), squeeze=False).flat, suites.items(), strict=True):
        ratios = speedups(suite)
        colors = ["tab:blue" if ratio >= 1 else "tab:red" for ratio in ratios.values()]
        bars = axes.bar(list(ratios), [ratio - 1 for ratio in ratios.values()], bottom=1, color=colors)
        axes.bar_label(bars, [f"{ratio:.1f}" for ratio in ratios.values()])
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set_yscale("log", base=2)
        axes.yaxis.set_major_formatter("{x:g}x")
        axes.margins(y=0.15)
        axes.set(title=title, ylabel="speedup over the fastest peer")
    figure.savefig(path)
    print(f"\nThe plot is in {path}")
