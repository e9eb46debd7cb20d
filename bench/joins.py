"""The join suite. Scale 10 is the larger size and scale 1 a tenth of it.

The seed draws the values, and also chooses each data set's writer, the width of its keys and how steep its tails are.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bench.workload import Query, Source, generated, sources_in

Array = np.typing.NDArray[Any]
WORDS = "amber birch cedar delta ember fjord grove heath inlet jade knoll larch marsh north oasis pine".split()  # noqa: SIM905


STAR_ROWS = (50_000_000, 12_000_000)  # Facts and dimensions.


class Generator:
    """Draws the columns of one data set and writes its tables."""

    def __init__(self, folder: Path, scale: float, seed: int, place: int) -> None:
        self.folder = folder
        self.scale = scale
        self.random = np.random.default_rng([seed, place])
        self.uses_duckdb = (seed + place) % 2 == 0
        self.narrow_keys = seed % 3 == 0
        self.steepness = 1.0 + 0.1 * ((seed - 1) % 4)

    def rows(self, at_scale_10: int) -> int:
        return max(1, round(at_scale_10 * self.scale / 10))

    def keys(self, count: int) -> Array:
        """Distinct and sparse, in random order. Each step of the mixing permutes the integers of one width."""
        bits = 32 if self.narrow_keys else 64
        keys: Array = (self.random.permutation(count) + 1).astype(f"uint{bits}")
        for _ in range(2):
            keys *= self.random.integers(0, 2**bits, dtype=keys.dtype) | 1
            keys ^= keys >> bits // 2
        return keys.view(f"int{bits}")

    def integers(self, below: int, count: int) -> Array:
        return self.random.integers(0, below, count, dtype=np.int32)

    def long_tail(self, below: int, count: int, head: float = 1) -> Array:
        """Ranks by Zipf's law, flattened over the first `head` of them."""
        weights = np.cumsum((np.arange(below) + head) ** -self.steepness)
        return np.searchsorted(weights, self.random.random(count) * weights[-1]).astype(np.int32)

    def words(self, count: int) -> pa.Array:
        return pa.array(WORDS).take(self.integers(len(WORDS), count))

    def write(self, name: str, **columns: Any) -> None:
        table, path = pa.table(columns), self.folder / f"{name}.parquet"
        if self.uses_duckdb:
            duckdb.from_arrow(table).write_parquet(str(path))
        else:
            pq.write_table(table, path)


def text(*parts: Any) -> pa.Array:
    return pc.binary_join_element_wise(*(p if isinstance(p, str) else pc.cast(p, pa.string()) for p in parts), "")


def make_star(make: Generator) -> None:
    facts, dimensions = map(make.rows, STAR_ROWS)
    keys = make.keys(dimensions * 10 // 9)
    label = text(make.words(dimensions), " ", make.integers(10**8, dimensions), " ", make.words(dimensions))
    make.write("dim", k=keys[:dimensions], region=make.integers(25, dimensions), label=label)
    make.write("fact", k=keys[make.integers(len(keys), facts)], amount=make.integers(10_000, facts))


def make_addresses(make: Generator) -> None:
    count = make.rows(10_000_000)
    total = count * 3 // 2
    addresses = text(make.words(total), ".", make.random.permutation(total), "@", make.words(total), ".example")
    make.write("accounts", email=addresses[:count], balance=make.integers(10_000, count))
    others = addresses[total - count :].take(make.random.permutation(count))
    make.write("visitors", email=others, visits=make.integers(100, count))


def make_presorted(make: Generator) -> None:
    orders, lines = make.rows(25_000_000), make.rows(50_000_000)
    keys = np.sort(make.keys(orders))
    make.write("heads", k=keys, priority=make.integers(5, orders))
    make.write("items", k=keys[np.sort(make.integers(orders, lines))], quantity=make.integers(50, lines))


def make_clicks(make: Generator, skewed: bool) -> None:
    users, clicks = make.rows(5_000_000), make.rows(50_000_000)
    keys = make.keys(users * 11 // 10)
    ranks = make.long_tail(len(keys), clicks) if skewed else make.integers(len(keys), clicks)
    if skewed:
        ranks[make.random.random(clicks) < 0.5] = 0
    make.write("users", k=make.random.permutation(keys[:users]), country=make.integers(50, users))
    unknown = make.random.random(clicks) < 0.03
    make.write("clicks", k=pa.array(keys[ranks], mask=unknown), millis=make.integers(5_000, clicks))


def make_ratings(make: Generator) -> None:
    count = make.rows(1_000_000)
    users, items = max(count // 110, 50), max(round(3_700 * (make.scale / 10) ** 0.35), 100)
    draws = count * 3 // 2
    pairs = make.long_tail(users, draws, users / 20).astype(np.int64) * items + make.long_tail(items, draws, items / 40)
    pairs = make.random.permutation(np.unique(pairs))[:count]
    user, item = make.keys(users)[pairs // items], make.random.permutation(items).astype(np.int32)[pairs % items]
    make.write("ratings", user_id=user, item=item, rating=1 + make.integers(5, len(pairs)))


def make_sessions(make: Generator) -> None:
    events, sessions, seconds = make.rows(1_000_000), make.rows(500_000), make.rows(100_000_000)
    devices = make.keys(40)
    opened = make.integers(seconds, sessions).astype(np.int64)
    closed = opened + 1 + make.integers(20_000, sessions)
    make.write("sessions", device=devices[make.integers(40, sessions)], opened=opened, closed=closed)
    seen = make.integers(seconds, events).astype(np.int64)
    make.write("readings", device=devices[make.integers(40, events)], seen=seen, level=make.integers(100, events))


def make_partitions(make: Generator) -> None:
    hours = np.datetime64("2024-01-01T00") + np.arange(make.rows(2_000))
    for hour in hours:
        folder = make.folder / "events" / f"update_time={hour.item():%Y%m%d%H%M}"
        folder.mkdir(parents=True)
        pq.write_table(
            pa.table({"k": make.keys(2_000), "amount": make.integers(100, 2_000)}), folder / "part-0.parquet"
        )


DATA_SETS: dict[str, Callable[[Generator], None]] = {
    "star": make_star,
    "addresses": make_addresses,
    "presorted": make_presorted,
    "skewed": lambda make: make_clicks(make, skewed=True),
    "ratings": make_ratings,
    "sessions": make_sessions,
    "partitions": make_partitions,
    "even": lambda make: make_clicks(make, skewed=False),
}


@dataclass(frozen=True)
class Job:
    data_set: str
    sql: str
    spills: bool = False


def total(expression: str) -> str:
    """Some engines add 32-bit values in 32 bits."""
    return f"sum(CAST({expression} AS BIGINT))"


JOBS = {
    "big_join": Job(
        "star",
        f"SELECT d.region, count(*) AS n, {total('f.amount')} AS amount"
        " FROM fact f JOIN dim d ON f.k = d.k GROUP BY d.region",
    ),
    "outer_strings": Job(
        "addresses",
        "SELECT count(*) AS n, count(a.email) AS accounts, count(v.email) AS visitors,"
        f" {total('a.balance')} AS balance, {total('v.visits')} AS visits"
        " FROM accounts a FULL JOIN visitors v ON a.email = v.email",
    ),
    "presorted": Job(
        "presorted",
        f"SELECT h.priority, count(*) AS n, {total('i.quantity')} AS quantity"
        " FROM items i JOIN heads h ON i.k = h.k GROUP BY h.priority",
    ),
    "skew": Job(
        "skewed",
        f"SELECT u.country, count(*) AS n, {total('c.millis')} AS millis"
        " FROM clicks c LEFT JOIN users u ON c.k = u.k GROUP BY u.country",
    ),
    "similar": Job(
        "ratings",
        "SELECT count(*) AS pair_count, sum(CAST(n AS BIGINT)) AS n, avg(cosine) AS cosine FROM ("
        "SELECT a.item AS item_a, b.item AS item_b, count(*) AS n,"
        f" {total('a.rating * b.rating')}"
        f" / (sqrt({total('a.rating * a.rating')}) * sqrt({total('b.rating * b.rating')})) AS cosine"
        " FROM ratings a JOIN ratings b ON a.user_id = b.user_id AND a.item < b.item GROUP BY a.item, b.item) p",
    ),
    "late_small": Job(
        "star",
        f"SELECT d.region, count(*) AS n, {total('f.amount')} AS amount"
        " FROM fact f JOIN dim d ON f.k = d.k WHERE d.label LIKE '%4242%' GROUP BY d.region",
    ),
    "band": Job(
        "sessions",
        f"SELECT s.device, count(*) AS n, {total('r.level')} AS total FROM readings r JOIN sessions s"
        " ON r.device = s.device AND s.opened <= r.seen AND r.seen < s.closed GROUP BY s.device",
    ),
    "latest": Job(
        "partitions",
        f"SELECT count(*) AS n, {total('amount')} AS amount FROM events"
        " WHERE update_time = (SELECT max(update_time) FROM events)",
    ),
    "spill": Job(
        "star",
        "SELECT d.region, count(*) AS n, max(d.label) AS last_label,"
        " sum(CAST(length(d.label) AS BIGINT) * f.amount) AS weight"
        " FROM fact f JOIN dim d ON f.k = d.k GROUP BY d.region",
        spills=True,
    ),
}
QUERY_NAMES = tuple(JOBS)


def data_set(name: str, data: Path, scale: float, seed: int) -> list[Source]:
    def generate(folder: Path) -> None:
        DATA_SETS[name](Generator(folder, scale, seed, list(DATA_SETS).index(name)))

    folder = generated(data / f"joins-{scale:g}-seed{seed}" / name, generate)
    return [Source(path.stem, path) for path in sorted(folder.iterdir())]


def load(name: str, data: Path, scale: float, seed: int) -> Query:
    job = JOBS[name]
    # Below 100 MB the peers cannot run at all.
    memory_mb = max(100, round(30 * scale)) if job.spills else None
    return Query(name, job.sql, sources_in(job.sql, data_set(job.data_set, data, scale, seed)), memory_mb)
