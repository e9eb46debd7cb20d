"""Times joins of tables written with DISTRIBUTE BY and SORT BY, beside the same tables written as they came."""

import argparse
import os
import statistics
import tempfile
from dataclasses import replace
from pathlib import Path

from bench import joins
from bench.answers import MITER_TOLERANCE, difference
from bench.engines import Limits, Miter
from bench.workload import Output, Query, Source

RUNS = 5
STRING_JOIN = "SELECT count(*), sum(balance), sum(visits) FROM accounts JOIN visitors USING (email)"


def rewritten(miter: Miter, query: Query, clauses: str, folder: Path) -> Query:
    for source in query.sources:
        copy = Query("copy", f"SELECT * FROM {source.name} {clauses}", (source,), output=Output(check=""))
        miter.run(copy, folder / source.name)
    return replace(query, sources=tuple(Source(source.name, folder / source.name) for source in query.sources))


def compare(miter: Miter, query: Query, key: str, scratch: Path) -> None:
    plain = rewritten(miter, query, "", scratch / "plain")
    prepared = rewritten(miter, query, f"DISTRIBUTE BY {key} SORT BY {key}", scratch / "prepared")
    if problem := difference(miter.run(prepared, scratch)[1], miter.run(plain, scratch)[1], MITER_TOLERANCE):
        raise SystemExit(f"The answers to {query.name} differ: {problem}")
    rounds = [[miter.run(one, scratch)[0] for one in (plain, prepared)] for _ in range(RUNS)]
    before, after = (statistics.median(seconds) for seconds in zip(*rounds, strict=True))
    print(f"{query.name}: {before * 1000:.0f} ms unprepared, {after * 1000:.0f} ms prepared, {before / after:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.layout", description=__doc__)
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument("--data", type=Path, default=Path("build/data"))
    parser.add_argument("--miter", type=Path, default=Path(os.environ.get("MITER", "build/miter")))
    arguments = parser.parse_args()
    data = arguments.data.resolve()
    miter = Miter(arguments.miter, Limits(len(os.sched_getaffinity(0)), timeout_seconds=300))
    integers = joins.load("big_join", data, arguments.scale, seed=1)
    strings = Query("strings", STRING_JOIN, tuple(joins.data_set("addresses", data, arguments.scale, seed=1)))
    for query, key in ((integers, "k"), (strings, "email")):
        with tempfile.TemporaryDirectory(dir=data) as scratch:
            compare(miter, query, key, Path(scratch))


if __name__ == "__main__":
    main()
