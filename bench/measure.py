"""Times one query on all engines, and checks that their answers agree."""

import shutil
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import duckdb

from bench.answers import MITER_TOLERANCE, PEER_TOLERANCE, Row, difference
from bench.engines import Engine, EngineError
from bench.peers import duckdb_scan
from bench.workload import Query, Source

# A peer this much slower than the fastest in its first timed run is not run again.
HOPELESS_RATIO = 4


@dataclass
class Outcome:
    seconds: list[float] = field(default_factory=list)
    problem: str | None = None
    is_wrong: bool = False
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


def run_once(engine: Engine, query: Query, target: Path, outcome: Outcome) -> Sequence[Row]:
    shutil.rmtree(target, ignore_errors=True)
    target.mkdir(parents=True)
    try:
        seconds, rows = engine.run(query, target)
    except EngineError as error:
        outcome.problem = str(error)
        return []
    outcome.seconds.append(seconds)
    return rows


def read_back(query: Query, target: Path, outcome: Outcome) -> Sequence[Row]:
    assert query.output
    outcome.written_bytes = sum(path.stat().st_size for path in target.rglob("*.parquet"))
    return duckdb.sql(
        f"WITH written AS (FROM {duckdb_scan(Source('written', target))}) {query.output.check}"
    ).fetchall()


def warm_up_and_check(engines: dict[str, Engine], query: Query, target: Path) -> dict[str, Outcome]:
    """The first peer that answers gives the expected rows."""
    outcomes = {name: Outcome() for name in engines}
    expected = None
    for name in sorted(engines, key=lambda name: name == "miter"):
        outcome = outcomes[name]
        rows = run_once(engines[name], query, target, outcome)
        outcome.seconds.clear()
        if outcome.problem:
            continue
        if query.output:
            rows = read_back(query, target, outcome)
        if expected is None:
            expected = rows
            continue
        outcome.problem = difference(rows, expected, MITER_TOLERANCE if name == "miter" else PEER_TOLERANCE)
        outcome.is_wrong = outcome.problem is not None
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
