"""The command line of the benchmarks: python -m bench --help."""

import argparse
import json
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import ModuleType

from bench import chart, everyday, files, groups, joins, report, rewrite, tpcds, tpch
from bench.engines import Engine, Limits, Miter, Peer, miter_sql
from bench.measure import Measurement, measure
from bench.peers import PEERS, miter_through_pyspark
from bench.workload import Query

SUITES: dict[str, ModuleType] = {
    "tpch": tpch,
    "tpcds": tpcds,
    "joins": joins,
    "groups": groups,
    "files": files,
    "everyday": everyday,
}
TITLES = {
    "tpch": "Derived from TPC-H",
    "tpcds": "Derived from TPC-DS",
    "joins": "Joins",
    "groups": "Groups and windows",
    "files": "Files",
    "everyday": "Everyday SQL",
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description="Times miter beside other engines.")
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--scale", nargs="+", type=float, default=[1, 10])
    names = [name for suite in SUITES.values() for name in suite.QUERY_NAMES]
    parser.add_argument(
        "--query", nargs="+", choices=names, default=names, metavar="NAME", help="such as q9, ds14a or skew"
    )
    fast = [name for name in PEERS if name != "spark"]
    parser.add_argument("--peer", nargs="*", choices=PEERS, default=fast, help="the first gives the answers")
    parser.add_argument("--through", choices=["cli", "pyspark"], default="cli", help="how miter is called")
    parser.add_argument("--conf", nargs="+", default=[], metavar="KEY=VALUE", help="settings for the miter command")
    parser.add_argument("--writer", choices=rewrite.WRITERS, help="has this tool write the Parquet files again")
    parser.add_argument("--codec", choices=rewrite.CODECS, default="zstd", help="for --writer (default: zstd)")
    parser.add_argument("--runs", type=int, default=5, help="timed runs after one to warm up (default: 5)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--timeout", type=float, default=300, help="seconds for one run (default: 300)")
    parser.add_argument("--seed", type=int, default=1, help="varies the join suite's keys, tails and writers")
    parser.add_argument("--data", type=Path, default=Path("build/data"), help="where generated data is kept")
    parser.add_argument("--miter", type=Path, default=Path(os.environ.get("MITER", "build/miter")))
    parser.add_argument("--plot", type=Path, help="write a chart to this file")
    parser.add_argument("--save", type=Path, help="keep the speedups in this file, for python -m bench.chart")
    parser.add_argument("--print-sql", action="store_true", help="make the data, print miter's SQL and time nothing")
    arguments = parser.parse_args()
    if arguments.conf and arguments.through != "cli":
        parser.error("--conf needs --through cli")
    return arguments


def run_suite(arguments: argparse.Namespace, title: str, queries: list[Query]) -> list[Measurement]:
    limits = Limits(arguments.threads, arguments.timeout)
    engines: dict[str, Engine] = {"miter": Miter(arguments.miter, limits, arguments.conf)}
    if arguments.through == "pyspark":
        engines["miter"] = Peer(partial(miter_through_pyspark, arguments.miter), limits)
    engines.update({name: Peer(PEERS[name], limits) for name in arguments.peer})
    report.print_heading(title, list(engines))
    suite = []
    with tempfile.TemporaryDirectory(dir=arguments.data.resolve()) as scratch:
        try:
            for query in queries:
                suite.append(measure(engines, query, arguments.runs, Path(scratch) / "written"))
                report.print_row(suite[-1])
        finally:
            for engine in engines.values():
                engine.stop()
    report.print_summary(suite)
    return suite


def main() -> int:
    arguments = parse_arguments()
    data = arguments.data.resolve()
    suites = {}
    for name in arguments.suite:
        chosen = [query for query in SUITES[name].QUERY_NAMES if query in arguments.query]
        for scale in arguments.scale:
            queries = [SUITES[name].load(query, data, scale, arguments.seed) for query in chosen]
            if arguments.writer:
                queries = [rewrite.rewritten(query, data, arguments.writer, arguments.codec) for query in queries]
            if arguments.print_sql:
                print(*(miter_sql(query, data / "written") + "\n" for query in queries), sep="", end="")
            elif queries:
                title = f"{TITLES[name]}, scale {scale:g}"
                title += f", {arguments.writer} {arguments.codec}" if arguments.writer else ""
                title += f", seed {arguments.seed}" if arguments.seed != 1 else ""
                title += "".join(f", {setting}" for setting in arguments.conf)
                suites[title] = run_suite(arguments, title, queries)
    speedups = {title: ratios for title, suite in suites.items() if (ratios := report.speedups(suite))}
    if arguments.save:
        arguments.save.write_text(json.dumps(speedups))
    if arguments.plot and speedups:
        chart.draw(speedups, arguments.plot)
    return any(measured.outcomes["miter"].problem for suite in suites.values() for measured in suite)


if __name__ == "__main__":
    sys.exit(main())
