"""Times one query on all engines, and checks that their answers agree."""

import re
import shutil
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path

import duckdb

from bench.answers import MITER_TOLERANCE, PEER_TOLERANCE, Row, difference
from bench.engines import Engine, EngineError, OutrunError
from bench.peers import duckdb_scan
from bench.workload import Query, Source

# A peer this much slower than the fastest in a timed run is not run again.
HOPELESS_RATIO = 1.5
# One this much slower while warming up is stopped, once it has had this long, and is no yardstick.
OUTRUN_RATIO = 3
LEAST_OUTRUN_SECONDS = 1.0


@dataclass
class Outcome:
    seconds: list[float] = field(default_factory=list)
    problem: str | None = None
    is_wrong: bool = False
    is_outrun: bool = False
    has_other_rows: bool = False
    written_bytes: int = 0

    @property
    def median(self) -> float | None:
        return None if self.problem else statistics.median(self.seconds)


@dataclass
class Measurement:
    query: str
    outcomes: dict[str, Outcome]

    def speedup(self, over: str | None = None) -> float | None:
        """How many times faster miter was than one peer, or than the fastest."""
        ours = self.outcomes["miter"].median
        names = [over] if over else [name for name in self.outcomes if name != "miter"]
        theirs = [median for name in names if (median := self.outcomes[name].median)]
        return min(theirs) / ours if ours and theirs else None


def run_once(engine: Engine, query: Query, target: Path, outcome: Outcome, patience: float = inf) -> Sequence[Row]:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    try:
        seconds, rows = engine.run(query, target, patience)
    except EngineError as error:
        outcome.problem = str(error)
        outcome.is_outrun = isinstance(error, OutrunError)
        return []
    outcome.seconds.append(seconds)
    return rows


def read_back(query: Query, target: Path, outcome: Outcome) -> Sequence[Row]:
    assert query.output
    outcome.written_bytes = sum(path.stat().st_size for path in target.rglob("*.parquet"))
    return duckdb.sql(
        f"WITH written AS (FROM {duckdb_scan(Source('written', target))}) {query.output.check}"
    ).fetchall()


def check(name: str, query: Query, rows: Sequence[Row], expected: Sequence[Row], outcome: Outcome) -> None:
    problem = difference(rows, expected, MITER_TOLERANCE if name == "miter" else PEER_TOLERANCE)
    if problem and name != "miter" and len(rows) == len(expected) and re.search(r"\blimit\b", query.sql, re.I):
        outcome.has_other_rows = True
    else:
        outcome.problem, outcome.is_wrong = problem, problem is not None


def warm_up_and_check(engines: dict[str, Engine], query: Query, target: Path) -> dict[str, Outcome]:
    """The first peer that answers gives the expected rows."""
    outcomes = {name: Outcome() for name in engines}
    expected, fastest = None, inf
    for name in sorted(engines, key=lambda name: name == "miter"):
        outcome = outcomes[name]
        patience = inf if name == "miter" else max(OUTRUN_RATIO * fastest, LEAST_OUTRUN_SECONDS)
        rows = run_once(engines[name], query, target, outcome, patience)
        if outcome.problem:
            continue
        if query.output:
            rows = read_back(query, target, outcome)
        if expected is None:
            expected = rows
        else:
            check(name, query, rows, expected, outcome)
        seconds = outcome.seconds.pop()
        fastest = fastest if outcome.problem else min(fastest, seconds)
    return outcomes


def measure(engines: dict[str, Engine], query: Query, runs: int, target: Path) -> Measurement:
    outcomes = warm_up_and_check(engines, query, target)
    running = [name for name in engines if not outcomes[name].problem]
    for _ in range(runs):
        for name in running:
            run_once(engines[name], query, target, outcomes[name])
        times = {name: min(outcomes[name].seconds) for name in running if not outcomes[name].problem}
        best_peer = min((seconds for name, seconds in times.items() if name != "miter"), default=0)
        running = [name for name, seconds in times.items() if name == "miter" or seconds < HOPELESS_RATIO * best_peer]
    shutil.rmtree(target, ignore_errors=True)
    return Measurement(query.name, outcomes)
