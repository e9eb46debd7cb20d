"""Times Ray mode beside local mode on the same cores: python -m bench.cluster --data DIR [--scale 10]

Each mode is one `miter sql` that stays up, so joining the cluster is timed apart from the queries.
"""

from __future__ import annotations

import argparse
import csv
import math
import os
import re
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from bench import joins, tpch
from bench.answers import Row
from bench.ray_cluster import RayCluster
from bench.workload import Query

NULL = "\\N"
END = "end_of_result"
SUITES = {"tpch": tpch, "joins": joins}
UNITS = {"B": 0, "KiB": 10, "MiB": 20, "GiB": 30}
STAGE = re.compile(r"Ran a stage of (\d+) tasks? on the cluster, which left ([\d.]+) (\w+)")


class SqlSession:
    """A `miter sql` that takes its statements from a pipe."""

    def __init__(self, binary: Path, options: Sequence[str], environment: Mapping[str, str]) -> None:
        command = [str(binary), "sql", "--format", "csv", "--null", NULL, *options]
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env={**os.environ, **environment})

    def lines(self, sql: str) -> list[str]:
        assert self._process.stdin
        assert self._process.stdout
        self._process.stdin.write(f"{sql};\nSELECT 1 AS {END} LIMIT 0;\n")
        self._process.stdin.flush()
        lines = []
        while (line := self._process.stdout.readline()) != f"{END}\n":
            if not line:
                raise RuntimeError(f"miter failed on: {sql}")
            lines.append(line)
        return lines

    def rows(self, sql: str) -> list[Row]:
        return [[None if cell == NULL else cell for cell in row] for row in csv.reader(self.lines(sql)[1:])]

    def final_plan(self, sql: str) -> str:
        return "".join(self.lines(f"EXPLAIN ANALYZE {sql}")).partition("== Initial Plan ==")[0]

    def use(self, tables: Mapping[str, object]) -> None:
        for name, path in tables.items():
            self.lines(f"CREATE OR REPLACE TEMP VIEW {name} USING parquet OPTIONS (path '{path}')")

    def close(self) -> None:
        self._process.communicate()


def seconds_of(session: SqlSession, sql: str) -> float:
    start = time.perf_counter()
    session.lines(sql)
    return time.perf_counter() - start


def compare(local: SqlSession, ray: SqlSession, query: Query, runs: int) -> tuple[float, float]:
    """Prints and returns the best times, the two modes taking turns."""
    for session in (local, ray):
        session.use({source.name: source.path.resolve() for source in query.sources})
    stages = STAGE.findall(ray.final_plan(query.sql))
    turns = [(seconds_of(local, query.sql), seconds_of(ray, query.sql)) for _ in range(runs)]
    here, there = map(min, zip(*turns, strict=True))
    tasks = sum(int(count) for count, _, _ in stages)
    megabytes = sum(float(size) * 2 ** UNITS[unit] for _, size, unit in stages) / 1e6
    print(
        f"{query.name:14}{here * 1e3:9.0f}{there * 1e3:9.0f}{there / here:7.2f}{len(stages):8}{tasks:7}{megabytes:9.1f}"
    )
    return here, there


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.cluster", description=__doc__)
    parser.add_argument("--miter", type=Path, default=Path("build/miter"))
    parser.add_argument("--data", type=Path, default=Path("build/bench-data"))
    parser.add_argument("--suite", choices=SUITES, default="tpch")
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument("--query", action="append")
    parser.add_argument("--nodes", type=int, default=3, help="they share this machine's cores")
    parser.add_argument("--runs", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    options = parse_arguments()
    suite, cores = SUITES[options.suite], len(os.sched_getaffinity(0))
    queries = [suite.load(name, options.data, options.scale, 1) for name in options.query or suite.QUERY_NAMES]
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // options.nodes
    cluster = RayCluster(options.nodes, max(cores // options.nodes, 1), min(memory // 8, 1 << 30), memory // 2)
    try:
        local = SqlSession(options.miter, [], {})
        ray = SqlSession(options.miter, ["--master", "ray"], cluster.environment)
        joining = seconds_of(ray, f"SELECT sum(id) FROM range(0, 100, 1, {options.nodes})")
        print(f"{options.nodes} nodes on {cores} cores. Joining them and starting their workers took {joining:.1f} s.")
        print(f"{'query':14}{'local ms':>9}{'Ray ms':>9}{'ratio':>7}{'stages':>8}{'tasks':>7}{'MB left':>9}")
        times = [compare(local, ray, query, options.runs) for query in queries]
        local.close()
        ray.close()
    finally:
        cluster.stop()
    here, there = map(sum, zip(*times, strict=True))
    mean = math.prod(there / here for here, there in times) ** (1 / len(times))
    print(f"{'all':14}{here * 1e3:9.0f}{there * 1e3:9.0f}{there / here:7.2f}   geometric mean {mean:.2f}")


if __name__ == "__main__":
    main()
