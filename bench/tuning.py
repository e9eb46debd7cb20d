"""Shows that there is nothing to tune: `python -m bench.tuning` times miter's defaults against other settings."""

import argparse
import contextlib
import dataclasses
import random
import re
import resource
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

from bench import joins
from bench.engines import miter_sql
from bench.workload import Query, sources_in

PARTITION_COUNTS = (16, 200, 2000)
# Each makes its operator hold all the rows that it reads.
SPILLING = {
    "join": joins.JOBS["spill"].sql,
    "aggregate": "SELECT count(*), max(s) FROM (SELECT k, amount % 4, sum(amount) AS s FROM fact GROUP BY 1, 2)",
    "distinct": "SELECT count(*) FROM (SELECT DISTINCT k, amount FROM fact)",
    "sort": "SELECT * FROM (SELECT k, amount FROM fact ORDER BY k, amount) OFFSET {offset}",
}


@dataclass(frozen=True)
class Run:
    seconds: float
    busy_cores: float
    peak_mb: float


class Tuning:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments

    def load(self, name: str) -> Query:
        return joins.load(name, self.arguments.data.resolve(), self.arguments.scale, 1)

    def run(self, query: Query, settings: str = "") -> Run:
        memory = ["--memory", f"{query.memory_mb}MB"] if query.memory_mb else []
        command = [self.arguments.miter, "sql", *memory, "-e", settings + miter_sql(query, Path())]
        start, peak_kb, cpu_before = time.perf_counter(), 0, children_cpu_seconds()
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            # The kernel's own figure for a child would include this process's memory.
            while query.memory_mb and process.poll() is None:
                peak_kb = max(peak_kb, peak_kb_of(process.pid))
                time.sleep(0.01)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            raise SystemExit(f"{query.name} failed with {settings or 'the defaults'}")
        return Run(seconds, (children_cpu_seconds() - cpu_before) / seconds, peak_kb / 1024)

    def compare(self, variants: dict[str, tuple[Query, str]]) -> dict[str, Run]:
        """The variants take turns, in changing order. One that takes half as long again as the best drops out."""
        runs: dict[str, list[Run]] = {name: [] for name in variants}
        names, order = list(variants), random.Random(0)
        for _ in range(self.arguments.runs):
            for name in order.sample(names, len(names)):
                runs[name].append(self.run(*variants[name]))
            fastest = {name: min(run.seconds for run in runs[name]) for name in names}
            names = names[:2] + [name for name in names[2:] if fastest[name] < 1.5 * min(fastest.values())]
        return {name: sorted(each, key=lambda run: run.seconds)[(len(each) - 1) // 2] for name, each in runs.items()}

    def sweep(self) -> None:
        for name in joins.QUERY_NAMES:
            if name == "latest":
                continue
            query = self.load(name)
            variants = {"default": (query, ""), "broadcast": (query, "SET miter.join.strategy = broadcast;")}
            for strategy in ("shuffle_hash", "merge"):
                for count in PARTITION_COUNTS:
                    settings = f"SET miter.join.strategy = {strategy}; SET spark.sql.shuffle.partitions = {count};"
                    variants[f"{strategy} {count}"] = (query, settings)
            runs = self.compare(variants)
            best = min(run.seconds for run in runs.values())
            others = ", ".join(f"{variant} {run.seconds * 1000:.0f}" for variant, run in runs.items())
            print(f"{name}: the default takes {runs['default'].seconds / best:.2f}x the best; ms: {others}")

    def repartition(self) -> None:
        query = self.load("similar")
        variants = {"none": (query, "")}
        for count in (8, 100, 2000):
            sql = query.sql.replace("SELECT a.item", f"SELECT /*+ REPARTITION({count}) */ a.item")
            sql = re.sub(r"ratings ([ab])\b", rf"(SELECT /*+ REPARTITION({count}) */ * FROM ratings) \1", sql)
            variants[str(count)] = (dataclasses.replace(query, sql=sql), "")
        runs = self.compare(variants)
        for hint, run in list(runs.items())[1:]:
            print(f"similar with REPARTITION({hint}): {run.seconds / runs['none'].seconds:.2f}x the time without")

    def skew(self) -> None:
        skewed = self.load("skew")
        sources = joins.data_set("even", self.arguments.data.resolve(), self.arguments.scale, 1)
        even = dataclasses.replace(skewed, sources=tuple(sources))
        for strategy in ("auto", "shuffle_hash", "merge"):
            settings = f"SET miter.join.strategy = {strategy};"
            runs = self.compare({"skewed": (skewed, settings), "even": (even, settings)})
            ratio, busy = runs["skewed"].seconds / runs["even"].seconds, runs["skewed"].busy_cores
            print(f"skew, {strategy}: {ratio:.2f}x the time of even keys, with {busy:.2f} cores busy")

    def memory(self) -> None:
        sources = list(self.load("spill").sources)
        for name, text in SPILLING.items():
            sql = text.format(offset=round(5_000_000 * self.arguments.scale) - 3)
            free = Query(name, sql, sources_in(sql, sources))
            limit = max(sum(source.path.stat().st_size for source in free.sources) // 10 >> 20, 1)
            runs = self.compare({"free": (free, ""), "tight": (dataclasses.replace(free, memory_mb=limit), "")})
            print(
                f"{name} in {limit} MB, a tenth of its files: {runs['tight'].seconds / runs['free'].seconds:.2f}x the"
                f" {runs['free'].seconds:.2f} s without a limit, peak {runs['tight'].peak_mb:.0f} MB"
            )

    def start(self) -> None:
        seconds = [self.run(Query("start", "SELECT 1", ())).seconds for _ in range(50)]
        print(f"SELECT 1: {statistics.median(seconds) * 1000:.1f} ms")


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def peak_kb_of(pid: int) -> int:
    with contextlib.suppress(OSError):
        if found := re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text()):
            return int(found[1])
    return 0


def main() -> None:
    parts = ["start", "sweep", "repartition", "skew", "memory"]
    parser = argparse.ArgumentParser(prog="python -m bench.tuning", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scale", type=float, default=10)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--data", type=Path, default=Path("build/data"))
    parser.add_argument("--miter", default="build/miter")
    tuning = Tuning(parser.parse_args())
    for part in tuning.arguments.part:
        getattr(tuning, part)()


if __name__ == "__main__":
    main()
