"""Compares miter with DuckDB, and with itself in other modes, on random queries."""

import argparse
import itertools
import os
import shutil
import sys
from collections import Counter
from pathlib import Path

from .compare import Trial
from .engines import spark_rows


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m random_queries", description=__doc__)
    parser.add_argument("names", nargs="*", help="seeds such as 7, or single queries such as 7.42")
    parser.add_argument("--queries", type=int, default=1000, help="without names, take seeds until this many have run")
    parser.add_argument("--first", type=int, default=0, help="the first of those seeds")
    parser.add_argument("--miter", default=os.environ.get("MITER", "build/miter"))
    parser.add_argument("--folder", type=Path, default="build/random", help="keeps the tables of seeds that differ")
    parser.add_argument("--shrink", action="store_true", help="simplify each query that differs")
    parser.add_argument("--spark", action="store_true", help="ask Spark about each query that differs")
    return parser.parse_args()


def verdict(trial, difference):
    rows = spark_rows(trial.miter.views, difference.query)
    return "as miter" if rows == difference.got else "as DuckDB" if rows == difference.expected else str(rows)[:400]


def run(name, arguments):
    seed, *numbers = map(int, name.split("."))
    folder = arguments.folder.resolve() / str(seed)
    with Trial(arguments.miter, seed, folder) as trial:
        differences = trial.differences(numbers)
        counts = trial.counts + Counter(differences=len(differences))
        for difference in differences:
            if arguments.shrink:
                trial.shrink(difference)
            print(difference, flush=True)
            if arguments.spark:
                print(f"-- Spark:  {verdict(trial, difference)}", flush=True)
    if differences:
        (folder / "views.sql").write_text(trial.miter.views)
    else:
        shutil.rmtree(folder)
    return counts


def main():
    arguments = parse_arguments()
    total = Counter()
    for name in arguments.names or map(str, itertools.count(arguments.first)):
        total += run(name, arguments)
        print(f"After {name}:", ", ".join(f"{count} {what}" for what, count in total.items()), flush=True)
        if not arguments.names and total["queries"] >= arguments.queries:
            break
    print(f"{total['queries'] - total['differences']} passed, {total['differences']} failed")
    return total["differences"] > 0


sys.exit(main())
