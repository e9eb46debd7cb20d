"""How time and memory grow: `python -m bench.scaling`. Threads, ten times the data, peak memory and bandwidth."""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from bench import joins
from bench.__main__ import SUITES
from bench.engines import Limits, Peer, miter_sql
from bench.peers import duckdb_peer
from bench.workload import Query

TIMEOUT_SECONDS = 60
LINE_BYTES = 64


@dataclass(frozen=True)
class Run:
    seconds: float
    cpu_seconds: float
    peak_mb: float


class Scaling:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.threads = len(os.sched_getaffinity(0))

    def run(self, query: Query, threads: int, *options: str) -> Run:
        """GNU time starts miter, because a child of this process would count this process's memory as its own."""
        command = ["time", "--format", "%U %S %M", self.arguments.miter, "sql", "--threads", str(threads)]
        command += ["--memory", f"{query.memory_mb}MB"] if query.memory_mb else []
        with tempfile.TemporaryDirectory(dir=self.arguments.data.resolve()) as scratch:
            command += [*options, "-e", miter_sql(query, Path(scratch) / "written")]
            start = time.perf_counter()
            done = subprocess.run(command, capture_output=True, text=True, check=True)
            seconds = time.perf_counter() - start
        user, system, peak_kb = map(float, done.stderr.split()[-3:])
        return Run(seconds, user + system, peak_kb / 1024)

    def median_run(self, query: Query, threads: int) -> Run:
        """Back to back after a run to warm up, since a virtual machine's first touch of idle memory can take longer
        than the query."""
        self.run(query, threads)
        runs = sorted((self.run(query, threads) for _ in range(self.arguments.runs)), key=lambda run: run.seconds)
        return runs[(len(runs) - 1) // 2]

    def serial_share(self, query: Query) -> float:
        """The time in which no two threads had work, by the profile's timeline, over all threads' time. The start and
        end of the process count as serial."""
        with tempfile.NamedTemporaryFile("r", suffix=".html") as page:
            wall_ms = self.run(query, self.threads, "--profile", page.name).seconds * 1000
            found = re.search(r'id="history">(.*?)</script>', Path(page.name).read_text(), re.DOTALL)
        assert found
        parallel_ms = thread_ms = 0.0
        for statement in json.loads(found[1])["queries"]:
            spans = statement["timeline"]
            edges = sorted([(start, 1) for _, _, start, _ in spans] + [(end, -1) for _, _, _, end in spans])
            busy = 0
            for (moment, change), (following, _) in pairwise(edges):
                busy += change
                if busy > 1:
                    parallel_ms += following - moment
                    thread_ms += busy * (following - moment)
        return (wall_ms - parallel_ms) / (wall_ms - parallel_ms + thread_ms)

    def duckdb_peak_mb(self, query: Query) -> float:
        """What the query adds to a process that has loaded DuckDB."""
        peer = Peer(duckdb_peer, Limits(self.threads, TIMEOUT_SECONDS))
        peaks = []
        with tempfile.TemporaryDirectory(dir=self.arguments.data) as scratch:
            for each in (Query("idle", "SELECT 1", ()), query):
                peer.run(each, Path(scratch) / "written")
                assert peer.process
                found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{peer.process.pid}/status").read_text())
                assert found
                peaks.append(int(found[1]) / 1024)
        peer.stop()
        return peaks[1] - peaks[0]

    def queries(self) -> None:
        print(
            f"{'query':18}{'1 thread':>10}{'all':>8}{'speedup':>9}{'serial':>8}{'10x data':>10}{'MB':>7}{'DuckDB':>8}"
        )
        data, scale = self.arguments.data.resolve(), self.arguments.scale
        for suite in (SUITES[name] for name in self.arguments.suite):
            for name in suite.QUERY_NAMES:
                if self.arguments.query and name not in self.arguments.query:
                    continue
                large = suite.load(name, data, scale, 1)
                if all(self.run(large, self.threads).cpu_seconds >= self.arguments.least_seconds for _ in range(3)):
                    self.print_query(large, suite.load(name, data, scale / 10, 1))

    def print_query(self, large: Query, small: Query) -> None:
        one, every = self.median_run(large, 1), self.median_run(large, self.threads)
        serial = statistics.median(self.serial_share(large) for _ in range(self.arguments.runs))
        tenth = self.median_run(small, self.threads)
        print(
            f"{large.name:18}{one.seconds * 1000:7.0f} ms{every.seconds * 1000:8.0f}{one.seconds / every.seconds:8.2f}x"
            f"{serial:8.1%}{every.seconds / tenth.seconds:9.1f}x{every.peak_mb:7.0f}{self.duckdb_peak_mb(large):8.0f}",
            flush=True,
        )

    def memory_bytes_per_second(self) -> float:
        arrays = [np.ones(1 << 26, np.int64) for _ in range(self.threads)]
        seconds = []
        with ThreadPoolExecutor(self.threads) as pool:
            for _ in range(7):
                start = time.perf_counter()
                list(pool.map(np.max, arrays))
                seconds.append(time.perf_counter() - start)
        return sum(array.nbytes for array in arrays) / statistics.median(seconds)

    def bandwidth(self) -> None:
        """The bytes that must come from memory: the files once, and a cache line per row inserted or probed."""
        limit = self.memory_bytes_per_second()
        print(f"reading memory in order: {limit / 1e9:.1f} GB/s")
        data, scale = self.arguments.data.resolve(), self.arguments.scale
        join = joins.load("big_join", data, scale, 1)
        fact = next(source for source in join.sources if source.name == "fact")
        scan = Query("scan", "SELECT bit_xor(k), sum(amount) FROM fact", (fact,))
        facts, dimensions = (joins.Generator(data, scale, 1, 0).rows(rows) for rows in joins.STAR_ROWS)
        scan_bytes = fact.path.stat().st_size
        join_bytes = scan_bytes + dimensions * 8 + (facts + dimensions) * LINE_BYTES
        runs = [self.median_run(query, self.threads) for query in (scan, join)]
        for query, moved, run in zip((scan, join), (scan_bytes, join_bytes), runs, strict=True):
            rate = moved / run.seconds
            print(f"{query.name}: {moved / 1e9:.2f} GB in {run.seconds * 1000:.0f} ms,", end=" ")
            print(f"{rate / 1e9:.1f} GB/s, {rate / limit:.0%} of that")


def main() -> None:
    parts = ["queries", "bandwidth"]
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--suite", nargs="+", choices=SUITES, default=["joins", "tpch", "tpcds", "groups"])
    parser.add_argument("--query", nargs="+", metavar="NAME", help="only these, of those suites")
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--least-seconds", type=float, default=1, help="of processor time, for a query to be shown")
    parser.add_argument("--data", type=Path, default=Path("build/data"))
    parser.add_argument("--miter", default="build/miter")
    scaling = Scaling(parser.parse_args())
    for part in scaling.arguments.part:
        getattr(scaling, part)()


if __name__ == "__main__":
    main()
