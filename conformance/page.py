"""Writes the compatibility page."""

from collections import defaultdict
from importlib.metadata import version

from conformance.docstrings import LIMIT_SECONDS, MODULES, Docstring, Outcome

Results = dict[str, dict[str, Outcome]]

PAGE = """\
# Compatibility with PySpark

<!-- Written by `make conformance`. -->

How many of the docstrings of PySpark {pyspark} pass on miter and on Sail {sail}, of those that pass on Spark itself.

{totals}

## Method

`make conformance` starts each engine's Spark Connect server and runs the examples in the installed PySpark's docstrings
against it. A docstring passes if all its examples print what it shows, within {limit} seconds. Spark runs with
`local[1]` and two shuffle partitions, and needs Java. [left_out.txt](../conformance/left_out.txt) lists the streaming
and JVM-only docstrings that are not run. These are the examples that miter was developed against, so the figure says
which features exist, and less about their edge cases. A few depend on the order of files with random names, and so
pass in some runs only.

The outcomes of Spark and Sail are kept in `build/conformance`. To see why one docstring fails:

```sh
make conformance CONFORMANCE="--engine miter DataFrame.explain"
```

Not counted, because they fail on Spark in this setup: {uncounted}.

## What fails on miter

| docstrings | first failure |
|---|---|
{failures}
"""


def passing(names: list[str], outcomes: dict[str, Outcome]) -> list[str]:
    return [name for name in names if not outcomes[name].reason]


def totals_row(title: str, names: list[str], results: Results) -> str:
    counted = passing(names, results["spark"])
    counts = [len(passing(counted, results[engine])) for engine in ("miter", "sail")]
    cells = [f"{count} ({count / max(len(counted), 1):.1%})" for count in counts]
    return f"| {title} | {len(counted)} | {' | '.join(cells)} |"


def totals(found: list[Docstring], results: Results) -> str:
    rows = [totals_row(module, [d.name for d in found if d.module == module], results) for module in MODULES]
    rows.append(totals_row("**All**", [d.name for d in found], results))
    return "\n".join(["| module | Spark | miter | Sail |", "|---|--:|--:|--:|", *rows])


def listed(names: list[str]) -> str:
    return ", ".join(f"`{name.removeprefix('functions.')}`" for name in names)


def brief(reason: str) -> str:
    if reason.startswith("[UNRESOLVED_ROUTINE]"):
        return "a function is missing"
    return reason.replace("|", "\\|").replace("<", "\\<")


def render(found: list[Docstring], results: Results) -> str:
    names = [docstring.name for docstring in found]
    counted = passing(names, results["spark"])
    by_reason = defaultdict(list)
    for name in counted:
        if reason := results["miter"][name].reason:
            by_reason[brief(reason)].append(name)
    return PAGE.format(
        pyspark=version("pyspark"),
        sail=version("pysail"),
        totals=totals(found, results),
        limit=LIMIT_SECONDS,
        uncounted=listed([name for name in names if name not in counted]) or "none",
        failures="\n".join(f"| {listed(group)} | {reason} |" for reason, group in sorted(by_reason.items())),
    )
