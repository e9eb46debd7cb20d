"""Times miter through PySpark: `python -m bench.pyspark`. The yardsticks are its own command line, and real Spark."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from bench import joins
from bench.answers import MITER_TOLERANCE, difference
from bench.engines import Limits, Miter, view
from bench.peers import SPARK_HEAP

JOB = Path(__file__).parent / "jobs" / "pyspark_job.py"
PYTHON_PARTS = ("to_pandas", "udf", "pandas_udf", "rdd_join")
TIMEOUT_SECONDS = 300


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.arguments = arguments
        self.threads = len(os.sched_getaffinity(0))

    def run_job(self, launcher: list[str], parts: list[str], runs: int, **details: object) -> dict[str, Any]:
        """The median seconds and the answer of each part."""
        order = {"parts": parts, "runs": runs, "scale": self.arguments.scale, "threads": self.threads, **details}
        environment = os.environ | {"PYSPARK_PYTHON": sys.executable}
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([*launcher, str(JOB), json.dumps(order)], check=True, cwd=folder, env=environment)
            return json.loads(Path(folder, "results.json").read_text())

    def on_miter(self, parts: list[str], runs: int, memory_mb: int | None = None, **details: object) -> dict[str, Any]:
        memory = ["--memory", f"{memory_mb}MB"] if memory_mb else []
        return self.run_job([str(self.arguments.miter.resolve()), "run", *memory], parts, runs, **details)

    def collect(self) -> None:
        print(f"a trivial collect(): {self.on_miter(['collect'], 200)['collect']['seconds'] * 1000:.1f} ms")

    def joins(self) -> None:
        cli = Miter(self.arguments.miter, Limits(self.threads, TIMEOUT_SECONDS))
        queries = [joins.load(name, self.arguments.data.resolve(), self.arguments.scale, 1) for name in joins.JOBS]
        results = {}
        for memory_mb in {query.memory_mb for query in queries}:
            scripts = {
                query.name: [
                    *(view(source).replace("CREATE", "CREATE OR REPLACE", 1) for source in query.sources),
                    query.sql,
                ]
                for query in queries
                if query.memory_mb == memory_mb
            }
            results.update(self.on_miter(list(scripts), self.arguments.runs, memory_mb, scripts=scripts))
        for query in queries:
            _, rows = cli.run(query, Path())
            if problem := difference(rows, results[query.name]["answer"], MITER_TOLERANCE):
                raise SystemExit(f"{query.name}: the command line gives {problem}")
            direct = statistics.median(cli.run(query, Path())[0] for _ in range(self.arguments.runs))
            seconds = results[query.name]["seconds"]
            print(f"{query.name}: {seconds * 1000:.0f} ms, {seconds / direct:.2f}x the CLI's {direct * 1000:.0f} ms")

    def against_spark(self, parts: list[str]) -> None:
        ours = self.on_miter(parts, self.arguments.runs)
        theirs = self.run_job([sys.executable], parts, self.arguments.runs, heap=SPARK_HEAP)
        for part in parts:
            miter, spark = ours[part], theirs[part]
            if miter["answer"] != spark["answer"]:
                raise SystemExit(f"{part}: miter gives {miter['answer']}, and Spark {spark['answer']}")
            ratio = spark["seconds"] / miter["seconds"]
            print(f"{part}: {miter['seconds']:.2f} s, {ratio:.1f}x as fast as Spark's {spark['seconds']:.2f} s")


def main() -> None:
    parts = ["collect", "joins", *PYTHON_PARTS]
    parser = argparse.ArgumentParser(prog="python -m bench.pyspark", description=__doc__)
    parser.add_argument("--part", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--data", type=Path, default=Path("build/data"))
    parser.add_argument("--miter", type=Path, default=Path("build/miter"))
    arguments = parser.parse_args()
    comparison = Comparison(arguments)
    if "collect" in arguments.part:
        comparison.collect()
    if "joins" in arguments.part:
        comparison.joins()
    if chosen := [part for part in PYTHON_PARTS if part in arguments.part]:
        comparison.against_spark(chosen)


if __name__ == "__main__":
    main()
