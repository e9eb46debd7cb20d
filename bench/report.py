"""Prints and plots what was measured."""

import statistics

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
        return "wrong" if outcome.is_wrong else "slower" if outcome.is_outrun else "failed"
    return f"{outcome.median * 1000:.1f}" + "*" * outcome.has_other_rows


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
    if any(outcome.has_other_rows for measured in suite for outcome in measured.outcomes.values()):
        print("* other rows under a LIMIT, as when NULLs sort last; counted all the same")
    for measured in suite:
        for name, outcome in measured.outcomes.items():
            if outcome.problem and not outcome.is_outrun:
                print(f"{name} on {measured.query}: {' '.join(outcome.problem.split())[:PROBLEM_CHARACTERS]}")
