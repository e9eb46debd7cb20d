"""Runs the examples in the installed PySpark's docstrings, and writes docs/compatibility.md.

Spark's and Sail's outcomes are kept for each version of theirs. miter is run anew each time.
"""

import argparse
import os
import time
import warnings
from importlib.metadata import version
from pathlib import Path

from conformance import docstrings, page, runner

ROOT = Path(__file__).resolve().parents[1]
ENGINES = ["spark", "sail", "miter"]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    parser.add_argument("names", nargs="*", help="run only these, such as functions.abs, and print their failures")
    parser.add_argument("--engine", action="append", choices=ENGINES, help="run only this engine")
    parser.add_argument("--miter", type=Path, default=ROOT / "build" / "miter", help="the program")
    return parser.parse_args()


def results_path(engine: str) -> Path:
    folder = ROOT / "build" / "conformance" / f"pyspark-{version('pyspark')}"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / (f"sail-{version('pysail')}.jsonl" if engine == "sail" else f"{engine}.jsonl")


def main() -> None:
    options = parse_options()
    os.environ.update(TZ="UTC", SPARK_CONNECT_MODE_ENABLED="1")
    time.tzset()
    warnings.simplefilter("ignore")
    if unknown := set(options.names) - {docstring.name for docstring in docstrings.find()}:
        raise SystemExit(f"No such docstring: {', '.join(sorted(unknown))}")
    for engine in options.engine or ENGINES:
        path = results_path(engine)
        if engine == "miter" and not options.names:
            path.unlink(missing_ok=True)
        known = runner.load(path)
        todo = [d for d in docstrings.find() if (d.name in options.names if options.names else d.name not in known)]
        print(f"{engine}: running {len(todo)} docstrings", flush=True)
        runner.run(engine, options.miter.resolve(), path, todo)
        for name, outcome in runner.load(path).items():
            if outcome.reason and name in options.names:
                print(f"{name}: {outcome.reason}\n{outcome.detail}")
    results = {engine: runner.load(results_path(engine)) for engine in ENGINES}
    found = docstrings.find()
    if all(docstring.name in outcomes for docstring in found for outcomes in results.values()):
        (ROOT / "docs" / "compatibility.md").write_text(page.render(found, results))
        print(page.totals(found, results))


if __name__ == "__main__":
    main()
